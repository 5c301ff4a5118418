"""What the explorer records and writes. tests/browser drives the page itself."""

import html
import json
import re
from xml.etree import ElementTree

import pytest

import tinygrad_np as tg
import tinygrad_np.nn.functional as F
from tinygrad_np import nn, viz
from tinygrad_np.core.graph import nodes_below
from tinygrad_np.viz.watching import note_of

pytestmark = pytest.mark.extras


def data(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.html)[1])


def flows(page):
    """For each contribution, in order: the op, where it goes, the rule, the factors and the sum."""
    found = data(page)
    return [
        (step["title"], flow["heading"], found["rules"][flow["rule"]], flow["factors"], flow["total"])
        for step in found["steps"]
        for flow in step["flows"]
    ]


def facts(page, label):
    return dict(next(item for item in data(page)["items"] if item["label"] == label)["facts"])


def scalars(**values):
    return {name: tg.tensor(value, requires_grad=True) for name, value in values.items()}


def diamond():
    params = scalars(a=3.0, b=-2.0)
    a, b = params.values()
    with viz.watch():
        loss = viz.named(a * b, "c") / a + a**2
    return loss, params


DIAMOND = [
    ("add", "to div", ["1", "1", "1"], ""),
    ("add", "to pow", ["1", "1", "1"], ""),
    ("pow", "to a", ["1", "6", "6"], ""),
    ("div", "to c = mul", ["1", "0.3333", "0.3333"], ""),
    ("div", "to a", ["1", "0.6667", "0.6667"], "6 + 0.6667 = 6.667"),
    ("c = mul", "to a", ["0.3333", "−2", "−0.6667"], "6.667 + (−0.6667) = 6"),
    ("c = mul", "to b", ["0.3333", "3", "1"], ""),
]


def without_rules(page):
    return [(op, target, *rest) for op, target, _, *rest in flows(page)]


def test_scalars_show_the_chain_rule_and_the_growing_sum():
    page = viz.explore(*diamond())
    assert without_rules(page) == DIAMOND
    assert [rule for _, _, rule, *_ in flows(page)[-4:]] == ["g / y", "-g * (x / y / y)", "g * y", "g * x"]
    assert [step["text"] for step in data(page)["steps"][1:3]] == ["mul(3, −2) = −6", "div(−6, 3) = −2"]
    assert page.notices == [] and len(page) == 11


