"""Drawings, read back from their DOT text or from the rendered SVG."""

import collections
import dataclasses
import gc
import html
import pickle
import re
import runpy
import sys
import types
import weakref
from pathlib import Path
from xml.etree import ElementTree

import graphviz
import numpy as np
import pytest

import tinygrad_np as tg
import tinygrad_np.nn.functional as F
from tinygrad_np import nn, viz
from tinygrad_np.viz.statistics import COLOURS, measure, pooled

NUMBERS = {"show_values": True, "show_grads": True}


def leaf(*values):
    return tg.tensor(values[0] if len(values) == 1 else values, dtype=tg.float32, requires_grad=True)


def text(label):
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", " ", label)).split())


def nodes(dot):
    """By id: the text and the attributes."""
    found = re.findall(r'^\t(n\d+) \[label=(?:<(.*)>|"") (.*)\]$', dot.source, re.M)
    return {id: (text(label), look) for id, label, look in found}


def labels(dot):
    return [label for label, _ in nodes(dot).values()]


def only(dot, start):
    (found,) = (node for node in nodes(dot).values() if node[0].startswith(start))
    return found


def arrows(dot):
    """The first word of each end, and the text on the arrow."""
    words = {id: label.partition(" ")[0] for id, (label, _) in nodes(dot).items()}
    found = re.findall(r"^\t(n\d+) -> (n\d+)(?: \[(?:label=<(.*)>)?(.*)\])?$", dot.source, re.M)
    return sorted(
        (*((words[b], words[a]) if "dir=back" in look else (words[a], words[b])), text(label))
        for a, b, label, look in found
    )


def boxes(dot):
    """For each box, the titles of the boxes that lead to it."""
    path, found = [], []
    for line, following in zip(dot.body, dot.body[1:]):
        if line.startswith("\tsubgraph"):
            path.append(text(re.search(r"label=<(.*)>", following)[1]))
            found.append(" / ".join(path))
        elif line == "\t}\n":
            path.pop()
    return found


