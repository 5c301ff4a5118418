"""The summary of a model, and the plot of its gradients."""

import numpy as np
import pytest
from drawings import Block, net

import tinygrad_np as tg
from tinygrad_np import nn, viz


def test_summary_prints_layers_shapes_and_counts(capsys):
    table = viz.summary(net(), tg.randn(1, 4))
    assert capsys.readouterr().out == f"{table}\n"
    assert [line.split() for line in str(table).splitlines()[3:5]] == [
        ["0", "Linear", "[1,", "8]", "40"],
        ["1", "BatchNorm1d", "[1,", "8]", "16"],
    ]
    assert "Total params: 74" in str(table)


def test_an_array_stays_real_though_the_first_parameter_holds_integers():
    model = nn.Sequential(nn.Linear(4, 2)).double()
    model.order = nn.Parameter(tg.arange(4), requires_grad=False)
    assert viz.summary(model, np.ones((3, 4), np.float32)).layers[0].output_shapes == [(3, 2)]


def test_summary_counts_shared_frozen_and_unused_parameters_once():
    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.twice, self.frozen, self.unused = Block(), nn.Linear(4, 1).requires_grad_(False), nn.Linear(1, 1)

        def forward(self, x, scale):
            return {"y": self.frozen(self.twice(self.twice(x))) * scale, "x": x}

    table = viz.summary(Odd(), (np.ones((3, 4)), 2), depth=1)
    assert [(each.name, each.params, each.note) for each in table.layers] == [
        ("", 0, ""), ("twice", 20, ""), ("twice", 0, "shared"), ("frozen", 5, "frozen"), ("unused", 2, "not called")
    ]  # fmt: skip
    assert (table.total_params, table.trainable_params, table.layers[0].output_shapes) == (27, 22, [(3, 1), (3, 4)])


@pytest.mark.extras
def test_gradient_flow_plots_each_layer_and_marks_faults(tmp_path):
    model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(3)))
    with pytest.raises(RuntimeError, match="backward"):
        viz.plot_gradient_flow(model)
    for layer, size in zip(model, (0, 0.5, np.nan)):
        for each in layer.parameters():
            each.grad = tg.full_like(each, size)
    (axes,) = viz.plot_gradient_flow(model, tmp_path / "flow.png").axes
    lines = {line.get_label(): line for line in axes.lines}
    np.testing.assert_allclose(lines["root mean square"].get_ydata(), [np.nan, 0.5, np.nan])
    assert [list(lines[fault].get_xdata()) for fault in ("dead", "NaN")] == [[0], [2]]
    assert (tmp_path / "flow.png").read_bytes().startswith(b"\x89PNG")
