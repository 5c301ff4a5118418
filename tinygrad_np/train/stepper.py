"""The training step, compiled once a run has been long enough to gain from that."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from .. import nn
from .._tensor import Tensor
from ..optim import Optimizer
from .batches import known_length
from .objective import Loss

WORTH_COMPILING = 0.3  # seconds of eager steps, by a rough estimate; compiling takes about as long
_STEP_SECONDS, _WEIGHT_SECONDS = 1e-4, 5e-11  # that estimate: for each step, and for each weight and target in it
REHEARSALS = 3  # the eager calls that `compile` needs before it replays


class Stepper:
    """Compiled and eager steps differ in rounding. For a resumed run to be exact, which of the two a batch gets
    depends only on its shape and its place in the run, and never on the clock or on what is compiled already.
    """

    def __init__(self, model: nn.Module, loss_function: Loss, optimizer: Optimizer) -> None:
        def step(x: Any, y: Tensor) -> tuple[Tensor, Any]:
            optimizer.zero_grad()
            output = model(x)
            loss = loss_function(output, y)
            loss.backward()
            optimizer.step()
            return loss, output

        self.eager, self.weights = step, sum(each.numel() for each in model.parameters())
        self.compiled: Any = None

    def for_epoch(self, epoch: int, batches: Iterable[Any], first: Any) -> Callable[[Any, Tensor], Any]:
        """The step for an epoch, counted from 1, whose first batch is `first`."""
        steps = known_length(batches)
        seconds = epoch * steps * (_STEP_SECONDS + _WEIGHT_SECONDS * self.weights * first[1].numel())
        if steps < 2 * REHEARSALS or seconds < WORTH_COMPILING or not isinstance(first[0], Tensor):
            return self.eager
        if self.compiled is None:
            from ..compiler import Compiled  # only long runs pay for importing it

            self.compiled = Compiled(self.eager, quiet=True)
        shape = first[0]._array.shape
        calls = itertools.chain([self.compiled.rehearse] * REHEARSALS, itertools.repeat(self.compiled))
        return lambda x, y: (next(calls) if x._array.shape == shape else self.eager)(x, y)