def net():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.5), nn.Linear(8, 2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return x + self.fc(x).relu()


def residual(blocks):
    return nn.Sequential(*(Block() for _ in range(blocks)))


def chain(length, step=lambda x, at: x.sin()):
    x = leaf(0.5)
    for at in range(length):
        x = step(x, at)
    return x


# What a drawing shows


def test_nodes_show_op_shape_and_dtype_and_each_kind_looks_different():
    model, x = nn.Linear(3, 2), tg.ones(4, 3)
    dot = viz.make_dot((model(x) * 2).double(), params=model)
    assert isinstance(dot, graphviz.Digraph)
    assert sorted(labels(dot)) == [
        "2", "bias float32 [2]", "input float32 [4, 3]", "linear float32 [4, 2]", "mul float32 [4, 2]",
        "output float64 [4, 2]", "to float64 [4, 2]", "weight float32 [2, 3]",
    ]  # fmt: skip
    assert len({only(dot, start)[1] for start in ("input", "weight", "2", "linear", "output")}) == 5


def test_operand_order_shows_where_it_matters():
    a, b = leaf(1), leaf(2)
    params = {"a": a, "b": b}
    assert arrows(viz.make_dot(b / a, params))[:2] == [("a", "div", "2nd"), ("b", "div", "1st")]
    assert arrows(viz.make_dot(3 - a, params))[:2] == [("3", "sub", "1st"), ("a", "sub", "2nd")]
    assert arrows(viz.make_dot(a * a, params))[:2] == [("a", "mul", "")] * 2


def test_several_outputs_and_names():
    x, hidden = viz.named(leaf(1), "x"), leaf(2)
    y = viz.named(x * hidden, "y").exp()
    z = y.sin()
    dot = viz.make_dot({"first": z, "rest": [y + 1, x]}, params={"middle": y, "unused": leaf(0)})
    starts = [label.partition(" float")[0] for label in labels(dot)]
    assert sorted(starts) == ["1", "add", "first", "input", "middle = exp", "rest", "rest", "sin", "x", "y = mul"]


def test_a_tensor_without_a_graph_says_so():
    assert "doesn't require grad" in only(viz.make_dot(tg.ones(2) * 2), "output")[0]


def test_the_same_text_before_and_after_backward_and_for_a_second_graph():
    model, x = net(), tg.randn(5, 4)
    loss = model(x).sum()
    before = viz.make_dot(loss, model).source
    loss.backward()
    assert viz.make_dot(loss, model).source == before == viz.make_dot(model(x).sum(), model).source


def test_the_graph_of_a_gradient_is_the_same_when_watched():
    def gradient():
        x = leaf(1)
        return tg.autograd.grad(x.sin() * x, x, create_graph=True)

    def ops(dot):
        return [label for label, look in nodes(dot).values() if "rounded" in look]

    plain = ops(viz.make_dot(gradient()))
    with viz.watch():
        watched = ops(viz.make_dot(gradient()))
    assert "cos float32 scalar" in plain and watched == plain


def test_a_custom_function_is_one_watched_op():
    class Cube(tg.autograd.Function):
        forward = staticmethod(lambda ctx, x: x**3)
        backward = staticmethod(lambda ctx, g: g * 12)

    with viz.watch():
        y = Cube.apply(leaf(2))
    y.backward()
    assert labels(viz.make_dot(y, **NUMBERS))[1:] == ["Cube float32 scalar value 8 grad 1", "output float32 scalar"]


# Values and gradients


def test_values_and_gradients_of_intermediate_results():
    a, b = leaf(2), leaf(-3)
    with viz.watch():
        y = (a * b + 1) ** 2
    before = viz.make_dot(y, {"a": a}, **NUMBERS)
    assert only(before, "mul")[0].endswith("value -6 grad no grad yet")
    assert only(before, "a ")[0].endswith("value 2 grad no grad yet")
    y.backward()
    a.data += 1  # as an optimizer does: the drawing is still that of the pass
    after = viz.make_dot(y, {"a": a}, **NUMBERS)
    assert only(after, "mul")[0].endswith("value -6 grad -10") and only(after, "a ")[0].endswith("value 2 grad 30")


def test_without_watching_it_shows_what_is_known_and_says_how_to_see_the_rest():
    kept = leaf(1, 2) * 2
    kept.retain_grad()
    y = (kept + 1).sum()
    assert "grad no grad yet" in only(viz.make_dot(y, **NUMBERS), "add")[0]
    y.backward()
    dot = viz.make_dot(y, **NUMBERS)
    assert only(dot, "mul")[0].endswith("value [2, 4] grad [1, 1]")
    assert only(dot, "add")[0].endswith("value not watched grad not watched") and "viz.watch()" in dot.source


def test_larger_tensors_show_statistics():
    x = tg.arange(10.0).requires_grad_()
    assert only(viz.make_dot(x, show_values=True), "input")[0].endswith("mean std norm value 4.5 2.87 16.9")


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_statistics_neither_overflow_nor_vanish(scale):
    x = np.random.default_rng(0).normal(1, 2, 30)
    for found in measure(x * scale), pooled([measure(x[:8] * scale), measure(x[8:] * scale)]):
        np.testing.assert_allclose(found[1:5], np.array([x.mean(), x.std(), np.linalg.norm(x), abs(x).max()]) * scale)


@pytest.mark.parametrize(
    "factor, fault", [(1e-9, "vanishing"), (1e6, "exploding"), (np.inf, "exploding"), (0, "dead"), (np.nan, "NaN")]
)
def test_colour_marks_a_faulty_gradient(factor, fault):
    with viz.watch():
        y = (leaf(1, 2).exp() * factor).sum()
    y.backward()
    dot = viz.make_dot(y, show_grads=True)
    label, look = only(dot, "exp")
    assert label.endswith(f"{fault} gradient") and COLOURS[fault] in look
    assert "gradient" not in only(dot, "mul")[0]


def test_watching_changes_no_gradient_and_sees_what_hooks_leave():
    model, x, grads = net(), tg.randn(5, 4), []
    for context in tg.enable_grad(), viz.watch(model):
        tg.manual_seed(1)
        with context:
            out = model(x)
        out.register_hook(lambda grad: grad * 3)
        grads.append(tg.autograd.grad(out.sum(), list(model.parameters())))
    assert all(map(tg.equal, *grads))
    assert only(viz.make_dot(out, show_grads=True), "linear float32 [5, 2]")[0].endswith("grad 3 0 9.49")


def test_watching_leaves_nothing_behind():
    model = net()
    gc.disable()
    try:
        with pytest.raises(RuntimeError), viz.watch(model):
            node = weakref.ref(model(tg.randn(5, 4) * 2)._node)
            model(tg.randn(5, 3))
        assert node() is None
    finally:
        gc.enable()
    assert not tg.core.state.listeners and pickle.loads(pickle.dumps(model))[1].num_batches_tracked == 1
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in model.modules())
    assert model(tg.randn(5, 4))._node.hooks is None
    model = weakref.ref(model)
    gc.collect()
    assert model() is None


