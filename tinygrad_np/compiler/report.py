"""What a compiled function says about itself."""

from __future__ import annotations

from typing import Any, NamedTuple

from .obstacles import Obstacle
from .program import Program


class Report(NamedTuple):
    variants: list[tuple[int, Program]]  # with the number of calls that each has replayed
    fallbacks: dict[Obstacle, int]  # with the number of calls that ran eagerly for each
    seconds: dict[Any, float] | None = None  # by kernel

    @property
    def replays(self) -> int:
        return sum(calls for calls, _ in self.variants)

    def __repr__(self) -> str:
        lines = []
        for calls, program in self.variants:
            lines.append(
                f"replayed {calls} times: {len(program.kernels)} kernels, an arena of {program.arena_bytes:,} bytes"
            )
            for kernel in program.kernels:
                time = f"{self.seconds[kernel] * 1e6:8.1f} µs" if self.seconds and kernel in self.seconds else ""
                lines.append(f"{time}  {kernel}")
        lines += [f"eager {calls} times: {obstacle}" for obstacle, calls in self.fallbacks.items()]
        return "\n".join(lines) or "nothing is compiled yet"
