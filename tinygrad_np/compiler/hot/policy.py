"""Decides which kernels and backward passes turn native, and when.

Now and then it samples the calls from one `backward` to the next. All its seconds are estimates from shapes and counts,
so a program gives the same bits at each run.
"""

from __future__ import annotations

import itertools
import math
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import state
from ...core.blas import tally
from ...core.graph import nodes_below
from ...core.modes import INNER_KERNELS, QUIET
from .pieces import BACKWARD, Piece, signature, weakly

if TYPE_CHECKING:
    from .workshop import Workshop

RATE = 0.3  # of the program's time may go to compiling, and so may half the NumPy time of what runs natively
HEAD_START, START_UP = 0.0, 0.05  # the seconds that it begins with, and what importing llvmlite takes
PYTHON, NODE, SAMPLING = 3e-6, 1.5e-6, 8e-6  # around each kernel, for each node's turn, and for sampling a call
MAX_PIECES, MAX_VARIANTS, MAX_CALLS, MAX_GAP = 4096, 512, 5000, 200
SURPRISE = 8  # misses
PATIENCE = 20  # samples for which a chosen piece is waited for
_KERNELS = (types.FunctionType, np.ufunc, types.BuiltinFunctionType)


def _miss(*_: Any) -> Any:
    return NotImplemented


def _is_view(result: Any, x: Any) -> bool:
    """False for `x` itself, which a kernel returns when it has written to it."""
    is_other_array = type(result) is type(x) is np.ndarray and result is not x
    return is_other_array and result.base is not None and (result.base is x or result.base is x.base)


class _Sample:
    def __init__(self, weight: float) -> None:
        self.weight = weight  # how many steps it stands for
        self.pieces: dict[Piece, None] = {}
        self.calls, self.seconds, self.new_seconds = 0, 0.0, 0.0
        self.inner_calls, self.uses_blas_threads = 0, False


