"""Reading the autograd graph, and the notes on it, into plain vertices and edges."""

from __future__ import annotations

import functools
import inspect
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from .._tensor import Tensor
from ..autograd.models import tensors_in
from ..core import Constant, Node, Op, is_tensor
from ..nn import Parameter
from .calls import Call, FunctionCall
from .statistics import COLOURS, Statistics, measure
from .watching import Note, Operand, made_by, name_of, note_of

if TYPE_CHECKING:
    from .folding import Span

NO_GRAD_YET, NOT_WATCHED = "no grad yet", "not watched"
_COMMUTATIVE = np.add, np.multiply, np.maximum, np.minimum, np.equal, np.not_equal, np.bitwise_and, np.bitwise_or
_INTERNAL = {"shared", "parts", "dof", "setting", "pairs", "chain", "above", "below", "rate"}  # settings of kernels
DATA = {"labels", "target"}  # arguments that are inputs, though they come last and need no gradient
_NO_NOTE, _UNSEEN = Note(), Operand(None, None, None)


@dataclass(eq=False, slots=True)
class Vertex:
    kind: str  # op, module, input, parameter, constant, output, saved, error or cut
    title: str
    shape: tuple[int, ...] | None = None
    dtype: Any = None
    name: str = ""  # of an op's result or of a module
    detail: str = ""
    value: Statistics | str | None = None
    grad: Statistics | str | None = None
    weights_grad: Statistics | None = None  # of a module's parameters
    edges: list[Edge] = field(default_factory=list)
    call: Call | None = None
    tensor: Tensor | None = None
    function: FunctionCall | None = None
    node: Node | None = None  # of an op
    parts: tuple[Vertex, ...] = ()  # of a list of parameters
    cancelled_by: str = ""  # for a bias that has no effect
    ops: int = 1  # how many it stands for
    index: int = -1  # of an op or a module, in the order in which they ran

    @property
    def fault(self) -> str | None:
        measured = [each for each in (self.grad, self.weights_grad) if isinstance(each, Statistics)]
        faults = [each.fault for each in (self.parts or measured) if not self.cancelled_by]
        return next((fault for fault in COLOURS if fault in faults), None) if faults else None


@dataclass(slots=True)
class Edge:
    source: Vertex
    role: str = ""
    via: tuple[str, ...] = ()  # the shape-only ops on the way, and then the shape that arrives
    carried_in: Span | None = None  # the folded block, if this leads from one of its turns to a later one


@dataclass
class Request:
    """What the caller knows about some tensors, and wants to see."""

    known: dict[Tensor, tuple[str, str]]  # name and kind
    values: bool
    grads: bool
    leaf_grads: Mapping[Tensor, Tensor | None] | None = None  # in place of `.grad`
    attrs: int = 0  # how many characters to show of each value that an op saved
    saved: bool = False


@functools.lru_cache(maxsize=1024)
def _argument_name(op: Op, position: int) -> str:
    """What the forward calls this argument; "" for one of its `*args`, or if it isn't written in Python."""
    if isinstance(op.forward, np.ufunc):
        return "xy"[position] if position < op.forward.nin else ""
    code = getattr(inspect.unwrap(op.forward), "__code__", None)
    return code.co_varnames[position] if code and position < code.co_argcount else ""


def users_of(ops: list[Vertex]) -> dict[Vertex, list[Vertex]]:
    users = defaultdict(list)
    for op in ops:
        for source in dict.fromkeys(edge.source for edge in op.edges):
            users[source].append(op)
    return users


def is_loss(name: str) -> bool:
    return name.endswith(("_loss", "kl_div")) or "cross_entropy" in name


def _ordinal(number: int) -> str:
    suffix = "th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def _roles(op: Op, positions: list[int]) -> list[str]:
    """What to write on each operand's edge: its name if the op gives it a telling one, or else its place."""
    if len(positions) < 2 or op.forward in _COMMUTATIVE:
        return [""] * len(positions)
    roles = [_argument_name(op, at) for at in positions]
    if set(roles) <= {"x", "y", ""}:
        return [_ordinal(place + 1) for place in range(len(positions))]
    return ["" if role == "x" and "y" not in roles else role for role in roles]


