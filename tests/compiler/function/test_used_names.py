"""The quick reading of bytecode agrees with `dis`, on whichever Python runs it."""

import dis

import pytest

from tinygrad_np import nn, optim
from tinygrad_np.compiler.function.guards.used_names import attributes_in

MANY_NAMES = "; ".join(f"x.write{at} = y{at}.read{at}.call{at}(); del x.gone{at}" for at in range(100))


@pytest.mark.parametrize(
    "code",
    [nn.Linear.__init__.__code__, optim.Optimizer.step.__code__, compile(MANY_NAMES, "<test>", "exec")],
    ids=["super", "globals", "extended"],
)
def test_the_attributes_are_those_that_dis_finds(code):
    expected = {each.argval for each in dis.get_instructions(code) if each.opname.endswith(("_ATTR", "_METHOD"))}
    assert attributes_in(code) == expected != set()
