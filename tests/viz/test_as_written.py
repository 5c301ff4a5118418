"""A drawing shows what the user wrote, and nothing in it misleads."""

import re

import pytest
from drawings import NUMBERS, arrows, labels, leaf, only

import tinygrad_np as tg
from tinygrad_np import nn, viz

F = nn.functional


def titles(dot):
    return sorted(label.partition(" float")[0].partition(" int")[0] for label in labels(dot))


def test_a_layer_or_a_function_is_one_node_unless_every_op_is_asked_for():
    model, x, y = nn.Linear(4, 3), tg.ones(2, 3, 4), tg.zeros(2, 3).long()
    dot = viz.draw_model(model, x, loss=lambda out: F.cross_entropy(out, y))
    assert titles(dot) == ["Linear", "bias", "cross_entropy", "input", "labels", "loss", "weight"]
    every = viz.draw_model(model, x, loss=lambda out: F.cross_entropy(out, y), every_op=True)
    assert {"linear", "log_softmax", "nll_loss"} <= set(titles(every))


def test_operands_keep_their_order_and_two_calls_stay_two():
    a, b = viz.named(leaf(1, 2), "a"), viz.named(tg.ones(2, 2), "b")
    with viz.watch():
        y = (a @ b) @ b
    assert [each for each in arrows(viz.make_dot(y)) if each[2]] == [
        ("a", "matmul", "1st"), ("b", "matmul", "2nd"), ("b", "matmul", "2nd"), ("matmul", "matmul", "1st"),
    ]  # fmt: skip


def test_a_run_of_reshapes_is_the_label_of_an_arrow():
    with viz.watch():
        y = leaf(1, 2, 3, 4).exp().view(2, 2).t().unsqueeze(0).sin().flatten()
    assert arrows(viz.make_dot(y)) == [
        ("exp", "sin", "view, t, unsqueeze [1, 2, 2]"), ("input", "exp", ""), ("sin", "output", "flatten [4]"),
    ]  # fmt: skip


@pytest.mark.extras
@pytest.mark.parametrize("layers", [1, 2, 12])
@pytest.mark.parametrize("norm_first", [False, True])
def test_a_transformer_stack_fits_a_slide(layers, norm_first):
    x, options = tg.ones(5, 2, 8), {"d_model": 8, "nhead": 2, "dim_feedforward": 16, "norm_first": norm_first}
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(**options), layers, nn.LayerNorm(8), False)
    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(**options), layers, nn.LayerNorm(8))
    mask = nn.Transformer.generate_square_subsequent_mask(5)
    for dot in viz.draw_model(encoder, (x, mask)), viz.draw_model(decoder, (x, x.clone(), mask)):
        assert int(re.search(r'height="(\d+)pt"', dot.pipe("svg", encoding="utf-8"))[1]) < 1300
        assert "in_proj_weight [24, 8] in_proj_bias [24] out_proj.weight [8, 8] out_proj.bias [8]" in labels(dot)


def test_an_lstm_lists_its_parameters_and_shows_its_first_output_whichever_is_used():
    lstm = nn.LSTM(2, 3, batch_first=True)
    for used, label in (lambda out: out[0].sum(), ""), (lambda out: out[1][0].sum(), "[1, 4, 3]"):
        dot = viz.draw_model(lstm, tg.ones(4, 5, 2), loss=used)
        assert only(dot, "LSTM")[0] == "LSTM float32 [4, 5, 3]" and ("LSTM", "sum", label) in arrows(dot)
        assert only(dot, "weight")[0].split()[::3][:3] == ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0"]


@pytest.mark.parametrize(
    ("layer", "norm", "shape", "is_cancelled"),
    [
        (lambda: nn.Linear(4, 4), lambda: nn.BatchNorm1d(4), (8, 4), True),
        (lambda: nn.Conv2d(4, 4, 1), lambda: nn.BatchNorm2d(4), (2, 4, 3, 3), True),
        (lambda: nn.Conv1d(4, 4, 1), lambda: nn.InstanceNorm1d(4), (2, 4, 5), True),
        (lambda: nn.Linear(4, 4), lambda: nn.BatchNorm1d(4).eval(), (8, 4), False),
        (lambda: nn.Linear(4, 4), lambda: nn.BatchNorm1d(3), (8, 3, 4), False),
        (lambda: nn.Linear(4, 4), lambda: nn.LayerNorm(4), (8, 4), False),
    ],
)
def test_a_bias_that_is_cancelled_has_no_effect_and_no_fault(layer, norm, shape, is_cancelled):
    model, x, weights = nn.Sequential(layer(), norm()), tg.randn(shape), tg.randn(shape)
    (loss := (model(x) * weights).sum()).backward()
    watched = viz.draw_model(model, x, loss=lambda out: (out * weights).sum(), **NUMBERS)
    for dot in watched, viz.make_dot(loss, model, show_grads=True):
        assert ("has no effect" in dot.source) == is_cancelled and " gradient<" not in dot.source


def test_masks_and_labels_say_what_they_are_and_kernel_settings_stay_out():
    logits = F.dropout(nn.BatchNorm1d(3)(tg.randn(4, 3)))
    dot = viz.make_dot(F.cross_entropy(logits, tg.zeros(4).long()))
    assert {"dropout mask", "labels"} <= set(titles(dot)) and "constant" not in titles(dot)
    assert "shared" not in dot.source


class Broken(nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.first, self.second, self.finish = nn.Linear(4, 8), nn.Linear(7, 2), finish

    def forward(self, x):
        return self.finish(self, self.first(x))


@pytest.mark.parametrize(
    ("finish", "kind", "start", "shapes"),
    [
        (lambda self, h: self.second(h), RuntimeError, "second: Linear RuntimeError: mat1", ["[2, 7]", "[6, 8]"]),
        (lambda self, h: h + tg.ones(5), RuntimeError, "add RuntimeError", ["[5]", "[6, 8]"]),
        (lambda self, h: h.view(5, -1), RuntimeError, "view RuntimeError", ["[6, 8]"]),
        (lambda self, h: {}["<key>"], KeyError, "Broken KeyError: '<key>'", ["[6, 4]"]),
    ],
)
def test_a_forward_pass_that_raises_is_drawn_up_to_the_failing_call(finish, kind, start, shapes, tmp_path):
    model = Broken(finish)
    with pytest.raises(kind) as caught:
        viz.draw_model(model, tg.ones(6, 4), tmp_path / "graph.dot")
    dot = caught.value.drawing
    assert (tmp_path / "graph.dot").read_text("utf-8") == dot.source and "#d7191c" in only(dot, start)[1]
    assert set(shapes) <= {label for _, target, label in arrows(dot) if target == start.split()[0]}
    assert only(dot, "first: Linear") and not tg.core.state.listeners and not model._forward_hooks


def test_show_attrs_and_show_saved():
    y = (leaf(1, 2) ** 3).exp()
    dot = viz.make_dot(y, None, True, True)  # by position, as in torchviz
    assert only(dot, "pow")[0].endswith("x: [saved tensor] exponent: 3")
    assert {("x", "pow", ""), ("out", "exp", "")} <= set(arrows(dot))
    y.sum().backward()
    assert only(viz.make_dot(y, show_attrs=True, max_attr_chars=7), "exp")[0].endswith("out: [freed…")


@pytest.mark.parametrize("loss", [F.mse_loss, F.l1_loss, F.binary_cross_entropy_with_logits, F.cross_entropy])
def test_a_target_is_an_input(loss):
    assert "target" in titles(viz.draw_model(nn.Linear(2, 2), tg.ones(3, 2), loss=lambda out: loss(out, tg.rand(3, 2))))
