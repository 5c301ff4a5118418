"""`vmap`. To the graph outside, a whole call is one node, whose backward is the `vmap` of a backward pass inside."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..autograd.function import Function
from ..core import Array, Node, alias, is_tensor, state, wrap
from ..core.backward import BackwardPass
from ..core.graph import next_order
from ..core.trees import leaves, tree_map, with_leaves
from ..ops.movement.shape import cat
from ..random import default_generator
from . import numpy_rules  # noqa: F401 (it fills the table)
from .batched import Batched, Level
from .runner import running


class _Map:
    """Calls functions on batches. What is older than it, and every leaf, lies outside."""

    def __init__(self, level: Level) -> None:
        self.level, self.order = level, next_order()
        self.batches: dict[Tensor, Tensor] = {}  # for each leaf inside that needs a gradient: the tensor outside

    def __call__(self, function: Callable[..., Sequence[Tensor]], batches: Sequence[Tensor]) -> Sequence[Tensor]:
        """The arguments and the results have the batch dim first."""
        with running(self.level):
            outputs = function(*map(self._sample, batches))
            results = tuple(wrap(self._batch(each._array)) for each in outputs)
        ends = self._ends(outputs) if state.grad_enabled else []
        return _Mapped.apply((self, outputs, ends, results), *map(self._outside, ends)) if ends else results

    def _sample(self, batch: Tensor) -> Tensor:
        sample = alias(Batched(batch._array, self.level, batch._array), batch._version_counter)
        if batch.requires_grad:
            self.batches[sample.requires_grad_()] = batch
        return sample

    def _batch(self, array: Any) -> Any:
        """A copy if it is a view, as of an input, whose version counter the result wouldn't share."""
        is_own = self.level.holds(array) and array.base is None and array.flags.writeable
        return array.batch if is_own else self.level.batch_of(array).copy()

    def _is_inside(self, target: Any) -> bool:
        return isinstance(target, Node) and target.order < self.order

    def _ends(self, outputs: Sequence[Tensor]) -> list[Any]:
        """The leaves and the older nodes at which the graph inside ends."""
        stack: list[Any] = [each._node or each for each in outputs if each.requires_grad]
        seen: dict[Any, None] = {}
        while stack:
            if (target := stack.pop()) not in seen:
                seen[target] = None
                stack += target.sources if self._is_inside(target) else ()
        return [each for each in seen if not self._is_inside(each)]

    def _outside(self, end: Any) -> Tensor:
        if is_tensor(end):
            return self.batches.get(end, end)
        return alias(np.broadcast_to(np.zeros((), end.dtype), end.shape), [0], end)  # only its node matters

    def pull_back(self, outputs: Sequence[Tensor], ends: list[Any], grads: Sequence[Tensor | None]) -> list[Any]:
        used = {at: grad for at, grad in enumerate(grads) if grad is not None and outputs[at].requires_grad}
        reached: list[Any] = []

        def for_one_sample(*seeds: Tensor) -> list[Tensor]:
            engine, roots = _InnerPass(set(ends)), [outputs[at]._node or outputs[at] for at in used]
            engine.walk(roots, [each if engine.create_graph else each._array for each in seeds], None)
            reached.extend(engine.grads.sums)
            return [each if engine.create_graph else wrap(each) for each in engine.grads.sums.values()]

        batches = self(for_one_sample, list(used.values()))
        found = {end: batch if end in self.batches else batch.sum(0) for end, batch in zip(reached, batches)}
        return list(map(found.get, ends))


class _InnerPass(BackwardPass):
    """Leaves the gradients of the `ends` among its sums."""

    def __init__(self, ends: set[Any]) -> None:
        super().__init__(retain_graph=True, create_graph=state.grad_enabled)
        self.ends = ends

    def take(self, node: Node) -> Array:
        return None if node in self.ends else super().take(node)


class _Mapped(Function):
    @staticmethod
    def forward(ctx: Any, call: Any, *sources: Tensor) -> Any:
        ctx.map, ctx.outputs, ctx.ends, results = call
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(each for each, out in zip(results, ctx.outputs) if not out.requires_grad))
        ctx.save_for_backward(*results)  # for their versions: the graph inside may have saved the same memory
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, *ctx.map.pull_back(ctx.outputs, ctx.ends, grads)


def _dims_of(tree: Any, dims: Any, name: str) -> list[int | None]:
    """A dim for each leaf. One dim, or None, stands for all the leaves below it."""
    if dims is None or type(dims) is int:
        return [dims for _ in leaves(tree)]
    if isinstance(dims, dict) and isinstance(tree, dict) and dims.keys() == tree.keys():
        return [dim for key in tree for dim in _dims_of(tree[key], dims[key], name)]
    if isinstance(dims, tuple | list) and isinstance(tree, tuple | list) and len(dims) == len(tree):
        return [dim for pair in zip(tree, dims) for dim in _dims_of(*pair, name)]
    raise ValueError(f"vmap: {name}={dims} doesn't match the structure {tree_map(lambda x: type(x).__name__, tree)}")


def _batch_first(value: Any, dim: int) -> Tensor:
    if not is_tensor(value):
        raise ValueError(f"vmap: got in_dim={dim} for an input of type {type(value).__name__}; use None for it")
    if not -value.ndim <= dim < value.ndim:
        raise ValueError(f"vmap: got in_dim={dim} for a tensor of shape {list(value.shape)}")
    return value.movedim(dim, 0) if dim else value


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Maps `func` over a dim of its arguments, in one call on the whole batch, or one for each chunk."""
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f'randomness must be "error", "different" or "same", got {randomness!r}')
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size should be None or greater than 0, got {chunk_size}")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        given = list(leaves(args))
        dims = enumerate(_dims_of(args, in_dims, "in_dims"))
        batches = {at: _batch_first(given[at], dim) for at, dim in dims if dim is not None}
        if len(sizes := {len(each) for each in batches.values()}) != 1 or 0 in sizes:
            found = [len(each) for each in batches.values()]
            raise ValueError(f"vmap: expected tensors of one size above 0 in the mapped dim, got the sizes {found}")
        (size,), returned, plan = sizes, [None], list[tuple[Any, int | None]]()

        def for_one_sample(*samples: Tensor) -> list[Tensor]:
            own = dict(zip(batches, samples))
            result = returned[0] = func(*with_leaves(args, map(own.get, range(len(given)), given)), **kwargs)
            single = is_tensor(result) and isinstance(out_dims, tuple) and len(out_dims) == 1
            plan[:] = zip(leaves(result), _dims_of(result, out_dims[0] if single else out_dims, "out_dims"))
            for each, dim in plan:
                if dim is not None and not is_tensor(each):
                    raise ValueError(f"vmap: the function must only return Tensors, got {type(each).__name__}")
                if dim is None and is_tensor(each) and level.holds(each._array):
                    raise ValueError("vmap: the function can't return a batched tensor where out_dims is None")
            return [each for each, dim in plan if dim is not None]

        chunks, step = [], chunk_size or size
        start_state = default_generator.snapshot() if randomness == "same" and step < size else None
        for start in range(0, size, step):
            if start_state:
                default_generator.restore(start_state)
            level = Level(min(step, size - start), randomness)
            parts = [each if step >= size else each[start : start + step] for each in batches.values()]
            chunks.append(_Map(level)(for_one_sample, parts))
        results = iter([cat(each) if each[1:] else each[0] for each in zip(*chunks)])
        placed = (x if dim is None else next(results).movedim(0, dim) if dim else next(results) for x, dim in plan)
        return with_leaves(returned[0], placed)

    return mapped
