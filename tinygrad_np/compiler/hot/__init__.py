"""Native code under ordinary loops: hot kernels and whole backward passes turn native by themselves.

`policy` chooses the `pieces`, `workshop` has them compiled, and `variant`, `pattern` and `entry` make and run the code.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ...core import state
from ...core.backward import BackwardPass
from ...core.differentiate import PassChoice
from ...core.graph import Target
from ...core.modes import QUIET
from .pieces import BACKWARD
from .policy import Policy

if TYPE_CHECKING:
    from ..._tensor import Tensor

_vetoes: dict[str, str] = {}  # why nothing turns native
if importlib.util.find_spec("llvmlite") is None:
    _vetoes["machine"] = "llvmlite is not installed; it comes with the extra [jit]"
elif sys.implementation.name != "cpython" or sys.maxsize < 2**32 or "free-threading" in sys.version:
    _vetoes["machine"] = "it takes a 64-bit CPython with the GIL"


class _Thread(threading.local):
    policy: Policy | None = None


_thread = _Thread()


def _veto(name: str, reason: str, holds: bool) -> None:
    _vetoes.pop(name, None)
    if holds:
        _vetoes[name] = reason
        if _thread.policy and state.runner == _thread.policy.runner:
            state.runner, _thread.policy = QUIET.copy, None


def auto_native(enabled: bool) -> None:
    """Sets whether hot loops turn native by themselves. TINYGRAD_NP_JIT=0 in the environment starts with that off."""
    _veto("switch", "it is switched off", not enabled)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Every op is deterministic anyway. This keeps loops in NumPy, so that no bit depends on what ran before."""
    _veto("deterministic", "use_deterministic_algorithms(True) keeps loops in NumPy", mode)


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last told."""
    return "deterministic" in _vetoes


@contextlib.contextmanager
def own_policy(policy: Policy) -> Iterator[None]:
    """Within this block, what turns native doesn't depend on what the thread ran before."""
    previous = _thread.policy, state.runner
    _thread.policy, state.runner = policy, policy.runner
    try:
        yield
    finally:
        _thread.policy, state.runner = (None, QUIET.copy) if _vetoes else previous


def unsampled() -> contextlib.AbstractContextManager[None]:
    """For a block that runs at uncertain times, and so must have no say in what turns native. It stays in NumPy."""
    return own_policy(Policy())


class Report(NamedTuple):
    native: list[str]
    numpy: dict[str, str]  # the pieces that take the most time first, each with the reason

    def __repr__(self) -> str:
        lines = [f"native: {name}" for name in self.native] + [
            f"NumPy: {name}: {why}" for name, why in self.numpy.items()
        ]
        return "\n".join(lines) or "nothing has been sampled yet"


def report() -> Report:
    """What runs natively in this thread's loops and what doesn't, with the reason."""
    policy = _thread.policy or Policy()
    if reason := next(iter(_vetoes.values()), policy.failure):
        return Report([], {"everything": reason})
    pieces = sorted((each for each in policy.pieces.values() if each.name), key=lambda each: -each.spent)
    waiting = "it hasn't yet taken enough time to pay for compiling, or is part of a native backward pass"
    numpy = {each.name: each.reason or waiting for each in pieces if not each.is_native}
    return Report([each.name for each in pieces if each.is_native], numpy)


class HotPass(BackwardPass):
    """Runs natively where it can, and keeps the policy's time."""

    def propagate(self, roots: list[Target], seeds: list[Tensor], inputs: list[Target] | None) -> None:
        policy = _thread.policy = _thread.policy or Policy()
        if _vetoes and state.runner == policy.runner:  # from another thread
            state.runner, _thread.policy = QUIET.copy, None
        if _vetoes or self.create_graph or state.runner != policy.runner:
            return super().propagate(roots, seeds, inputs)
        args = tuple(roots), tuple([seed._array for seed in seeds]), tuple(inputs or ())
        if inputs:
            self.captured, self.wanted = dict.fromkeys(inputs), set(inputs)
        if policy.sample:
            policy.sample_backward(policy.sample, self, args)
        elif self.finish_natively(policy.attempt(BACKWARD, *args)):
            policy.misses = 0
        else:
            self.walk_and_finish(*args)
            policy.missed()
        policy.countdown -= 1
        if policy.countdown <= 0 and state.runner == policy.runner:
            policy.turn()
        return None

    def walk_and_finish(self, roots: Any, seeds: Any, inputs: Any) -> None:
        self.walk(roots, seeds, inputs or None)
        self.finish_leaves(self.grads.sums)

    def finish_natively(self, result: Any) -> bool:
        """Does what is left after native code has found the gradients. False if it hasn't."""
        if result is NotImplemented:
            return False
        leaves, receivers, grads, used_up = result
        if len(set(leaves)) < len(leaves):  # it was traced with two leaves where this graph has one
            return False
        if not self.retain_graph:
            for node in used_up:
                node.saved, node.kept = None, ()
        self.grads.owned.update(receivers)
        self.finish_leaves(dict(zip(receivers, grads)))
        return True


auto_native(os.environ.get("TINYGRAD_NP_JIT") != "0")
if "machine" not in _vetoes:
    PassChoice.kind = HotPass