# Modules, folding and cuts


def test_ops_sit_in_nested_boxes_and_depth_collapses_them():
    model, x = residual(2), tg.randn(3, 4)
    assert boxes(viz.draw_model(model, x)) == [
        "Sequential", "Sequential / 0: Block", "Sequential / 0: Block / 0.fc: Linear",
        "Sequential / 1: Block", "Sequential / 1: Block / 1.fc: Linear",
    ]  # fmt: skip
    collapsed = viz.draw_model(model, x, depth=1)
    assert arrows(collapsed) == [("0:", "1:", ""), ("1:", "output", ""), ("input", "0:", "")]
    assert only(collapsed, "0:")[0] == "0: Block float32 [3, 4] 20 params"
    assert only(viz.draw_model(model, x, depth=0), "Sequential")[0].endswith("40 params")


def test_frozen_layers_are_drawn_too():
    model = nn.Sequential(nn.Linear(4, 3), nn.ReLU(inplace=True), nn.Linear(3, 2)).requires_grad_(False)
    dot = viz.draw_model(model, np.ones((2, 4)))
    assert {("input", "linear", ""), ("linear", "relu", ""), ("relu", "linear", "")} <= set(arrows(dot))
    assert only(dot, "0.weight")[0].endswith("frozen")


@pytest.mark.parametrize(
    "inspect",
    [viz.summary, viz.draw_model, lambda *args: viz.draw_model(*args, loss=tg.sum, **NUMBERS)],
    ids=["summary", "drawing", "gradients"],
)
def test_inspecting_a_model_changes_nothing(inspect):
    model, x = nn.Sequential(nn.ReLU(inplace=True), net()), tg.randn(5, 4)
    model[1][2].eval()
    model[1][0].bias.grad = tg.ones(8)

    def everything():
        tensors = [x, tg.get_rng_state(), *model.parameters(), *model.buffers()]
        grads = [None if each.grad is None else each.grad.tolist() for each in model.parameters()]
        return (
            [(each.tolist(), each._version_counter[0]) for each in tensors],
            grads,
            [each.training for each in model.modules()],
        )

    before = everything()
    with tg.no_grad():
        inspect(model, x)
        assert not tg.is_grad_enabled()
    assert everything() == before


def test_repeated_blocks_fold_into_one_with_a_count():
    model, x = residual(50), tg.randn(3, 4)
    dot = viz.draw_model(model, x)
    assert boxes(dot)[-1] == "Sequential / × 50 / 0…49: Block / 0…49.fc: Linear"
    assert arrows(dot) == [
        ("", "add", ""), ("", "linear", ""), ("0…49.fc.bias", "linear", ""), ("0…49.fc.weight", "linear", ""),
        ("add", "output", ""), ("input", "", ""), ("linear", "relu", ""), ("relu", "add", ""),
    ]  # fmt: skip
    assert boxes(viz.make_dot(model(x), model)) == ["× 50"]
    assert sum(label.startswith("relu") for label in labels(viz.draw_model(model, x, fold=False))) == 50


