"""The training step: checked as it goes, or replayed once a run has been long enough to gain from that."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import nn
from .._tensor import Tensor
from ..autograd.models import float_dtype
from ..compiler.hot import unsampled
from ..compiler.hot.policy import Policy
from ..core import wrap
from ..nn.utils import clip_grad_norm_
from ..optim.optimizer import Optimizer, Standard
from .batches import ArrayBatches, known_length
from .inputs import call
from .objective import Objective
from .optimizers import trained_by
from .recovery import LastGood, NotFinite, copy_buffers, is_tame, restore_buffers
from .stock import is_stock
from .weights import Weighted, weighted_loss

WORTH_COMPILING = 0.3  # seconds of eager steps, by a rough estimate; compiling takes about as long
_STEP_SECONDS, _WEIGHT_SECONDS = 1e-4, 5e-11  # that estimate: for each step, and for each weight and target in it
REHEARSALS = 3  # the eager calls that `compile` needs before it replays
Rehearsals = dict[tuple[int, ...], int]  # the shapes of input to replay, each with the eager calls that come first

# A snapshot costs up to one step, so it is taken after this many, or after a tenth of them when an epoch begins.
SNAPSHOT_STEPS = 200
EXPLOSION = 100  # a loss this many times the first one, or 1, comes from weights that are not worth keeping


class Stepper:
    """Takes the steps of a run, and raises NotFinite if one diverges.

    An ordinary step is checked before its update, so it can be undone. A replay can't stop halfway, and weights can
    be finite and still have exploded; in those cases `recover` goes back to a snapshot.

    Replays and ordinary steps differ in rounding. For a resumed run to be exact, which of the two a batch gets
    depends only on the batch and its place in the run, and never on the clock or on what is compiled already.
    """

    def __init__(
        self, model: nn.Module, objective: Objective, optimizer: Optimizer, max_grad_norm: float | None
    ) -> None:
        self.max_grad_norm = max_grad_norm
        self.model, self.objective, self.optimizer = model, objective, optimizer
        self.weights = sum(each.numel() for each in model.parameters())
        self.dtype = float_dtype(model)
        self.trained: list[Tensor] = []  # a replay that read them from the groups would be guarded on the rates too
        self.compiled: Any = None
        self.rehearsals: Rehearsals = {}
        self.policy = Policy()
        self.previous: tuple[Any, Tensor, Objective | Weighted] | None = None  # the last batch that was learnt from
        self.steps = self.since_snapshot = 0

    def new_policy(self, steps_before: int) -> Policy:
        """What ordinary steps run natively is chosen anew in each epoch, as a resumed run would choose it."""
        self.policy = Policy(steps_before, self.policy)
        return self.policy

    def begin_epoch(self, epoch: int, batches: Iterable[Any], first: Any) -> None:
        """`epoch` counts from 1, and `first` is its first batch."""
        self.epoch, self.batch = epoch, 0
        self.arrays = batches if isinstance(batches, ArrayBatches) else None  # known to be finite
        if not self.steps:
            modules = [each for each in (self.objective.given, self.model) if isinstance(each, nn.Module)]
            self.last_good = LastGood(modules, self.optimizer, f"epoch {epoch}, batch 1")
        self.buffers = self.last_good.small_buffers()

        steps = known_length(batches)
        self.rehearsals = self._plan_replays(steps, *first[:2]) if type(first[0]) is Tensor else {}
        self.look_again()
        if self.rehearsals:
            self.compiled = self.compiled or _compiled_step(
                self.model, self.objective, self.optimizer, self.trained, self.max_grad_norm
            )
        if self.rehearsals or steps < 4 * REHEARSALS:  # too few ordinary steps to gain anything
            self.policy.countdown = math.inf

    def _plan_replays(self, steps: int, x: Tensor, y: Tensor) -> Rehearsals:
        seconds = self.epoch * steps * self._eager_seconds(y.numel())
        return {x._array.shape: REHEARSALS} if steps >= 2 * REHEARSALS and seconds >= WORTH_COMPILING else {}

    def _eager_seconds(self, targets: int) -> float:
        return _STEP_SECONDS + _WEIGHT_SECONDS * self.weights * targets

    def look_again(self) -> None:
        """Ends this epoch's replays if user code has become part of the step."""
        if self.max_grad_norm is not None:
            self.trained[:] = trained_by(self.optimizer)
        if self.rehearsals and not is_stock(self.model, self.objective, self.optimizer):
            self.rehearsals = {}

    def step(self, x: Any, y: Tensor, weighted: Weighted | None = None) -> tuple[float, float, Any]:
        """The loss, how much it counts, and the model's output."""
        self.batch += 1
        snapshot = None
        if self.since_snapshot >= (SNAPSHOT_STEPS if self.batch > 1 else SNAPSHOT_STEPS // 10):
            with unsampled():  # a resumed run does this, and the check of all labels, at other steps
                self.last_good.check()
            snapshot, self.since_snapshot = self.last_good.take(self._place()), 0
        loss, count, output = self.rehearsals and self._replay(x, y, weighted) or self._ordinary_step(x, y, weighted)
        if not self.steps:
            with unsampled():
                self._check_all_labels(output)
        self.steps += 1
        self.since_snapshot += 1
        if count:
            if self.previous is None:
                self.ceiling = EXPLOSION * max(abs(loss), 1)
            if snapshot and loss <= self.ceiling:  # only this loss shows that those weights were good
                self.last_good.snapshot = snapshot
            self.previous = x, y, weighted or self.objective
        return loss, count, output

    def _place(self) -> str:
        return f"epoch {self.epoch}, batch {self.batch}"

    def _check_all_labels(self, output: Any) -> None:
        """The first output shows which labels are valid, so a wrong one need not be met halfway through."""
        if self.arrays and isinstance(self.arrays.y, np.ndarray):
            try:
                self.objective.check_labels(output, self.arrays.y)
            except ValueError:
                self.last_good.restore(self.last_good.snapshot)
                raise

    def _replay(self, x: Any, y: Tensor, weighted: Weighted | None) -> tuple[float, float, Any] | None:
        """None if this batch needs an ordinary step."""
        if type(x) is not Tensor or (shape := x._array.shape) not in self.rehearsals:
            return None
        if self.arrays is None and (
            type(y) is not Tensor or x.requires_grad or y.requires_grad or not is_tame([x._array, y._array])
        ):
            return None
        if not (count := (weighted or self.objective).count(y)):
            return None
        batch = [x, y]
        if weighted:
            if not self.objective.has_unreduced:
                return None
            batch += weighted.shares(y, count, self.dtype), wrap(np.array(weighted.gain, self.dtype))
        self.rehearsals[shape] -= 1
        loss, output = self.compiled(*batch) if self.rehearsals[shape] < 0 else self.compiled.rehearse(*batch)
        self._check(value := loss._array.item())
        return value, count, output

    def _check(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise NotFinite(f"the loss turned {loss}".replace("nan", "NaN"))
        if self.buffers:
            buffers = [getattr(module, name, None) for module, name in self.buffers]
            if not is_tame([each._array for each in buffers if each is not None]):
                self.last_good.check()

    def _ordinary_step(self, x: Any, y: Tensor, weighted: Weighted | None) -> tuple[float, float, Any]:
        buffers, optimizer, objective = copy_buffers(self.buffers), self.optimizer, weighted or self.objective
        try:
            if count := objective.count(y):  # a skipped batch leaves the gradients as the next replay expects them
                optimizer.zero_grad()
            output = call(self.model, x)
            loss, count = objective.measure(output, y, count)
            value = loss._array.item() if count else 0.0
            self._check(value)
            if count:
                (loss * weighted.gain if weighted else loss).backward()
                if self.max_grad_norm is not None:
                    clip_grad_norm_(self.trained, self.max_grad_norm)
                if is_tame([each._grad._array for each in trained_by(optimizer) if each._grad is not None]):
                    self._update()
                else:
                    self._try_wild_gradients()
        except Exception as error:
            restore_buffers(buffers)
            if isinstance(error, NotFinite):
                error.is_undone = True
            raise
        return value, count, output

    def _update(self) -> None:
        if isinstance(self.optimizer, Standard) or type(self.optimizer).step is not Optimizer.step:
            self.optimizer.step()
        else:
            with unsampled():  # a user's `update` is never native, and after resuming it gets other packs
                self.optimizer.step()

    def _try_wild_gradients(self) -> None:
        """The optimizer may cope with them, or clip them in a hook."""
        before = self.last_good.take(self._place())
        self.optimizer.step()
        if self.last_good.spoilt():
            self.last_good.restore(before)
            raise NotFinite("a gradient turned NaN or overflowed")

    def recover(self, fault: NotFinite) -> str:
        """Leaves the last good state, and names the batch that it comes before."""
        last_good = self.last_good
        if fault.is_undone and self.previous and not last_good.spoilt():
            # The batch is at fault, and not the weights, if they still suit the batch before it.
            present, (x, y, objective) = last_good.take(self._place()), self.previous
            if objective.measure(call(self.model, x), y, objective.count(y))[0].item() <= self.ceiling:
                last_good.snapshot = present
        last_good.restore(last_good.snapshot)
        return last_good.snapshot.place


def _compiled_step(
    model: nn.Module, objective: Objective, optimizer: Optimizer, trained: list[Tensor], max_grad_norm: float | None
) -> Any:
    from ..compiler import Compiled  # only long runs pay for importing it

    loss_function = objective.loss

    def step(x: Tensor, y: Tensor, shares: Tensor | None = None, gain: Tensor | None = None) -> tuple[Tensor, Any]:
        optimizer.zero_grad()
        output = model(x)
        loss = loss_function(output, y) if shares is None else weighted_loss(objective, output, y, shares)
        (loss if gain is None else loss * gain).backward()
        if max_grad_norm is not None:
            clip_grad_norm_(trained, max_grad_norm)
        optimizer.step()
        return loss, output

    return Compiled(step, quiet=True)
