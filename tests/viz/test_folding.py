"""Modules, folds and cuts in a drawing."""

import re

import numpy as np
import pytest
from drawings import NUMBERS, Block, arrows, labels, leaf, net, nodes, only, text

import tinygrad_np as tg
from tinygrad_np import nn, viz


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


def residual(blocks):
    return nn.Sequential(*(Block() for _ in range(blocks)))


def chain(length, step=lambda x, at: x.sin()):
    x = leaf(0.5)
    for at in range(length):
        x = step(x, at)
    return x


def test_ops_sit_in_nested_boxes_and_depth_collapses_them():
    model, x = residual(2), tg.randn(3, 4)
    assert boxes(viz.draw_model(model, x)) == ["Sequential", "Sequential / 0: Block", "Sequential / 1: Block"]
    assert boxes(viz.draw_model(model, x, every_op=True)) == [
        "Sequential", "Sequential / 0: Block", "Sequential / 0: Block / fc: Linear",
        "Sequential / 1: Block", "Sequential / 1: Block / fc: Linear",
    ]  # fmt: skip
    collapsed = viz.draw_model(model, x, depth=1)
    assert arrows(collapsed) == [("0:", "1:", ""), ("1:", "output", ""), ("input", "0:", "")]
    assert only(collapsed, "0:")[0] == "0: Block float32 [3, 4] 20 params"
    assert only(viz.draw_model(model, x, depth=0), "Sequential")[0].endswith("40 params")


def test_frozen_layers_are_drawn_too():
    model = nn.Sequential(nn.Linear(4, 3), nn.ReLU(inplace=True), nn.Linear(3, 2)).requires_grad_(False)
    dot = viz.draw_model(model, np.ones((2, 4)))
    assert {("input", "0:", ""), ("0:", "1:", ""), ("1:", "2:", "")} <= set(arrows(dot))
    assert only(dot, "weight float32 [3, 4]")[0].endswith("frozen")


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
    assert boxes(dot)[-1] == "Sequential / × 50 / 0…49: Block"
    assert arrows(dot) == [
        ("", "add", ""), ("", "fc:", ""), ("add", "output", ""), ("bias", "fc:", ""),
        ("fc:", "relu", ""), ("input", "", ""), ("relu", "add", ""), ("weight", "fc:", ""),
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
