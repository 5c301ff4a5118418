"""Names tie a rule to its op, so a wrong one is refused where the op is defined."""

import functools

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np.core import Op


@pytest.mark.parametrize(
    ("forward", "options", "message"),
    [
        (np.exp, {"y": lambda g: g}, r"a rule for 'y', but its inputs are \['x'\]"),
        (np.exp, {"x": lambda g, result: g}, "takes 'result', which is none of"),
        (np.exp, {"joint": lambda grad: [grad]}, "the rule 'joint' of mine takes 'grad'"),
        (np.exp, {"x": lambda out: out}, "must take g"),
        (np.exp, {"x": lambda g: g, "joint": lambda g: [g]}, "has a joint rule"),
        (lambda x, shape: x, {"x": lambda g: g}, "two values called 'shape'"),
        (np.exp, {"x": lambda g: g, "keeps": ("x",)}, "two values called 'x'"),
        (functools.partial(np.add, 1), {"x": lambda g: g}, "wrap it in a lambda"),
    ],
)
def test_a_misnamed_rule_is_refused(forward, options, message):
    with pytest.raises(TypeError, match=message):
        Op("mine", forward, **options)


def test_a_rule_may_have_parameters_of_its_own_with_defaults():
    x = tg.ones(1, requires_grad=True)
    Op("triple", lambda x: 3 * x, x=lambda g, factor=3: g * factor)(x).backward()
    assert x.grad.item() == 3