def test_unrolled_steps_fold_and_repetitions_nest():
    w, xs, states = leaf(1, 2), tg.ones(30, 2), [leaf(0, 0)]
    with viz.watch():
        for x in xs:
            states.append((states[-1] * w + x).tanh())
    dot = viz.make_dot(tg.stack(states[1:]), {"w": w})
    assert boxes(dot) == ["× 30"] and only(dot, "select")[0].endswith("[0…29]")
    assert {("tanh", "mul", "next turn"), ("tanh", "stack", "1st … 30th"), ("w", "mul", "")} <= set(arrows(dot))
    nested = chain(55, lambda x, at: x.exp() if at % 11 == 10 else x.sin())
    assert boxes(viz.make_dot(nested)) == ["× 5", "× 5 / × 10"]


def test_like_ops_that_are_wired_differently_do_not_fold():
    def products(pick):
        results = [leaf(1)]
        for at in range(12):
            results.append(results[-1].sin() * results[-1].cos() if pick(at) else (s := results[-1].sin()) * s.cos())
        return boxes(viz.make_dot(results[-1]))

    assert products(lambda at: at < 5) == ["× 5", "× 7"]


def test_folds_and_cuts_do_not_hide_a_faulty_gradient():
    with viz.watch():
        y = chain(30, lambda x, at: x * 0.1)
    y.backward()
    assert only(viz.make_dot(y, show_grads=True), "mul")[0].endswith("grad 1e-29 … 1 vanishing gradient in 23 of 30")
    assert "vanishing gradient" in only(viz.make_dot(y, show_grads=True, fold=False, max_nodes=5), "…")[0]


def test_a_long_chain_is_folded_or_cut():
    y = chain(50_000)
    assert boxes(viz.make_dot(y)) == ["× 50,000"]
    cut = viz.make_dot(y, fold=False)
    assert len(nodes(cut)) == 300 and only(cut, "…")[0].startswith("… 49,703 ops not shown")


# Files