def _index_text(key: Any) -> str:
    if isinstance(key, slice):
        parts = (key.start, key.stop) if key.step in (None, 1) else (key.start, key.stop, key.step)
        return ":".join("" if part is None else str(part) for part in parts)
    return "..." if key is ... else str(key)


def _setting(name: str, value: Any) -> str:
    """A plain argument as text, if it is of a kind that users write."""
    parts = value if isinstance(value, tuple) else (value,)
    if name in _INTERNAL or not all(
        type(part) in (int, float, str, slice) or part is ... or part is None for part in parts
    ):
        return ""
    if name == "key":
        return f"[{', '.join(map(_index_text, parts))}]".replace(", ...]", "]")
    text = f"{value:.4g}" if type(value) is float else _index_text(value)
    return f"{name}={text}" if name and parts and value is not None and len(text) <= 24 else ""


def _is_number(op: Op, name: str, value: Any) -> bool:
    """Whether a plain argument stands where a tensor could."""
    is_operand = name in op.rules or isinstance(op.forward, np.ufunc)
    return is_operand and isinstance(value, int | float | np.number | np.ndarray) and np.size(value) == 1


def _sources(node: Node) -> list[Any]:
    """A node's inputs, with the stand-in for each constant that a watched op made."""
    operands = (note_of(node) or _NO_NOTE).operands
    return [operands.get(at, _UNSEEN).made_by or each for at, each in enumerate(node.inputs)]


class _Reader:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.results = {node: tensor for tensor in request.known if (node := made_by(tensor))}
        self.guesses_inputs = all(kind != "input" for _, kind in request.known.values())
        self.vertices: dict[Node, Vertex] = {}
        self.leaves: dict[int, Vertex] = {}

    def name(self, tensor: Tensor | None) -> str:
        return "" if tensor is None else self.request.known.get(tensor, ("",))[0] or name_of(tensor) or ""

    def leaf(self, source: Tensor | Constant, position: int, seen: Operand, role: str = "") -> Vertex:
        tensor = source.tensor() if isinstance(source, Constant) else source
        key = id(source.tensor if isinstance(source, Constant) and tensor is None else tensor)
        if key in self.leaves:
            return self.leaves[key]
        request, tracked = self.request, is_tensor(source) and source.requires_grad
        name = self.name(tensor) or seen.name or (role if role in DATA else "")
        if tensor is not None and tensor in request.known:
            kind = request.known[tensor][1]
        elif isinstance(tensor, Parameter):
            kind = "parameter"
        elif role == "dropout mask":
            kind, name = "constant", role
        else:  # data comes first, or second as a target that the caller still holds; masks and the like come later
            is_data = self.guesses_inputs and source.shape and (position == 0 or (position == 1 and tensor is not None))
            kind = "input" if tracked or name or is_data else "constant"
        dtype = source.dtype if isinstance(source, Constant) else source._array.dtype
        vertex = self.leaves[key] = Vertex(kind, name or kind, tuple(source.shape), dtype, tensor=tensor)
        if kind == "parameter" and not tracked:
            vertex.detail = "frozen"
        if request.values:
            vertex.value = seen.value or (NOT_WATCHED if tensor is None else measure(tensor))
        if request.grads and tracked and tensor is not None:
            grad = tensor._grad if request.leaf_grads is None else request.leaf_grads.get(tensor)
            vertex.grad = NO_GRAD_YET if grad is None else measure(grad)
        return vertex

    def show_saved(self, node: Node, vertex: Vertex) -> None:
        """What the node keeps for its rules."""
        values = {node.plan.names[at]: [*node.inputs, node][at] for at in node.plan.saves}
        values |= {node.plan.names[at]: array for at, array, *_ in node.saved or ()}
        lines = []
        for name, value in (values | dict(zip(node.op.keeps, node.kept))).items():
            if isinstance(value, np.ndarray) and self.request.saved:
                vertex.edges.append(Edge(Vertex("saved", name, value.shape, value.dtype)))
            if is_tensor(value) or isinstance(value, np.ndarray | Node | Constant | list):
                value = "[freed tensor]" if node.saved is None else "[saved tensor]"
            text, most = str(value), self.request.attrs
            lines += [f"{name}: {text if len(text) <= most else text[: max(most - 1, 0)] + '…'}"] * bool(most)
        vertex.detail = "\n".join(lines) or vertex.detail

    def op(self, node: Node, sources: list[Any]) -> None:
        note, op, result = note_of(node) or _NO_NOTE, node.op, self.results.get(node)
        vertex = Vertex("op", op.name, node.shape, node.dtype, self.name(result) or note.name or "", call=note.call)
        operands, settings = {}, []
        for at, source in enumerate(sources):
            name = _argument_name(op, at)
            if isinstance(source, Node):
                operands[at] = self.vertices[source]
            elif is_tensor(source) or isinstance(source, Constant):
                role = "target" if name == "y" and is_loss(op.name) else name
                role = "dropout mask" if name == "y" and op.name == "dropout" else role
                operands[at] = self.leaf(source, at, note.operands.get(at, _UNSEEN), role)
            elif _is_number(op, name, source):
                operands[at] = Vertex("constant", f"{np.asarray(source).item():.6g}")
            elif setting := _setting(name, source):
                settings.append(setting)
        vertex.edges = list(map(Edge, operands.values(), _roles(op, list(operands))))
        vertex.detail, vertex.function, vertex.node = ", ".join(settings), note.function, node
        if self.request.attrs or self.request.saved:
            self.show_saved(node, vertex)
        retained = node.retained() if node.retained else None
        result = retained if result is None else result
        if self.request.values:
            vertex.value = note.value or (NOT_WATCHED if result is None else measure(result))
        if self.request.grads and node.plan.edges:
            kept = None if retained is None or retained._grad is None else measure(retained._grad)
            vertex.grad = note.grad or kept or (NO_GRAD_YET if note.value or node.retained else NOT_WATCHED)
        self.vertices[node] = vertex


