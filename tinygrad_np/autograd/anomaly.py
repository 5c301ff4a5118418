"""Finding the op that first made a NaN, the infinities that led to it, and the lines of the user's code."""

from __future__ import annotations

import contextlib
import itertools
import operator
import os
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._tensor import Tensor
from ..core import Array, Node, Op, is_tensor, state
from ..core.accumulate import Accumulator
from ..core.arrays import add_into
from ..core.backward import BackwardPass
from ..core.differentiate import next_pass
from ..core.dispatch import Kernel
from ..core.graph import Target
from ..ops import inplace
from .functional import as_tuple
from .origins import Trial, infinities, is_float, nans

_LIBRARY = os.path.dirname(os.path.dirname(__file__)) + os.sep
_FRAMES = 4  # how many of the user's innermost calls a message shows
_SHELLS = {"IPython", "ipykernel", "runpy"}  # they run the user's code, so no call from there outwards is the user's
_WRITES = inplace.assign, inplace._assign_to_view  # the kernels that store argument 1 in argument 0


class _Mode(threading.local):
    check_nan = True
    engine: _CheckingPass | None = None  # the backward pass that is running


class _Site(NamedTuple):
    """Where an op was called."""

    frames: list[tuple[str, int, str, None]]  # innermost first
    nan_cause: str | None  # if its result holds a NaN: where that comes from

    def __str__(self) -> str:
        return "".join(traceback.format_list(self.frames[::-1])).rstrip()


_mode = _Mode()
_sites: weakref.WeakKeyDictionary[Node, _Site] = weakref.WeakKeyDictionary()


def _values(value: Any) -> Any:
    return value._array if is_tensor(value) else value


def _has_nan(value: Any) -> bool:
    return nans.occur_in(_values(value))


def _is_finite(value: Any) -> bool:
    return not is_float(value) or bool(np.isfinite(value).all())


def _user_frames() -> Iterator[tuple[int, tuple[str, int, str, None]]]:
    """The user's calls, innermost first, each with its `stacklevel` as seen from the caller."""
    for level, (frame, line) in enumerate(traceback.walk_stack(sys._getframe(1))):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in _SHELLS:
            return
        if package != "contextlib" and not frame.f_code.co_filename.startswith(_LIBRARY):
            yield level + 1, (frame.f_code.co_filename, line, frame.f_code.co_name, None)


