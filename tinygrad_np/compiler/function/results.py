"""The tensors that a replay returns. They share memory with each other and with the caller's as they do eagerly."""

from __future__ import annotations

import collections
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..._tensor import Tensor
from ..._tensor.lent_grads import own_grad
from ...core import Node, Op, alias, wrap
from ...core.graph import record
from ...core.trees import leaves, tree_map
from ..ir import Buffer, View

Maker = Callable[[list[Tensor], dict[Any, Tensor]], Tensor]  # takes the arguments, and what is made so far in this call


@dataclass(eq=False)
class Result:
    """A tensor that the function returned."""

    view: View
    op: Op | None  # the op that made it, if it had a graph, which backward has freed
    holder: int | Tensor | None = None  # if it lies in an argument, its position; if in a gradient, whose that is
    shift: int | None = None  # by how many bytes from the start of that; None if it is that very tensor
    of_state: Tensor | None = None  # the tensor itself, if it shows the memory of state

    @property
    def is_new(self) -> bool:
        return self.holder is None and self.of_state is None


def _freed_node(op: Op, view: View) -> Node:
    like = wrap(np.broadcast_to(view.dtype.type(0), view.shape))
    node = record(Op(op.name, op.forward, grad_fn=op.grad_fn).plan(), (), like)
    node.saved = None
    return node


def _maker(result: Result, is_shared: bool) -> Maker:
    view, holder, node = result.view, result.holder, _freed_node(result.op, result.view) if result.op else None

    def within_holder(arguments: list[Tensor], made: dict[Any, Tensor]) -> Tensor:
        whole: Any = arguments[holder] if isinstance(holder, int) else own_grad(holder)  # type: ignore[arg-type]
        if result.shift is None:
            return whole  # type: ignore[no-any-return]
        start = as_strided(whole._array, (2,), (result.shift,))[1:]
        return alias(as_strided(start, view.shape, view.strides), whole._version_counter, node)

    def within_copy(arguments: list[Tensor], made: dict[Any, Tensor]) -> Tensor:
        if view.buffer not in made:
            made[view.buffer] = wrap(view.buffer.memory.copy())
        whole = made[view.buffer]
        array = np.ndarray(view.shape, view.dtype, whole._array, view.offset * bool(view.size), view.strides)
        return alias(array, whole._version_counter, node)

    if (of_state := result.of_state) is not None:
        return lambda *_: of_state.detach()
    if holder is not None or is_shared:
        return within_copy if holder is None else within_holder
    array = view.array()
    return lambda *_: alias(array.copy("K"), [0], node)


def results_maker(results: Any) -> Callable[[list[Tensor]], Any]:
    """A function of a call's tensor arguments that gives `results`, with a tensor for each Result."""
    distinct = dict.fromkeys(each for each in leaves(results) if type(each) is Result)
    users = collections.Counter[Buffer](each.view.buffer for each in distinct)
    makers = {each: _maker(each, users[each.view.buffer] > 1) for each in distinct}

    def make(arguments: list[Tensor]) -> Any:
        made: dict[Any, Tensor] = {}
        for result, maker in makers.items():
            made[result] = maker(arguments, made)
        if type(results) is Result:
            return made[results]
        return tree_map(lambda each: made[each] if type(each) is Result else each, results)

    return make
