"""How much a compiled function may spend on new variants.

All is estimated from counts, and never from the clock, so that a program replays the same calls each time it runs.
"""

from __future__ import annotations

from typing import NamedTuple

from ..ir import Instruction

START = 0.5  # seconds
SCOUTING = 0.02  # for watching a call; more than it takes, so that a function whose state never settles soon stops
OF_EAGER, OF_REPLAY = 0.1, 0.3  # what a call earns, as a share of an eager call's time


class Cost(NamedTuple):
    """The seconds of a call, of recording it, and of compiling it."""

    eager: float = 0
    recording: float = 0
    compiling: float = 0

    @classmethod
    def of(cls, instructions: list[Instruction]) -> Cost:
        elements = sum(view.size for inst in instructions for view in inst.outs)
        products = sum(inst.outs[0].size * inst.ins[0].shape[-1] for inst in instructions if inst.op == "matmul")
        arithmetic = 1e-10 * elements + 4e-12 * products
        # Each kind needs code of its own.
        kinds = len({(inst.op, *(view.shape for view in inst.outs)) for inst in instructions})
        compiling = 0.01 + 2e-4 * len(instructions) + 1.5e-3 * kinds
        return cls(1e-6 * len(instructions) + arithmetic, 1e-4 * len(instructions) + 10 * arithmetic, compiling)


class Budget:
    def __init__(self) -> None:
        self.seconds = START
        self.cost = Cost()  # of the latest recording

    def allows(self, recordings: int) -> bool:
        """Whether it could pay for a variant that takes so many more recordings."""
        return self.seconds >= recordings * self.cost.recording + self.cost.compiling