@pytest.mark.extras
@pytest.mark.parametrize("name, start", [("g.svg", b"<?xml"), ("g.PNG", b"\x89PNG"), ("new/g.pdf", b"%PDF")])
def test_draw_writes_the_format_of_the_extension_with_no_dot_program(name, start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    viz.draw(leaf(1).exp(), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.extras
def test_jupyter_and_render_need_no_dot_program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    dot = viz.make_dot(leaf(1).exp())
    assert ">exp</text>" in dot._repr_mimebundle_()["image/svg+xml"]
    assert dot.render(tmp_path / "g", format="png", cleanup=True) == str(tmp_path / "g.png")
    dot.render(outfile=tmp_path / "h.svg")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["g.png", "h.gv", "h.svg"]


def test_without_the_extra_dot_text_works_and_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    dot = viz.draw(viz.named(leaf(1), "权重"), tmp_path / "g.dot")
    assert (tmp_path / "g.dot").read_text("utf-8") == dot.source
    (tmp_path / "g.svg").write_text("old")
    with pytest.raises(ImportError, match=r"\[viz\]"):
        viz.draw(leaf(1), tmp_path / "g.svg")
    assert (tmp_path / "g.svg").read_text() == "old"


@pytest.mark.extras
@pytest.mark.parametrize(
    "name", ['<w> "a" {b|c} 权重 \\', r"\N \G \n \l \\ \"", "a &amp; &#65; & b", "</font>]]> <b>", "it's -- 🙂", "]"]
)
def test_a_name_appears_as_exactly_that_text(name):
    model = nn.Sequential()
    model.add_module(name, nn.ReLU())
    x = leaf(1)
    with viz.watch(model):
        y = model(x)
    svg = viz.make_dot({name: y}, {name: x}).pipe("svg")
    texts = [each.text.replace("\xa0", " ") for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]
    assert texts.count(name) == 2 and f"{name}: " in texts


@pytest.mark.extras
def test_control_characters_empty_tensors_and_empty_names_render():
    x = viz.named(tg.zeros(0, 2, requires_grad=True), "a\nb\0")
    with viz.watch():
        y = viz.named(x * 2, "").sum()
    y.backward()
    assert r"a\nb\x00" in viz.make_dot(y, **NUMBERS).pipe("svg", encoding="utf-8")


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: viz.make_dot(net()), TypeError, "draw_model"),
        (lambda: viz.make_dot(3.0), TypeError, "got float"),
        (lambda: viz.make_dot(leaf(1), net().parameters()), TypeError, "named_parameters"),
        (lambda: viz.make_dot(leaf(1).exp(), depth=1), ValueError, "watch"),
        (lambda: viz.make_dot(leaf(1), max_nodes=0), ValueError, "max_nodes"),
        (lambda: viz.make_dot(leaf(1), rankdir="up"), ValueError, "rankdir"),
        (lambda: viz.make_dot(leaf(1), colour=1), TypeError, "colour"),
        (lambda: viz.draw(leaf(1), "graph.txt"), ValueError, r"\.svg"),
        (lambda: viz.draw_model(net(), tg.randn(3, 4), show_grads=True), ValueError, "loss="),
        (lambda: viz.summary(F.relu, tg.ones(1)), TypeError, "Module"),
    ],
)
def test_bad_arguments_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.extras
def test_the_gallery_draws(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["gallery.py", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parent.parent / "examples" / "gallery.py"), run_name="__main__")
    assert len(list(tmp_path.glob("*.svg"))) == 6
    assert "vanishing gradient in" in (tmp_path / "vanishing.svg").read_text("utf-8")


# The summary and the plot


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


def test_a_recurrent_layer_is_one_node_beside_its_parameters():
    lstm = nn.LSTM(2, 3, batch_first=True)
    dot = viz.draw_model(lstm, tg.ones(4, 5, 2), loss=lambda out: out[0].sum())
    assert only(dot, "LSTM")[0] == "LSTM float32 [4, 5, 3]"
    names = ["input", "LSTM", "sum", "loss", *dict(lstm.named_parameters())]
    assert sorted(label.split()[0] for label in labels(dot)) == sorted(names)
    assert len(labels(viz.draw_model(nn.GRUCell(2, 3), tg.ones(4, 2)))) == 7


@pytest.mark.extras
def test_a_very_long_name_is_cut_and_renders_into_a_new_folder(tmp_path):
    x = tg.ones(1, requires_grad=True)
    dot = viz.make_dot(x * 2, {"'" * 20_000: x})
    assert "…" in dot.pipe("svg", quiet=True, encoding="utf-8")
    assert Path(dot.render(tmp_path / "g.gv", outfile=tmp_path / "new" / "g.svg")).stat().st_size


def holding_itself(logits):
    holder = types.SimpleNamespace(parts=collections.deque([{"logits": logits}]), library=tg, layer=nn.Linear(7, 7))
    holder.itself = holder
    return holder


@pytest.mark.parametrize(
    "holder",
    [
        tg.distributions.Categorical,
        lambda logits: tg.distributions.Independent(tg.distributions.Normal(logits, 1.0), 1),
        dataclasses.make_dataclass("Plain", ["logits"]),
        dataclasses.make_dataclass("Slotted", ["logits"], slots=True),
        holding_itself,
    ],
)
def test_tensors_are_found_inside_a_returned_object(holder):
    class Policy(nn.Linear):
        def forward(self, x):
            return holder(logits=super().forward(x))

    source = viz.draw_model(Policy(3, 2), tg.ones(4, 3)).source
    assert "weight" in source and "7, 7" not in source
    assert "[4, 2]" in str(viz.summary(Policy(3, 2), tg.ones(4, 3)))
