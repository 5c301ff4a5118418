"""Putting a recorded pass into words and numbers: the steps, and what each card shows after each of them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...core import Constant, Node, is_tensor
from ..graph import Vertex
from ..labels import short_number
from ..statistics import Statistics
from . import rules
from .outline import Item, Outline
from .recording import Contribution, Recording, Saved, Turn, scalar

UNKNOWN = "?"
LONGEST_BRIEF = 14  # characters of a value on a card
_MOST_OPERANDS = 6


def number(value: Any, digits: int = 4) -> str:
    return short_number(value, digits).replace("-", "−")


def _listed(elements: Any, digits: int) -> str:
    if isinstance(elements, list):
        return f"[{', '.join(_listed(each, digits) for each in elements)}]"
    return number(elements, digits)


def in_full(numbers: Statistics | str | None) -> str:
    if not isinstance(numbers, Statistics):
        return UNKNOWN
    if numbers.elements is not None:
        return _listed(numbers.elements.tolist(), 4)
    return ", ".join(f"{name} {number(getattr(numbers, name), 3)}" for name in ("mean", "std", "norm"))


def brief(numbers: Statistics | str | None) -> str:
    if not isinstance(numbers, Statistics):
        return UNKNOWN
    if numbers.size == 1:
        return number(numbers.elements.item())
    if numbers.elements is not None and len(text := _listed(numbers.elements.tolist(), 3)) <= LONGEST_BRIEF:
        return text
    return f"norm {number(numbers.norm, 3)}"


def label(item: Item) -> str:
    if item.name:
        return f"{item.name}: {item.title}" if item.parts else f"{item.name} = {item.title}"
    return item.title


def shape_of(vertex: Vertex) -> str:
    return str(list(vertex.shape)) if vertex.shape else ""


def _term(value: float) -> str:
    return f"({number(value)})" if value < 0 else number(value)


class Flow(NamedTuple):
    """What a backward step sends to one input, as it is shown."""

    target: Item
    heading: str
    rule: str
    where: str  # the values of the rule's variables
    factors: list[str]  # between scalars: upstream, local derivative, contribution
    amount: str
    total: str  # the sum, from the second contribution on


@dataclass
class Step:
    phase: str  # start, forward, backward or done
    item: Item | None
    title: str
    text: str
    sources: list[Item] = field(default_factory=list)  # of a forward step
    flows: list[Flow] = field(default_factory=list)  # of a backward step


class Story:
    def __init__(self, outline: Outline, recording: Recording) -> None:
        self.outline, self.recording = outline, recording
        vertices = outline.item_of
        self.item_of: dict[Any, Item] = {each.node or each.tensor: item for each, item in vertices.items()}
        self.known_from: dict[Vertex, int] = {}  # the step that fills in a value
        self.grads: dict[Vertex, list[tuple[int, Statistics]]] = defaultdict(list)  # the sum, after each step
        self.steps = [Step("start", None, "Before the forward pass", "Only the inputs and the parameters have values.")]
        self._take_values_from_saved()
        for op in outline.ops:
            self._forward(op)
        for end in (each for each in vertices if each.kind == "output"):
            end.value = end.edges[0].source.value
            self.known_from[end] = self.known_from.get(end.edges[0].source, 0)
        if recording.turns or recording.seeds:
            self._backward()

    def _take_values_from_saved(self) -> None:
        """Without `watch`, the graph still holds the values that the rules need."""
        for node, saved in self.recording.saved.items():
            for at, source in enumerate([*node.inputs, node]):
                if at in saved and isinstance(source, Node):
                    vertex = self.item_of[source].vertex
                    vertex.value = vertex.value if isinstance(vertex.value, Statistics) else saved[at].numbers

    def saved(self, node: Node | None) -> list[tuple[str, Saved]]:
        found = self.recording.saved.get(node, {}) if node else {}
        return [(node.plan.names[key] if node and isinstance(key, int) else str(key), found[key]) for key in found]

    def _forward(self, op: Item) -> None:
        vertex = op.vertex
        sources = [self.outline.item_of[edge.source] for edge in vertex.edges]
        operands = [self._operand(each.vertex) for each in sources[:_MOST_OPERANDS]]
        operands += ["…"] * (len(sources) > _MOST_OPERANDS) + [vertex.detail] * bool(vertex.detail)
        text = f"{op.title}({', '.join(operands)})"
        if isinstance(vertex.value, Statistics) and vertex.value.elements is not None:
            text += f" = {in_full(vertex.value)}"
        else:
            text += f" → {shape_of(vertex) or UNKNOWN}"
            text += f" with {in_full(vertex.value)}" if isinstance(vertex.value, Statistics) else ""
        self.known_from[vertex] = len(self.steps)
        self.steps.append(Step("forward", op, label(op), text, sources))

    @staticmethod
    def _operand(vertex: Vertex) -> str:
        if vertex.shape is None:  # a plain number
            return number(vertex.title)
        if isinstance(vertex.value, Statistics) and vertex.value.elements is not None:
            return in_full(vertex.value)
        return f"{vertex.name or vertex.title.rpartition('.')[2]} {shape_of(vertex)}".strip()

    def _backward(self) -> None:
        recording = self.recording
        if recording.seeds:
            roots = [self.item_of[target] for target in recording.seeds]
            for root, seed in zip(roots, recording.seeds.values()):
                self.grads[root.vertex].append((len(self.steps), seed))
            text = "The derivative of the result with respect to itself is 1."
            if sum(seed.size for seed in recording.seeds.values()) > 1:
                text = "Each element of the result starts with a gradient of 1, as if they were summed."
            self.steps.append(Step("backward", roots[0], "The backward pass starts", text))
        for turn in recording.turns:
            op = self.item_of[turn.node]
            if turn.grad:
                self.grads[op.vertex].append((len(self.steps), turn.grad))
            flows = [self._flow(turn, each) for each in turn.sent]
            text = f"The gradient that comes in: g = {in_full(turn.grad)}"
            if op.vertex.shape and not (turn.grad and turn.grad.elements is not None):
                text = f"The gradient that comes in: g {shape_of(op.vertex)}"
                text += f" with {in_full(turn.grad)}" if turn.grad else ""
            self.steps.append(Step("backward", op, label(op), text, flows=flows))
        for leaf, grad in recording.leaves.items():
            self.grads[self.item_of[leaf].vertex].append((len(self.steps), grad))
        text = "Each leaf now has its gradient, which backward() adds to its .grad."
        self.steps.append(Step("done", None, "Done", text if recording.is_complete else "Each leaf shows its .grad."))

    def _flow(self, turn: Turn, sent: Contribution) -> Flow:
        node, target = turn.node, self.item_of[sent.target]
        rule, history = rules.rule_of(node, sent.position), self.grads[target.vertex]
        values = {name: number(each) for name, each in zip(node.plan.names, node.inputs) if type(each) in (int, float)}
        values |= {name: in_full(each) for name, (_, each) in self.saved(node) if each.elements is not None}
        for name, source in zip(node.plan.names, node.inputs):  # a rule's x is seldom the user's x
            if name in values and (own := self._own_name(source)) not in ("", name):
                values[name] += f" (that is {own})"
        where = ", ".join(f"{name} = {values[name]}" for name in rules.parameters(rule) if name in values)
        upstream, amount, total = scalar(turn.grad), scalar(sent.amount), ""
        factors = [] if sent.local is None else [number(each) for each in (upstream, sent.local, amount)]
        if history and sent.total:
            before = scalar(history[-1][1])
            total = f"{brief(history[-1][1])} before, {brief(sent.total)} now"
            if before is not None and amount is not None:
                total = f"{number(before)} + {_term(amount)} = {brief(sent.total)}"
        if sent.total:
            history.append((len(self.steps), sent.total))
        heading = f"to {label(target)} {shape_of(target.vertex)}".strip()
        return Flow(target, heading, rules.source(rule), where, factors, in_full(sent.amount), total)

    def _own_name(self, source: Any) -> str:
        source = source.tensor() if isinstance(source, Constant) else source
        item = self.item_of.get(source) if isinstance(source, Node) or is_tensor(source) else None
        return "" if item is None or item.title == item.kind else item.title if item.is_leaf else item.name

    def numbers_at(self, vertex: Vertex, step: int) -> tuple[str, str]:
        """The value and the gradient on a card after `step`."""
        sums = [grad for since, grad in self.grads.get(vertex, ()) if since <= step]
        return brief(vertex.value) if self.known_from.get(vertex, 0) <= step else "", brief(sums[-1]) if sums else ""
