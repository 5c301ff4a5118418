"""A replay's results, writes and errors are those of an eager call."""

import pytest
from compiled_training import Run, assert_same, compare, halfway, set_item, train_step

import tinygrad_np as tg

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras


def test_a_returned_alias_of_state_stays_one():
    total = tg.zeros(())
    add = tg.compile(lambda x: total.add_(x).detach(), fullgraph=True)
    assert [each.item() for each in [add(tg.ones(())) for _ in range(6)]] == [6] * 6


@pytest.mark.parametrize("label", [3, -1, 2**40, -(2**63)])
def test_a_bad_label_raises_the_eager_error_and_leaves_what_eager_leaves(label):
    def fail_once(run, at):
        if at == 6:
            weights = [p.detach().clone() for p in run.model.parameters()]
            with pytest.raises(IndexError, match=f"Target {label} is out of bounds"):
                run.step(run.x, tg.full((12,), label))
            assert all(map(tg.equal, weights, run.model.parameters()))

    outcomes = []
    for wrap in (lambda step: step), tg.compile(fullgraph=True):
        run = Run()
        run.step = wrap(train_step(run))
        for at in range(9):
            fail_once(run, at)
            run.step(run.x, run.y)
        outcomes.append(run.state())
    assert_same(*outcomes)
    assert run.step.explain().replays == 5


def test_a_bad_index_after_a_write_undoes_the_write_before_the_eager_run():
    table, total = tg.arange(4.0), tg.zeros((), dtype=tg.int64)

    @tg.compile(fullgraph=True)
    def look_up(step):
        return table[total.add_(step).reshape(1)]

    assert [look_up(tg.tensor(step)).item() for step in (0, 0, 0, 1, 2, -7)] == [0, 0, 0, 1, 3, 0]
    with pytest.raises(IndexError):
        look_up(tg.tensor(10**9))
    assert total.item() == 10**9 - 4
    assert look_up.explain().replays == 3


@pytest.mark.parametrize("poison", [float("nan"), float("inf"), 1e30])
def test_nan_and_infinity_come_out_as_they_do_eagerly(poison):
    compare(halfway(lambda run: set_item(run.x, (0, 0), poison)), steps=8, fullgraph=True)


def test_results_keep_their_structure_and_look_as_in_eager_mode():
    w = tg.ones(2, requires_grad=True)

    def function(batch, scale=1):
        w.grad = None
        loss = (w * batch["x"][0]).square().mean() * scale
        loss.backward()
        return {"loss": loss, "rest": (w, w.grad, None, [batch["x"][1].max(0)])}

    compiled = tg.compile(function, fullgraph=True)
    for at in range(6):
        batch = {"x": [tg.rand(2), tg.rand(3)]}
        assert repr(compiled(batch, scale=2)) == repr(function(batch, scale=2)), at
    result = compiled(batch, scale=2)
    assert result["rest"][0] is w
    with pytest.raises(RuntimeError, match="second time"):
        result["loss"].backward()
    assert compiled.explain().replays == 4


@pytest.mark.filterwarnings("ignore::tinygrad_np.compiler.CompileWarning")
def test_arguments_that_alias_each_other_or_state():
    bias = tg.ones(3)

    def function(a, b):
        bias.add_(1)
        return a * 2 + b - bias

    compiled, other = tg.compile(function), tg.arange(3.0)
    for a, b in [(other, other), (bias, other), (other, other + 1), (bias[:], other), (other, bias.data)]:
        for _ in range(5):
            got = compiled(a, b)
            assert got.tolist() == (a * 2 + b - bias).tolist()


def test_a_replay_counts_its_writes_so_that_an_older_graph_notices():
    run = Run()
    step = tg.compile(train_step(run), fullgraph=True)
    for _ in range(4):
        step(run.x, run.y)
    stale = run.model[4].weight.square().sum()
    step(run.x, run.y)
    with pytest.raises(RuntimeError, match="inplace"):
        stale.backward()