def _update_under_way() -> tuple[Any, Any] | None:
    """If the op is part of one such as `exp_`: the array that will get the result, and the op's copy of that array."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if frame.f_code is inplace.update.__code__ and "old" in frame.f_locals:
            return frame.f_locals["target"]._array, frame.f_locals["old"]._array
    return None


def _nan_cause(sources: Iterable[Any]) -> str | None:
    """Where the NaN comes from, for the first of these nodes whose result holds one."""
    sites = (_sites[each] for each in sources if isinstance(each, Node) and each in _sites)
    return next((site.nan_cause for site in sites if site.nan_cause), None)


def _note_site(op: Op, args: tuple[Any, ...], result: Tensor) -> None:
    frames = dict(itertools.islice(_user_frames(), _FRAMES))
    site = _Site(list(frames.values()), None)
    if _mode.check_nan and not _is_finite(result._array):
        cause, warning = _trace(op, list(map(_values, args)), result._array, str(site))
        site = _Site(site.frames, cause)
        if warning and not _mode.engine:  # only a warning: a later op may mask it, as PyTorch allows
            warnings.warn(warning, RuntimeWarning, min(frames, default=1))
    if result._node is not None:
        _sites[result._node] = site


def _trace(op: Op, args: list[Any], out: Any, site: str) -> tuple[str | None, str | None]:
    """Notes where the result's infinities and NaNs come from. Returns the cause of a NaN, and a warning if it's new."""

    def came_in(what: str, at: int) -> str:
        if not np.ndim(args[at]):
            return f"{what} was given to {op.name} as a number, at:\n{site}"
        operand = f"operand {at}, of shape {list(args[at].shape)}"
        return f"{what} was already in the data or parameter that {op.name} got as {operand}, at:\n{site}"

    if op.forward in _WRITES:  # the origins are written just as the values were
        for origins, what in (infinities, "An infinity"), (nans, "The NaN"):
            shadows = [origins.shadow(x) if is_float(x) and at != 1 else x for at, x in enumerate(args)]
            op.forward(shadows[0], origins.read(args[1], came_in(what, 1)), *shadows[2:])
    if op.forward in _WRITES or (op.is_view and np.may_share_memory(out, args[0])):
        return (nans.of(out) or [came_in("The NaN", 0)])[0] if nans.occur_in(out) else None, None

    if update := _update_under_way():
        for origins in infinities, nans:
            origins.copy(*update)
    cause, warning, engine = None, None, _mode.engine
    trial = Trial(op.forward, args, out, lambda at: engine.saved_infinity() if engine else came_in("An infinity", at))
    made = engine.made_infinity() if engine else f"{op.name} made an infinity, in the forward pass, at:\n{site}"
    trial.pass_on(made)
    if nans.occur_in(out):
        given = next((at for at, arg in enumerate(args) if nans.occur_in(arg)), None)
        if given is not None:
            cause = (nans.of(args[given]) or [came_in("The NaN", given)])[0]
        else:
            culprits = trial.culprits()
            cause = "\n".join([f"{op.name} made the first NaN, in the forward pass, at:\n{site}", *_led_to(culprits)])
            warning = "\n".join([f"{op.name} made a NaN in the forward pass.", *_led_to(culprits)])
            if engine:
                engine.culprits = culprits
        nans.fill_in(out, cause)
    if update:
        for origins in infinities, nans:
            origins.copy(out, update[0])
    return cause, warning


def _led_to(culprits: list[str]) -> list[str]:
    return [f"{'And from this' if at else 'The NaN comes from this'}: {each}" for at, each in enumerate(culprits)]


class _CheckingAccumulator(Accumulator):
    def __init__(self, engine: _CheckingPass) -> None:
        super().__init__(engine.run, engine.create_graph)
        self.engine = weakref.proxy(engine)

    def add(self, target: Any, grad: Array, is_new: bool = False) -> None:
        if _mode.check_nan and infinities.occur_in(values := _values(as_tuple(grad)[0])):
            infinities.fill_in(values, self.engine.untraced_infinity())
        super().add(target, grad, is_new)
        if _mode.check_nan and _has_nan(self.sums[target]):
            self.engine.blame(target)


def _run_and_trace(kernel: Kernel, *args: Any) -> Any:
    """Runs a rule, or a sum of gradients, and follows the infinities through it."""
    operands = (args[0].copy(), *args[1:]) if kernel in (operator.iadd, add_into) else args  # a Trial needs the old sum
    result = state.runner().run(kernel, *operands)
    if _mode.engine and not all(map(_is_finite, as_tuple(result))):
        if isinstance(result, np.floating):  # it needs memory, to have an origin
            result = np.asarray(result)
        saved = _mode.engine.saved_infinity()
        trial = Trial(kernel, args, result, lambda at: saved)
        trial.pass_on(_mode.engine.made_infinity())
        if any(map(_has_nan, as_tuple(result))) and not any(map(_has_nan, args)):
            _mode.engine.culprits = trial.culprits()
    return result


class _CheckingPass(BackwardPass):
    """Stops at the first gradient that holds a NaN, before any `.grad` of a leaf has changed."""

    node: Node | None = None  # the one whose turn it is
    incoming: Array = None  # its gradient
    in_hook = False
    culprits: list[str] | None = None  # the origins of the infinities behind a NaN of this turn, if it was seen made

    def propagate(self, roots: list[Target], seeds: list[Tensor], inputs: list[Target] | None) -> None:
        if _mode.check_nan and not self.create_graph:  # or else rules run as ops, which `_note_site` sees
            self.run = _run_and_trace
        self.roots, self.grads = roots, _CheckingAccumulator(self)
        outer, _mode.engine = _mode.engine, self
        try:
            super().propagate(roots, seeds, inputs)
        except Exception as error:
            if self.node is not None:
                error.add_note(self._where(self.node))
            raise
        finally:
            _mode.engine = outer

    def take(self, node: Node) -> Array:
        self.node, self.culprits = node, None
        if (grad := super().take(node)) is not None:
            self.incoming = grad
        return grad

    def made_infinity(self) -> str:
        if self.node is None:
            return "An infinity was in the gradient given to the backward pass, or by a hook."
        who = f"A hook on the result of {self.node.op.name}" if self.in_hook else self.node.op.name
        return f"{who} made an infinite gradient, in the backward pass. {self._where(self.node)}"

    def saved_infinity(self) -> str:
        if self.node is None or self.in_hook:
            return self.made_infinity()
        return f"An infinity was already in a value that {self.node.op.name} saved. {self._where(self.node)}"

    def untraced_infinity(self) -> str:
        """The origin for what no op or rule made: it came in, or a custom Function computed it with NumPy."""
        return (infinities.of(_values(self.incoming)) or [self.made_infinity()])[0]

    def blame(self, target: Target) -> None:
        """Raises, since the gradient of `target` has just got a NaN."""
        node, self.node = self.node, None
        if node is None:
            raise RuntimeError("The gradient given to the backward pass holds nan values.")
        output = next(at for at, source in enumerate(node.inputs) if source is target)
        lines = [f"Function '{node.op.grad_fn}' returned nan values in its {output}th output."]
        culprits = infinities.of(_values(self.incoming)) if self.culprits is None else self.culprits
        if cause := _nan_cause([node, *node.inputs]):
            lines.append(cause)
            if not _nan_cause(self.roots):
                lines.append(
                    "A later op such as where() hid it from the result, but its gradient is 0 * NaN. "
                    "Make the op's input safe, as in where(ok, x, 1).sqrt()."
                )
        elif cause := _nan_cause(self.roots):
            lines += [cause, self._where(node)]
        else:
            lines += [f"{node.op.name} made the first NaN, in the backward pass.", self._where(node)]
            lines += _led_to(culprits)
        raise RuntimeError("\n".join(lines))

    def call_hooks(self, hooks: Iterable[Callable[[Tensor], Tensor | None]], grad: Array) -> Array:
        self.in_hook = True
        grad = super().call_hooks(hooks, grad)
        if _mode.check_nan and not _is_finite(_values(grad)):
            infinities.fill_in(_values(grad), self.made_infinity())
        self.in_hook = False
        if _mode.check_nan and _has_nan(grad):
            raise RuntimeError(f"A hook returned nan values as the gradient of a tensor of shape {list(grad.shape)}.")
        return grad

    def finish_leaves(self, leaves: dict[Any, Array]) -> None:
        node, self.node = self.node, None  # this also runs in the middle of a node's turn, before its hooks
        if _mode.check_nan and (cause := _nan_cause(self.roots)):
            raise RuntimeError(f"The tensor to differentiate holds nan values.\n{cause}")
        super().finish_leaves(leaves)
        self.node = node

    @staticmethod
    def _where(node: Node) -> str:
        if node not in _sites:
            return f"Run the forward pass under detect_anomaly() too, to see the line that called {node.op.name}."
        return f"{node.op.name} was called at:\n{_sites[node]}"


def is_anomaly_enabled() -> bool:
    """Whether this thread is looking for NaNs."""
    return next_pass.kind is _CheckingPass


@contextlib.contextmanager
def detect_anomaly(check_nan: bool = True) -> Iterator[None]:
    """Within this block or decorated function, names the op that first makes a NaN, and the line that called it.

    If infinities led to the NaN, it names their origins too.
    A NaN in the forward pass gives a warning. The backward pass raises RuntimeError if a gradient, or the tensor that
    it starts from, holds one. With `check_nan=False`, other errors of the backward pass still get the line.
    """
    with set_detect_anomaly(True, check_nan):
        yield


class set_detect_anomaly:
    """Switches `detect_anomaly` on or off at once. As a context, it puts the old mode back afterwards."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self.previous = is_anomaly_enabled(), _mode.check_nan
        others = tuple(listener for listener in state.listeners if listener is not _note_site)
        state.listeners = (*others, _note_site) if mode else others
        next_pass.kind, _mode.check_nan = _CheckingPass if mode else type(next_pass).kind, check_nan

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        set_detect_anomaly(*self.previous)
