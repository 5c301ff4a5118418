"""What a compiled function says about itself: its fusions, and why a call runs eagerly."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..runtime.program import Program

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


class Report(NamedTuple):
    variants: list[tuple[int, Program]]  # with the number of calls that each has replayed
    fallbacks: dict[Obstacle, int]  # with the number of calls that ran eagerly for each
    seconds: dict[Any, float] | None = None  # by fusion

    @property
    def replays(self) -> int:
        return sum(calls for calls, _ in self.variants)

    def __repr__(self) -> str:
        lines = []
        for calls, program in self.variants:
            lines.append(
                f"replayed {calls} times: {len(program.fusions)} fusions, an arena of {program.arena_bytes:,} bytes"
            )
            for fusion in program.fusions:
                time = f"{self.seconds[fusion] * 1e6:8.1f} µs" if self.seconds and fusion in self.seconds else ""
                lines.append(f"{time}  {fusion}")
        lines += [f"eager {calls} times: {obstacle}" for obstacle, calls in self.fallbacks.items()]
        return "\n".join(lines) or "nothing is compiled yet"