def test_the_order_is_the_engines():
    x, order = tg.tensor(0.5, requires_grad=True), []
    values = [x]
    for at in range(8):
        values.append(viz.named(values[at // 2] * values[-1], f"v{at}"))
    page = viz.explore({"loss": values[-1]})
    for at, each in enumerate(values[1:]):
        each.register_hook(lambda grad, at=at: order.append(f"v{at} = mul"))
    values[-1].backward()
    assert [step["title"] for step in data(page)["steps"] if step["flows"]] == order


def test_grads_notes_and_the_graph_stay_as_they_were():
    w, calls = tg.tensor([1.0, 2.0], requires_grad=True), []
    w.grad = tg.ones(2)
    accumulate = (w * 1).grad_fn.next_functions[0][0]
    accumulate.register_hook(lambda *grads: calls.append(grads))
    with viz.watch():
        hidden = w.exp()
        hidden.retain_grad()
        loss = (hidden * w).sum()
    viz.explore(loss)
    assert w.grad.tolist() == [1, 1] and hidden.grad is None and not calls
    assert all(note_of(node).grad is None for node in nodes_below([loss._node]))
    loss.backward()
    tg.testing.assert_close(w.grad, 1 + (hidden * (1 + w)).detach())


def test_watched_scalars_step_in_full_after_backward_and_an_update():
    loss, params = diamond()
    loss.backward()
    tg.optim.SGD(params.values(), lr=0.1).step()
    page = viz.explore(loss, params)
    assert without_rules(page) == DIAMOND and page.notices == []
    assert params["a"].grad.item() == pytest.approx(6)
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()


def test_a_freed_graph_shows_what_is_left_and_says_so():
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh())
    with viz.watch(model):
        loss = model(tg.randn(3, 4)).sum()
    loss.backward()
    page = viz.explore(loss, model)
    assert "call explore() before backward()" in page.notices[0]
    assert [op for op, *_ in flows(page)] == ["sum", "tanh", "linear", "linear"]
    assert facts(page, "tanh")["gradient"] == "mean 1, std 0, norm 4.9"
    assert facts(page, "0.weight")["gradient"].endswith(f"norm {model[0].weight.grad.norm().item():.3g}")


@pytest.mark.parametrize("freed", [False, True])
def test_without_watch(freed):
    params = scalars(a=3.0, b=-2.0)
    loss = (viz.named(params["a"] * params["b"], "c") + 1).exp().log()
    if freed:
        loss.backward()
    page = viz.explore(loss, params)
    assert "viz.watch()" in page.notices[-1] and len(page.notices) == 1 + freed
    assert facts(page, "a")["gradient"] == "−2" and facts(page, "c = mul")["value"] == "?"
    assert facts(page, "exp")["value"] == ("?" if freed else "0.006738")


def test_a_zero_upstream_gradient_still_has_a_local_derivative():
    params = scalars(x=-3.0)
    with viz.watch():
        loss = (params["x"] * 5).relu()
    assert [factors for *_, factors, _ in flows(viz.explore(loss, params))] == [["1", "0", "0"], ["0", "5", "0"]]


def test_broadcasts_slices_and_a_repeated_operand():
    x = tg.tensor([1.0, 2.0, 3.0], requires_grad=True)
    with viz.watch():
        loss = (x * x).sum() + x[1] + (x + tg.zeros(2, 3)).sum()
    sent = [flow for step in data(viz.explore(loss, {"x": x}))["steps"] for flow in step["flows"]]
    amounts = [flow["amount"] for flow in sent if flow["heading"] == "to x [3]"]
    assert amounts == ["[2, 2, 2]", "[0, 1, 0]", "[1, 2, 3]", "[1, 2, 3]"]
    assert sent[-1]["total"] == "[3, 5, 5] before, [4, 7, 8] now"


def test_a_custom_function_shows_its_own_backward_and_hooks_count():
    class WrongCube(tg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            return grad * 2 * x

    params = scalars(x=2.0)
    cube = WrongCube.apply(params["x"])
    cube.register_hook(lambda grad: grad * 10)
    page = viz.explore(cube + 1, params)
    _, _, rule, factors, _ = flows(page)[-1]
    assert rule.startswith("def backward(ctx, grad):") and factors == ["10", "4", "40"]
    assert facts(page, "WrongCube")["saved saved_tensors[0]"] == "2"


def test_a_function_with_several_outputs():
    class Pair(tg.autograd.Function):
        forward = staticmethod(lambda ctx, x: (x * 2, x * 3))
        backward = staticmethod(lambda ctx, one, other: one * 2 + other * 3)

    params = scalars(x=1.0)
    page = viz.explore(sum(Pair.apply(params["x"])), params)
    assert flows(page)[-1][1:4] == ("to x", "one * 2 + other * 3", []) and facts(page, "x")["gradient"] == "5"


def test_a_model_is_left_as_it_was_and_its_gradients_are_right():
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))
    x, labels = tg.randn(5, 4), tg.randint(3, (5,))
    page = viz.explore(model, x, loss=lambda out: F.cross_entropy(out, labels))
    assert model[1].num_batches_tracked == 0 and all(each.grad is None for each in model.parameters())
    F.cross_entropy(model(x), labels).backward()  # with the same dropout mask
    assert facts(page, "0.weight")["gradient"].endswith(f"norm {model[0].weight.grad.norm().item():.3g}")
    assert facts(page, "linear")["saved x"].startswith("[5, 4] with mean")


def test_the_pass_starts_from_the_scalars_or_else_from_ones():
    x = tg.tensor([1.0, 2.0], requires_grad=True)
    y = x * 3
    assert facts(viz.explore({"y": y, "loss": y.mean()}, {"x": x}), "x")["gradient"] == "[1.5, 1.5]"
    assert facts(viz.explore(y, {"x": x}), "x")["gradient"] == "[3, 3]"
    assert facts(viz.explore(x, {"x": x}), "x")["gradient"] == "[1, 1]"
    assert "doesn't require grad" in viz.explore(y.detach()).notices[0]


def test_like_blocks_share_pictures_and_long_runs_become_ranges():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    found = data(viz.explore(nn.TransformerEncoder(layer, 12), tg.randn(1, 3, 8)))
    assert sum("picture" in item for item in found["items"]) == 25 and len(found["pictures"]) < 10
    y = tg.tensor(1.0, requires_grad=True)
    for _ in range(600):
        y = y.sin()
    groups = [item for item in data(viz.explore(y))["items"] if "picture" in item]
    assert max(len(group["cards"]) for group in groups) <= 18 and groups[1]["label"] == "ops 1–208"


def test_draw_writes_the_page_and_jupyter_gets_it_in_a_frame(tmp_path):
    loss, params = diamond()
    page = viz.draw(loss, tmp_path / "new" / "graph.html", params, show_grads=True)
    assert (tmp_path / "new" / "graph.html").read_text("utf-8") == page.html == viz.explore(loss, params).html
    assert html.unescape(re.search(r'srcdoc="([^"]*)"', page._repr_html_())[1]) == page.html
    viz.draw_model(nn.Linear(2, 2), tg.ones(2), tmp_path / "model.html", loss=tg.sum)
    assert "weight" in (tmp_path / "model.html").read_text("utf-8")


def test_steps_as_numbered_pictures(tmp_path):
    page = viz.explore(*diamond())
    paths = page.write_steps(tmp_path / "step.svg")
    assert [path.name for path in paths] == [f"step-{at:02}.svg" for at in range(11)]
    texts = [[each.strip() for each in ElementTree.parse(path).getroot().itertext()] for path in paths]
    assert "−6" not in texts[0] and "−6" in texts[1]
    assert "upstream 0.3333 × local −2 = −0.6667" in texts[9] and "sum so far: 6.667 + (−0.6667) = 6" in texts[9]
    (last,) = page.write_steps(tmp_path / "slide.png", [-1])
    assert last.name == "slide-10.png" and last.read_bytes().startswith(b"\x89PNG")


def test_names_stay_text_in_slides(tmp_path):
    name, x = '</b>"\\N&amp;{0}', tg.tensor(1.0, requires_grad=True)
    for path in viz.explore(viz.named(x * x, name).exp(), {name: x}).write_steps(tmp_path / "step.svg"):
        assert name in ElementTree.parse(path).getroot().itertext()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: viz.explore(3), TypeError, "expected a tensor"),
        (lambda: viz.explore(nn.ReLU()), TypeError, "an example input"),
        (lambda: viz.explore(tg.ones(1), loss=tg.sum), TypeError, "goes with a model"),
        (lambda: viz.explore(tg.ones(1), rankdir="up"), ValueError, "rankdir"),
        (lambda: viz.explore(tg.ones(1)).write("graph.png"), ValueError, "ends in .html"),
        (lambda: viz.explore(tg.ones(1)).write_steps("step.svg", [0, 9]), IndexError, "no step 9"),
        (lambda: viz.draw(tg.ones(1), "graph.html", depth=1), NotImplementedError, "no option depth"),
    ],
)
def test_bad_arguments_name_the_cause(call, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        call()
    assert not list(tmp_path.iterdir())


def test_long_numbers_fit_their_cards_on_slides(tmp_path, capfd):
    with viz.watch():
        loss = (tg.randn(9, requires_grad=True) * -1.234e-20).sum() * -1.234e-10
    viz.explore(loss).write_steps(tmp_path / "step.svg", [-1])
    assert "too small" not in capfd.readouterr().err
