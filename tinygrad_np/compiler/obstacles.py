"""Why a call runs eagerly, where in the user's code, and what would mend it."""

from __future__ import annotations

from typing import NamedTuple

FROM_NUMPY = "pass torch.from_numpy() of it"
MOVE_OUT = "do that outside the compiled function"
PASS_TENSOR = "pass what changes as a tensor argument, or keep it out of what the function reads"
PASS_VALUES = "read what you need from it beforehand, and pass that as tensors or plain values"
WHOLE_STEP = "compile the whole training step, from the forward pass to backward()"


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Obstacle(NamedTuple):
    reason: str
    remedy: str = MOVE_OUT
    place: Place | None = None

    def __str__(self) -> str:
        return f"{self.reason}{f' ({self.place})' if self.place else ''}; {self.remedy}"


def failure(stage: str, error: Exception) -> Obstacle:
    """For an error of the compiler's own, which must never end the user's program."""
    remedy = "check that llvmlite is 0.45 or later, and otherwise report this"
    return Obstacle(f"{stage} failed with {type(error).__name__}: {error}", remedy)


class CompileWarning(UserWarning):
    """A compiled function runs eagerly."""


class CompileError(RuntimeError):
    """A function compiled with `fullgraph=True` had to run eagerly."""
