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
    code = inspect.unwrap(function).__code__
    return list(code.co_varnames[: code.co_argcount + bool(code.co_flags & inspect.CO_VARARGS)])


class Plan:
    """What backward does for an op, worked out once for each choice of inputs that need a gradient.

    Rules pick their arguments from a list of values: the inputs, `out`, the kept intermediates, `shape` and `g`.
    """

    def __init__(self, op: Op, *needs_input_grad: bool) -> None:
        self.op, count = op, len(needs_input_grad)
        inputs = _parameters(op.forward) if op.rules or op.joint else [""]
        inputs = (inputs + inputs[-1:] * count)[:count]  # a `*args` parameter stands for all the remaining inputs
        self.names = [*inputs, "out", *op.keeps, "shape", "g"]

        self.operands = [at for at, name in enumerate(inputs) if op.joint or name in op.rules]  # differentiable inputs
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
        return operator.itemgetter(*picked) if picked[1:] else operator.itemgetter(slice(picked[0], picked[0] + 1))
