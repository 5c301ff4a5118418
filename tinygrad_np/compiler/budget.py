"""How much a compiled function may spend on new variants.

All is estimated from counts, and never from the clock, so that a program replays the same calls each time it runs.
"""

from __future__ import annotations

from typing import NamedTuple

from .ir import Step

START = 0.5  # seconds
SCOUTING = 0.02  # for watching a call; more than it takes, so that a function whose state never settles soon stops
OF_EAGER, OF_REPLAY = 0.1, 0.3  # what a call earns, as a share of an eager call's time


class Cost(NamedTuple):
    """The seconds of a call, of recording it, and of compiling it."""

    eager: float = 0
    recording: float = 0
    compiling: float = 0

    @classmethod
    def of(cls, steps: list[Step]) -> Cost:
        elements = sum(view.size for step in steps for view in step.outs)
        products = sum(step.outs[0].size * step.ins[0].shape[-1] for step in steps if step.op == "matmul")
        arithmetic = 1e-10 * elements + 4e-12 * products
        kinds = len({(step.op, *(view.shape for view in step.outs)) for step in steps})  # each needs code of its own
        compiling = 0.01 + 2e-4 * len(steps) + 1.5e-3 * kinds
        return cls(1e-6 * len(steps) + arithmetic, 1e-4 * len(steps) + 10 * arithmetic, compiling)


class Budget:
    def __init__(self) -> None:
        self.seconds = START
        self.cost = Cost()  # of the latest recording

    def allows(self, recordings: int) -> bool:
        """Whether it could pay for a variant that takes so many more recordings."""
        return self.seconds >= recordings * self.cost.recording + self.cost.compiling
