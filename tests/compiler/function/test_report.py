"""Why a step was not compiled."""

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn, optim
from tinygrad_np.compiler import CompileWarning

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras
quietly = pytest.mark.filterwarnings("ignore::tinygrad_np.compiler.CompileWarning")


def reasons(step):
    return "\n".join(each.reason for each in step.explain().fallbacks)


@quietly
def test_every_reason_is_given_with_its_line_and_a_remedy():
    weight = nn.Parameter(tg.ones(()))
    optimizer = optim.SGD([weight], lr=0.1)
    scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

    def step(x):
        (weight * x.clone()).backward()
        optimizer.step()
        scheduler.step()
        print(x.add_(1).item())

    first, step = step.__code__.co_firstlineno, tg.compile(step)
    for _ in range(4):
        step(tg.ones(()))
    found = {each.reason: each for each in step.explain().fallbacks}
    for words in "tensor's value", "calls print", "it changes scheduler", "writes to an argument":
        obstacle = next(each for reason, each in found.items() if words in reason)
        assert obstacle.remedy in str(step.explain())
        assert obstacle.place.file == __file__ and obstacle.place.line >= first


def test_a_new_array_at_each_call_is_named_at_once():
    step = tg.compile(lambda rows: tg.from_numpy(rows) * 2)
    with pytest.warns(CompileWarning, match="rows is another NumPy array.*from_numpy"):
        assert [step(np.ones(1) * at).item() for at in range(3)] == [0, 2, 4]


@quietly
def test_state_that_keeps_changing_hides_no_other_reason():
    step = tg.compile(lambda x, count: print(end="") or x * count)
    assert [step(tg.ones(()), count).item() for count in range(60)] == list(range(60))
    assert "print()" in reasons(step) and "count keeps changing" in reasons(step)
