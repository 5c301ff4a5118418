"""Running the engine's backward pass, and writing down each turn instead of any `.grad`."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..._tensor import Tensor
from ...core import Array, Constant, Node, is_tensor, run
from ...core.accumulate import Accumulator
from ...core.backward import BackwardPass, Observer
from ...core.graph import Target, nodes_below
from ...core.modes import no_grad
from ..statistics import Statistics, measure
from ..watching import Note, note_of


class Contribution(NamedTuple):
    """What an op sends to one input. The numbers are None where a freed graph no longer tells them."""

    position: int
    target: Target
    amount: Statistics | None
    total: Statistics | None  # the target's sum, with this added
    local: float | None = None  # the local derivative, between scalars


class Saved(NamedTuple):
    shape: tuple[int, ...]
    numbers: Statistics


@dataclass
class Turn:
    node: Node
    grad: Statistics | None
    sent: list[Contribution] = field(default_factory=list)


@dataclass
class Recording:
    seeds: dict[Target, Statistics] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)
    leaves: dict[Tensor, Statistics] = field(default_factory=dict)
    saved: dict[Node, dict[int | str, Saved]] = field(default_factory=dict)  # by position, or else by name
    is_complete: bool = True


def scalar(numbers: Statistics | str | None) -> float | None:
    return float(numbers.elements.item()) if isinstance(numbers, Statistics) and numbers.size == 1 else None


class _RecordingAccumulator(Accumulator):
    def __init__(self, engine: BackwardPass, recording: Recording) -> None:
        super().__init__(engine.run, create_graph=False)
        self.recording = recording
        self.unserved: dict[Target, list[int]] = {}  # the inputs of the op whose turn it is, with their positions

    def begin_turn(self, node: Node, grad: Array) -> None:
        self.recording.turns.append(Turn(node, measure(grad)))
        self.unserved = {}
        for at in node.plan.edges:
            self.unserved.setdefault(node.inputs[at], []).append(at)

    def add(self, target: Any, grad: Array, is_new: bool = False) -> None:
        amount = None
        if target in self.sums:
            alone = Accumulator(self.run, create_graph=False)  # it undoes broadcasting and slicing
            alone.add(target, grad)
            amount = measure(alone.sums[target])
        super().add(target, grad, is_new)
        total = measure(self.sums[target])
        if self.recording.turns:
            position = self.unserved[target].pop(0)
            self.recording.turns[-1].sent.append(Contribution(position, target, amount or total, total))
        else:
            self.recording.seeds[target] = total


class _RecordingPass(BackwardPass):
    grads: _RecordingAccumulator

    def __init__(self) -> None:
        super().__init__(retain_graph=True, create_graph=False)
        self.recording = Recording()
        self.grads = _RecordingAccumulator(self, self.recording)

    def take(self, node: Node) -> Array:
        grad = super().take(node)
        if grad is not None:
            self.grads.begin_turn(node, grad)
        return grad

    def call_hooks(self, hooks: Iterable[Callable[[Tensor], Tensor | None]], grad: Array) -> Array:
        """Users' hooks are part of the gradient. Observers would only overwrite their notes of the users' pass."""
        return super().call_hooks([hook for hook in hooks if not isinstance(hook, Observer)], grad)

    def store(self, tensor: Tensor, grad: Tensor) -> None:
        if tensor._node is None:
            self.recording.leaves[tensor] = measure(grad)

    store_with_hooks = store


def _find_local_derivatives(turn: Turn) -> None:
    """Each is the contribution over the upstream gradient. Where that is 0 or not finite, the rule is given a 1."""
    node, upstream = turn.node, scalar(turn.grad)
    if upstream is None or len(getattr(node, "siblings", ())) > 1:
        return
    sent = turn.sent
    if not (upstream and math.isfinite(upstream)):
        if type(node) is not Node or not _is_intact(node):
            return
        probe, one = _RecordingPass(), np.ones(node.shape, node.dtype)
        probe.grads.begin_turn(node, one)
        node.backward(one, probe)
        sent, upstream = probe.recording.turns[0].sent, 1
    for at, each in enumerate(sent):
        if (amount := scalar(each.amount)) is not None:
            turn.sent[at] = turn.sent[at]._replace(local=amount / upstream)


def _is_intact(node: Node) -> bool:
    """Whether what the node saved has been neither freed nor overwritten."""
    if node.saved is None or getattr(node, "call", True) is None:
        return False
    return all(counter[0] == version for _, _, counter, version in node.saved)


def _watched_value(node: Node, position: int) -> Any:
    """An input or the result as `watch` copied it, which it does if it is tiny; otherwise None."""
    source = [*node.inputs, node][position]
    seen = note_of(source) if isinstance(source, Node) else (note_of(node) or Note()).operands.get(position)
    return seen.value.elements if seen and seen.value else None


@contextlib.contextmanager
def _with_watched_values(nodes: list[Node]) -> Iterator[None]:
    """Lends freed nodes the copies that `watch` took, so that a graph of scalars can be stepped after backward()."""
    before = {node: (node.saved, node.kept) for node in nodes if not _is_intact(node)}
    try:
        for node in before:
            values = [*node.inputs, node]
            tensors = [at for at in node.plan.saves if isinstance(values[at], Node | Constant | Tensor)]
            arrays = {at: _watched_value(node, at) for at in tensors}
            if all(array is not None for array in arrays.values()):
                node.saved = tuple((at, array, [0], 0) for at, array in arrays.items())
                if node.op.keeps:
                    node.kept = run(node.op.forward, *(arrays.get(*each) for each in enumerate(node.inputs)))[1:]
        yield
    finally:
        for node, (saved, kept) in before.items():
            node.saved, node.kept = saved, kept


def _saved_by(node: Node) -> dict[int | str, Saved]:
    if not _is_intact(node):
        return {}
    found: dict[int | str, Any] = {at: array for at, array, _, _ in node.saved or ()}
    found |= zip(node.op.keeps, node.kept)
    if call := getattr(node, "call", None):
        found |= {f"saved_tensors[{at}]": tensor for at, (tensor, _, _) in enumerate(call.saved)}
    arrays = {key: each for key, each in found.items() if isinstance(each, Tensor | np.ndarray)}
    return {key: Saved(tuple(each.shape), measure(each)) for key, each in arrays.items()}


def _remains(roots: list[Target], nodes: list[Node]) -> Recording:
    """What is left of a pass that freed the graph: its order, the gradients that `watch` saw, and each `.grad`."""
    recording = Recording(is_complete=False)
    grads = {node: (note_of(node) or Note()).grad for node in nodes}
    uses = Counter([*roots, *(source for node in nodes for source in node.sources)])
    for node in nodes:
        turn = Turn(node, grads[node])
        for at, target in zip(node.plan.edges, node.sources):
            whole = grads.get(target) if uses[target] == 1 else None
            turn.sent.append(Contribution(at, target, whole, whole))
        recording.turns.append(turn)
    recording.leaves = {each: measure(each._grad) for each in uses if is_tensor(each) and each._grad is not None}
    return recording


def record_backward(outputs: list[Tensor]) -> Recording:
    """The pass that starts from a gradient of ones for each of `outputs`."""
    roots: list[Target] = [each._node or each for each in outputs]
    nodes = nodes_below(roots)
    with no_grad(), _with_watched_values(nodes):
        if all(map(_is_intact, nodes)):
            engine = _RecordingPass()
            engine.propagate(roots, [each.new_ones(each.shape) for each in outputs], None)
            recording = engine.recording
        else:
            recording = _remains(roots, nodes)
        recording.saved = {node: _saved_by(node) for node in nodes}
        for turn in recording.turns:
            _find_local_derivatives(turn)
    return recording
