"""Turning ops back into what the user wrote: one vertex for each call of a layer or a function."""

from __future__ import annotations

import itertools
import os
from dataclasses import replace
from typing import Any

from .calls import Call, FunctionCall, is_layer
from .graph import DATA, Edge, Vertex, is_loss, users_of
from .statistics import Statistics, pooled

_SHAPE_ONLY = frozenset(
    "view reshape flatten unflatten squeeze unsqueeze transpose t permute movedim expand contiguous alias view_as "
    "reshape_as expand_as swapaxes T mT".split()
)
_MOST_BESIDE = 2  # a layer with more parameters lists them


def _unit(vertex: Vertex, depth: int | None, every_op: bool) -> Call | FunctionCall | None:
    """The call whose ops are drawn as one."""
    for level, call in enumerate(vertex.call.path if vertex.call else ()):
        if level == depth or (is_layer(call.module) and not every_op):
            return call
    return None if every_op else vertex.function


def _pooled(parts: list[Statistics | str | None]) -> Statistics | str | None:
    measured = [each for each in parts if isinstance(each, Statistics)]
    return pooled(measured) if measured else parts[0]


def _outside(members: list[Vertex]) -> list[Vertex]:
    """What the members read, apart from each other."""
    inside = set(members)
    return [*dict.fromkeys(edge.source for member in members for edge in member.edges if edge.source not in inside)]


def _function_vertex(function: FunctionCall, members: list[Vertex]) -> Vertex:
    """It takes in the numbers and the tensors that the function made for itself."""
    roles: dict[Vertex, str] = {}
    for member in reversed(members):  # an operand keeps its role through the ops that prepare it
        roles |= {each.source: each.role if member.edges[1:] else roles.get(member, "") for each in member.edges}
    for source in _outside(members):
        is_target = is_loss(function.name) and source.shape == members[0].shape
        if source.title == "constant" and (roles[source] in DATA or is_target):
            source.kind, source.title = "input", roles[source] if roles[source] in DATA else "target"
    sources = [each for each in _outside(members) if each.kind != "constant" or each.tensor is not None]
    edges = [Edge(each, roles[each] if sources[1:] else "") for each in sources]
    return replace(members[-1], title=function.name, detail="", edges=edges, ops=len(members))


def _module_vertex(call: Call, members: list[Vertex], takes_parameters: bool) -> Vertex:
    own: dict[Any, int] = {each: at for at, each in enumerate(call.module.parameters())}
    sources = [each for each in _outside(members) if each.kind != "constant"]
    result = next((each for each in reversed(members) if each.shape in call.shapes[:1]), None)
    if result is None:  # its first output leads nowhere
        result = replace(members[-1], shape=call.shapes[0], value=None, grad=None) if call.shapes else members[-1]
    module = replace(result, kind="module", title=type(call.module).__name__, name=call.name, call=call.parent)
    module.ops, module.detail = len(members), ""
    weights = sorted((each for each in sources if each.tensor in own), key=lambda each: own[each.tensor])
    if takes_parameters and own:
        grads = [each.grad for each in weights if isinstance(each.grad, Statistics)]
        module.detail = f"{sum(each.numel() for each in own):,} params"
        module.weights_grad = pooled(grads) if grads else None
    data = [each for each in sources if each.tensor not in own]
    module.edges = list(map(Edge, data if takes_parameters else data + weights))
    return module


def merge_calls(ops: list[Vertex], ends: list[Vertex], depth: int | None, every_op: bool) -> list[Vertex]:
    """Modules at `depth` become one vertex too, which takes in their parameters."""
    kept: list[Vertex] = []
    merged: dict[Vertex, Vertex] = {}
    for unit, group in itertools.groupby(ops, lambda vertex: _unit(vertex, depth, every_op)):
        members = list(group)
        if isinstance(unit, Call):
            kept.append(_module_vertex(unit, members, takes_parameters=len(unit.path) - 1 == depth))
        elif unit and members[1:]:
            kept.append(_function_vertex(unit, members))
        else:
            kept += members
            continue
        merged |= dict.fromkeys(members, kept[-1])
    for edge in (edge for vertex in kept + ends for edge in vertex.edges if edge.source in merged):
        shape, edge.source = edge.source.shape, merged[edge.source]
        edge.via = () if shape == edge.source.shape else (str(list(shape or ())),)  # another result than the first
    return kept


def shrink_reshapes(ops: list[Vertex], ends: list[Vertex]) -> list[Vertex]:
    """Each run of ops that only change a shape becomes the label of an arrow."""
    skipped = {op for op in ops if op.kind == "op" and op.title in _SHAPE_ONLY and len(op.edges) == 1 and not op.name}
    for edge in (edge for vertex in ops + ends for edge in vertex.edges if edge.source in skipped):
        (before,), op = edge.source.edges, edge.source  # it is older, so its own edge is already done
        names = [*before.via[:-1], op.function.name if op.function and op.function.name in _SHAPE_ONLY else op.title]
        names = names if len(names) < 4 else [names[0], "…", names[-1]]
        edge.source, edge.via = before.source, (*names, str(list(op.shape or ())))
    return [op for op in ops if op not in skipped]


def shorten_names(ops: list[Vertex]) -> None:
    """Names a tensor from the module that alone uses it, and a module from the box that it lies in."""

    def place(op: Vertex) -> list[str]:
        return (op.name if op.kind == "module" else op.call.name if op.call else "").split(".")

    for leaf, users in users_of(ops).items():
        if leaf.kind in ("parameter", "constant") and leaf.tensor is not None:
            parts = leaf.title.split(".")
            leaf.title = ".".join(parts[len(os.path.commonprefix([parts[:-1], *map(place, users)])) :])
    for op in ops:
        if op.kind == "module" and op.call:
            op.name = op.name.removeprefix(f"{op.call.name}.")


def list_parameters(ops: list[Vertex]) -> None:
    """The many parameters of a layer such as attention become one vertex, with a line for each."""
    users, lists = users_of(ops), dict[tuple[Vertex, ...], Vertex]()
    for op in ops:
        weights = tuple(each.source for each in op.edges if each.source.kind == "parameter")
        if op.kind == "module" and len(weights) > _MOST_BESIDE and len({len(users[each]) for each in weights}) == 1:
            value, grad = (_pooled([getattr(each, part) for each in weights]) for part in ("value", "grad"))
            listed = lists.setdefault(weights, Vertex("parameter", "", value=value, grad=grad, parts=weights))
            op.edges = [*(each for each in op.edges if each.source not in weights), Edge(listed)]