def named_tensors(outputs: Any) -> list[tuple[str, Tensor]]:
    """The tensors in `outputs`, each with its key if that is a mapping."""
    groups = outputs.items() if isinstance(outputs, Mapping) else [("", outputs)]
    return [(str(name), tensor) for name, group in groups for tensor in tensors_in(group)]


def read_graph(outputs: list[tuple[str, Tensor]], request: Request) -> tuple[list[Vertex], list[Vertex]]:
    """The ops that lead to the named `outputs`, in the order in which they ran, and a vertex for each output."""
    reader = _Reader(request)
    roots = {node: tensor for _, tensor in outputs if (node := made_by(tensor))}
    reader.results |= roots
    sources: dict[Node, list[Any]] = {}
    stack: list[Any] = list(roots)
    while stack:
        node = stack.pop()
        if isinstance(node, Node) and node not in sources:
            sources[node] = _sources(node)
            stack += sources[node]
    for node in sorted(sources, key=lambda node: -node.order):
        reader.op(node, sources[node])

    ends = []
    for name, tensor in outputs:
        node = made_by(tensor)
        source = reader.vertices[node] if node else reader.leaf(tensor, 0, _UNSEEN)
        end = Vertex("output", name or source.name or "output", source.shape, source.dtype, edges=[Edge(source)])
        source.name = "" if source.name == end.title else source.name
        end.detail = "" if tensor.requires_grad or node else "has no graph: it doesn't require grad"
        ends.append(end)
    ops = list(reader.vertices.values())
    if not any(isinstance(each.grad, Statistics) for each in [*ops, *reader.leaves.values()]):
        for vertex in ops:
            vertex.grad = vertex.grad and NO_GRAD_YET
    return ops, ends
