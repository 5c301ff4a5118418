"""What a drawing shows, read back from its DOT text."""

import collections
import dataclasses
import gc
import pickle
import types
import weakref

import graphviz
import numpy as np
import pytest
from drawings import NUMBERS, arrows, labels, leaf, net, nodes, only

import tinygrad_np as tg
from tinygrad_np import nn, viz
from tinygrad_np.viz.statistics import COLOURS, measure, pooled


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
    assert only(viz.make_dot(out, show_grads=True), "4: Linear float32 [5, 2]")[0].endswith("grad 3 0 9.49")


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
