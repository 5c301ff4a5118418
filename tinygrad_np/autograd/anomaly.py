"""Finding the op that first made a NaN, and the line of the user's code that called it."""

from __future__ import annotations

import contextlib
import itertools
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
from ..core import Array, Node, Op, is_tensor, run, state
from ..core.accumulate import Accumulator
from ..core.backward import BackwardPass
from ..core.differentiate import next_pass
from ..core.graph import Target

_LIBRARY = os.path.dirname(os.path.dirname(__file__)) + os.sep
_FRAMES = 4  # how many of the user's innermost calls a message shows


class _Mode(threading.local):
    check_nan = True
    in_backward = False


class _Site(NamedTuple):
    """Where an op was called."""

    frames: list[tuple[str, int, str, None]]  # innermost first
    nan_cause: str | None  # if its result holds a NaN: where that comes from

    def __str__(self) -> str:
        return "".join(traceback.format_list(self.frames[::-1])).rstrip()


_mode = _Mode()
_sites: weakref.WeakKeyDictionary[Node, _Site] = weakref.WeakKeyDictionary()


def _has_nan(value: Any) -> bool:
    value = value._array if is_tensor(value) else value
    return isinstance(value, float | np.floating | np.ndarray) and run(lambda x: bool(np.isnan(x).any()), value)


def _user_frames() -> Iterator[tuple[int, tuple[str, int, str, None]]]:
    """The calls outside this library, innermost first, each with its `stacklevel` as seen from the caller."""
    for level, (frame, line) in enumerate(traceback.walk_stack(sys._getframe(1))):
        if not frame.f_code.co_filename.startswith(_LIBRARY):
            yield level + 1, (frame.f_code.co_filename, line, frame.f_code.co_name, None)


def _nan_cause(sources: Iterable[Any]) -> str | None:
    """Where the NaN comes from, for the first of these nodes whose result holds one."""
    sites = (_sites[each] for each in sources if isinstance(each, Node) and each in _sites)
    return next((site.nan_cause for site in sites if site.nan_cause), None)


def _note_site(op: Op, args: tuple[Any, ...], result: Tensor) -> None:
    frames = dict(itertools.islice(_user_frames(), _FRAMES))
    site = _Site(list(frames.values()), None)
    if _mode.check_nan and _has_nan(result):
        cause = _nan_cause(result._node.inputs if result._node else ())
        given = next((at for at, arg in enumerate(args) if _has_nan(arg)), None)
        if given is None:
            cause = f"{op.name} made the first NaN, in the forward pass, at:\n{site}"
            if not _mode.in_backward:  # only a warning: a later op may mask it, as PyTorch allows
                warnings.warn(f"{op.name} made a NaN in the forward pass", RuntimeWarning, min(frames, default=1))
        elif cause is None:
            what = f"operand {given}, of shape {list(getattr(args[given], 'shape', ()))}"
            cause = f"The NaN was already in the data or parameter that {op.name} got as {what}, at:\n{site}"
        site = _Site(site.frames, cause)
    if result._node is not None:
        _sites[result._node] = site


class _CheckingAccumulator(Accumulator):
    def __init__(self, engine: _CheckingPass) -> None:
        super().__init__(engine.run, engine.create_graph)
        self.engine = weakref.proxy(engine)

    def add(self, target: Any, grad: Array, is_new: bool = False) -> None:
        super().add(target, grad, is_new)
        if _mode.check_nan and _has_nan(self.sums[target]):
            self.engine.blame(target)


class _CheckingPass(BackwardPass):
    """Stops at the first gradient that holds a NaN, before any `.grad` of a leaf has changed."""

    node: Node | None = None  # the one whose turn it is

    def propagate(self, roots: list[Target], seeds: list[Tensor], inputs: list[Target] | None) -> None:
        self.roots, self.grads = roots, _CheckingAccumulator(self)
        outer, _mode.in_backward = _mode.in_backward, True
        try:
            super().propagate(roots, seeds, inputs)
        except Exception as error:
            if self.node is not None:
                error.add_note(self._where(self.node))
            raise
        finally:
            _mode.in_backward = outer

    def take(self, node: Node) -> Array:
        self.node = node
        return super().take(node)

    def blame(self, target: Target) -> None:
        """Raises, since the gradient of `target` has just got a NaN."""
        node, self.node = self.node, None
        if node is None:
            raise RuntimeError("The gradient given to the backward pass holds nan values.")
        output = next(at for at, source in enumerate(node.inputs) if source is target)
        lines = [f"Function '{node.op.grad_fn}' returned nan values in its {output}th output."]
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
        raise RuntimeError("\n".join(lines))

    def call_hooks(self, hooks: Iterable[Callable[[Tensor], Tensor | None]], grad: Array) -> Array:
        grad = super().call_hooks(hooks, grad)
        if _mode.check_nan and _has_nan(grad):
            raise RuntimeError(f"A hook returned nan values as the gradient of a tensor of shape {list(grad.shape)}.")
        return grad

    def finish_leaves(self, leaves: dict[Any, Array]) -> None:
        self.node = None
        if _mode.check_nan and (cause := _nan_cause(self.roots)):
            raise RuntimeError(f"The tensor to differentiate holds nan values.\n{cause}")
        super().finish_leaves(leaves)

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
