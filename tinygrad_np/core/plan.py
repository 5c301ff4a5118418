"""Reads the parameter names of an op's rules, to find what must be saved for them and in which order they take it."""

from __future__ import annotations

import inspect
import operator
from typing import TYPE_CHECKING

import numpy as np

from .dispatch import Kernel

if TYPE_CHECKING:
    from .op import Op


def _parameters(function: Kernel) -> list[str]:
    if isinstance(function, np.ufunc):
        return ["x", "y"][: function.nin]
    if not hasattr(inspect.unwrap(function), "__code__"):
        raise TypeError(f"an op can't read the parameter names of {function!r}: wrap it in a lambda")
    code = inspect.unwrap(function).__code__
    return list(code.co_varnames[: code.co_argcount + bool(code.co_flags & inspect.CO_VARARGS)])


def check_names(op: Op) -> None:
    """Names are all that ties a rule to its op, so a wrong one is refused when the op is defined."""
    rules = op.rules | ({"joint": op.joint} if op.joint else {})
    if not rules:
        return
    inputs = _parameters(op.forward)
    names = [*inputs, "out", *op.keeps, "shape", "g"]
    if op.joint and op.rules:
        raise TypeError(f"{op.name} has a joint rule, so it can't have one for {list(op.rules)} too")
    if twice := {name for name in names if names.count(name) > 1}:
        raise TypeError(f"{op.name} has two values called {min(twice)!r}: rename the input or the intermediate")
    for name, rule in rules.items():
        if name not in inputs and not op.joint:
            raise TypeError(f"{op.name} has a rule for {name!r}, but its inputs are {inputs}")
        wanted = _parameters(rule)
        required = wanted[: len(wanted) - len(getattr(rule, "__defaults__", None) or ())]
        if unknown := [each for each in required if each not in names]:
            raise TypeError(f"the rule {name!r} of {op.name} takes {unknown[0]!r}, which is none of {names}")
        if "g" not in wanted:
            raise TypeError(f"the rule {name!r} of {op.name} must take g, the gradient of the result")


class Plan:
    """What backward does for an op, worked out once for each choice of inputs that need a gradient.

    Rules pick their arguments from a list of values: the inputs, `out`, the kept intermediates, `shape` and `g`.

    operands      the positions of the differentiable inputs
    edges         those of them that need a gradient
    rules         for each edge: its position, its rule, and a function that picks the rule's arguments
    saves         the positions of the inputs that those rules read; the one after the last input is `out`
    """

    def __init__(self, op: Op, *needs_input_grad: bool) -> None:
        self.op, count = op, len(needs_input_grad)
        inputs = _parameters(op.forward) if op.rules or op.joint else [""]
        inputs = (inputs + inputs[-1:] * count)[:count]  # a `*args` parameter stands for all the remaining inputs
        self.names = [*inputs, "out", *op.keeps, "shape", "g"]

        self.operands = [at for at, name in enumerate(inputs) if op.joint or name in op.rules]
        self.edges = [at for at in self.operands if needs_input_grad[at]]
        rules = {} if op.joint else {at: op.rules[inputs[at]] for at in self.edges}
        self.rules = [(at, rule, self._picker(rule)) for at, rule in rules.items()]
        self.joint = op.joint and (op.joint, self._picker(op.joint))

        read = {name for rule in ([op.joint] if op.joint else rules.values()) for name in _parameters(rule)}
        if op.keeps:  # a second derivative runs the forward again, which takes all the inputs
            read.update(inputs)
        self.saves = [at for at, name in enumerate([*inputs, "out"]) if name in read]
        self.reads_shape, self.reads_operand = "shape" in read, not read.isdisjoint(op.rules)

    def _picker(self, rule: Kernel) -> Kernel:
        """A function from the list of values to the rule's arguments."""
        picked = [at for wanted in _parameters(rule) for at, name in enumerate(self.names) if name == wanted]
        # Given one position, itemgetter would return the bare value, and no sequence.
        return operator.itemgetter(*picked) if picked[1:] else operator.itemgetter(slice(picked[0], picked[0] + 1))