class Policy:
    """One thread's choices. `history` is a number of steps like the coming ones that went before it."""

    def __init__(self, history: int = 0, earlier: Policy | None = None) -> None:
        self.pieces: dict[tuple[Any, ...], Piece] = {}
        self.runner: Any = QUIET.copy  # what `state.runner` is, unless something else is listening
        self.attempt: Any = _miss  # attempt(kernel, *args) runs native code, or gives NotImplemented
        self.sample: _Sample | None = None
        self.countdown: float = 1 if history else 4  # backward passes until the next `turn`
        self.misses = math.inf  # passes that NumPy has run since the last native one
        self.workshop: Workshop | None = None
        self.failure: str | None = None  # why nothing can turn native
        self.spare_variants: Any = earlier and (
            earlier.workshop.variants if earlier.workshop else earlier.spare_variants
        )
        self._between_samples: Any = self.runner
        self._sampler = itertools.repeat(self).__next__
        self._history, self._weight = history, max(history / 2, 4)
        self._samples = self._quiet_samples = 0
        self._blas_sample = -math.inf  # the latest in which BLAS woke its threads
        self._elapsed, self._funds = 0.0, HEAD_START
        self._due: list[Piece] = []
        self._passed_over: set[Any] = set()  # kernels that only take views, or that call inner ones
        self._outer: Piece | None = None  # the kernel that is running
        self._rules: list[Piece] = []  # the kernels that the latest backward pass left to NumPy
        self._credits_rules = True

    def _use(self, runner: Any) -> None:
        self.runner = state.runner = runner

    # In a sample

    def _piece(self, sample: _Sample, key: tuple[Any, ...]) -> Piece:
        piece = self.pieces.get(key) or self.pieces.setdefault(key, Piece())
        sample.pieces[piece] = None
        return piece

    def _count_native(self, sample: _Sample, piece: Piece) -> None:
        sample.seconds, piece.spent = sample.seconds + piece.seconds, min(piece.spent, 0)  # perhaps by another's code
        self._funds += 0.5 * sample.weight * piece.seconds

    def run(self, kernel: Any, *args: Any) -> Any:
        sample: Any = self.sample or _Sample(0)  # a pass keeps its runner, though one within it may end the sample
        sample.calls += 1
        if sample.calls == MAX_CALLS:  # as in a long evaluation
            self._use(self._between_samples)
        if self._outer:
            self._outer.reason = "its inner kernels turn native by themselves"
        if type(kernel) not in _KERNELS or (key := weakly(kernel)) in self._passed_over:
            return QUIET.copy().run(kernel, *args)
        piece, is_inner = self._piece(sample, (key, *map(signature, args))), kernel in INNER_KERNELS
        sample.inner_calls += is_inner
        if (result := self.attempt(kernel, *args)) is not NotImplemented:
            self._count_native(sample, piece)
            return result

        outer, self._outer, calls = self._outer, piece, sample.calls
        multiplications, threaded = tally.multiplications, tally.threaded
        try:
            tracer = piece.is_due and self.workshop
            result = tracer.trace_kernel(piece, kernel, args) if tracer else QUIET.copy().run(kernel, *args)
        finally:
            self._outer = outer
        if not piece.seconds:
            piece.estimate(kernel, args, result, tally.multiplications - multiplications)
            piece.is_threaded = tally.threaded > threaded
            sample.new_seconds += piece.seconds
            if sample.calls > calls or (args and _is_view(result, args[0])):
                self._passed_over.add(key)
        sample.seconds += piece.seconds
        sample.uses_blas_threads |= piece.is_threaded
        piece.spent += sample.weight * piece.seconds * (self._credits_rules or piece.is_threaded or is_inner)
        self._rules.append(piece)
        return result

    def sample_backward(self, sample: _Sample, engine: Any, args: tuple[Any, ...]) -> None:
        nodes = nodes_below(args[0])
        graph = self._piece(sample, (BACKWARD, hash(tuple([(node.plan, node.shape) for node in nodes]))))
        if engine.finish_natively(self.attempt(BACKWARD, *args)):
            self.misses = 0
            return self._count_native(sample, graph)
        if graph.is_due and self.workshop:
            self.workshop.trace_backward(graph, args)
        # The rules of a graph that keeps coming back wait for it to turn native as a whole.
        self._credits_rules = bool(graph.reason or graph.is_native) or graph.last_sample < self._samples - 4
        rules = self._rules = []
        sample.inner_calls = 0
        try:
            engine.walk_and_finish(*args)
        finally:
            self._credits_rules = True
        if not graph.attempts:
            graph.name = f"backward through {len(nodes)} ops"
            seconds = NODE * len(nodes) + PYTHON * sample.inner_calls + sum(each.seconds for each in rules)
            if seconds < graph.seconds:  # the rules that have turned native by themselves leave it less to gain
                graph.spent *= seconds / graph.seconds
            graph.seconds = seconds
            graph.cost = 0.001 * len(set(rules)) + 0.0005 * max(len(rules), len(nodes)) + 10 * graph.seconds
            graph.cost += 0.004 * sample.inner_calls  # their loop would be unrolled
        graph.spent += sample.weight * graph.seconds
        return None

    # Between samples

    def missed(self) -> None:
        """Several misses in a row mean another model, which should not sit out a gap that suited the last one."""
        self.misses += 1
        if self.misses == SURPRISE and self.countdown < math.inf:
            self.countdown, self._weight, self._quiet_samples = 1, SURPRISE, 0

    def turn(self) -> None:
        """Begins or ends a sample, at the end of a backward pass."""
        gap = self._conclude(self.sample) if self.sample else 0
        self.sample, self.countdown = (None, gap) if gap else (_Sample(self._weight), 1)
        self._use(self._between_samples if gap else self._sampler)

    def _conclude(self, sample: _Sample) -> int:
        """Returns how many passes go by before the next sample."""
        seconds = sample.seconds + PYTHON * sample.calls
        self._elapsed += sample.weight * seconds
        self._funds += RATE * sample.weight * seconds
        self._install(sample)
        expects_more = self._choose(sample)
        for piece in sample.pieces:
            piece.last_sample = self._samples
        self._samples, self._rules = self._samples + 1, []
        if self._history and self._samples < 2:
            return 0
        # Sampling takes 3% of the time, and less while nothing happens. Uneven gaps meet each of several passes.
        self._quiet_samples = 0 if expects_more or sample.new_seconds > seconds / 4 else self._quiet_samples + 1
        gap = min(int(SAMPLING * sample.calls / (0.03 * seconds + 1e-9) * (1 + self._quiet_samples / 4)), MAX_GAP)
        gap = 0 if expects_more else gap + self._samples % 2 * bool(gap)
        self._weight = gap + 1
        return gap

    def _choose(self, sample: _Sample) -> bool:
        """Marks pieces to be traced when a sample next meets them, and says whether the very next one is likely to.

        They may have to wait: a GAN's two passes take turns, and a short last batch comes once in an epoch.
        """
        for piece in self._due:
            if piece.is_due and (piece in sample.pieces or piece.last_sample < self._samples - PATIENCE):
                piece.is_due, self._funds = False, self._funds + piece.cost
        self._due = [each for each in self._due if each.is_due]
        if len(self.pieces) > MAX_PIECES:
            self.pieces = {
                key: piece for key, piece in self.pieces.items() if piece.is_native or piece in sample.pieces
            }
            self._passed_over.clear()
        ripe = [each for each in sample.pieces if each.is_ripe(self._samples)]
        ripe.sort(key=lambda each: -each.spent / each.cost)
        ripe = [each for each in ripe if each.is_threaded] or ripe  # the program has to wait for these
        if ripe and not self.workshop and self._funds > START_UP:
            self._funds -= START_UP
            try:
                from .workshop import Workshop

                self.workshop = Workshop(self.spare_variants or {})
            except Exception as error:
                self.failure, self._funds = f"llvmlite can't be used: {error}", -math.inf
        waiting = len(self._due)
        for piece in itertools.takewhile(lambda each: self.workshop and self._funds > each.cost / 2, ripe):
            piece.is_due, self._funds = True, self._funds - piece.cost
            self._due.append(piece)
        return not all(each.is_rare(self._samples) for each in self._due[waiting:])

    def _install(self, sample: _Sample) -> None:
        if workshop := self.workshop:
            if sum(map(len, workshop.variants.values())) > MAX_VARIANTS:  # most are of models that are gone
                workshop.forget()
                self.pieces.clear()
                sample.pieces.clear()
            # BLAS stalls if one of its threads has to share a core with LLVM.
            self._funds -= workshop.send_off(self._elapsed, waits=sample.uses_blas_threads or bool(self._history))
            if workshop.install(self._elapsed) and self.attempt is _miss:
                self.attempt, run = workshop.entries()
                self._between_samples = itertools.repeat(types.SimpleNamespace(run=run)).__next__
            self._blas_sample = self._samples if sample.uses_blas_threads else self._blas_sample
            workshop.share_cores(with_blas=self._blas_sample > self._samples - 3)
