"""The backward pass: visits the graph from the newest node to the oldest, adding up gradients."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .core import Array, Node, is_tensor, requires_grad, state, wrap
from .core.modes import set_grad_enabled
from .dtypes import NumpyDtype
from .ops.arguments import Shape, convert
from .ops.indexing import Region, add_at, add_into
from .ops.kernels import row_major_copy
from .ops.reduction import total

if TYPE_CHECKING:
    from ._tensor import Tensor

Target: TypeAlias = "Node | Tensor"  # where a gradient goes: the node that made a tensor, or a leaf
Tensors: TypeAlias = "Tensor | Sequence[Tensor]"
Seeds: TypeAlias = "Tensor | Sequence[Tensor | None] | None"


def _conform(grad: Array, shape: Shape, dtype: NumpyDtype) -> Array:
    """Undoes the broadcasting and promotion of the forward pass."""
    if grad.shape != shape:
        added = grad.ndim - len(shape)
        dims = tuple(at for at in range(grad.ndim) if at < added or shape[at - added] != grad.shape[at])
        grad = total(grad, dims, len(dims) > added)
        grad = grad if grad.shape == shape else grad.reshape(shape)
    return grad if np.dtype(grad.dtype) == dtype else convert(grad, dtype)


def _c_copy(array: Any) -> Any:
    return row_major_copy(array[...])  # the index turns a NumPy scalar into an array


class Observer:
    """Sits among a node's hooks, and sees the gradient that they leave. It gets no copy, so it must only read."""

    def __call__(self, grad: Array) -> None:
        raise NotImplementedError


class BackwardPass:
    """One pass. Gradients are ndarrays, or Tensors under `create_graph`."""

    __slots__ = ("retain_graph", "create_graph", "run", "heap", "pending", "owned", "wanted", "captured", "last_uses")
    takes_every_node = False  # a subclass sets this to have `take` called for plain nodes too

    def __init__(self, retain_graph: bool, create_graph: bool) -> None:
        self.retain_graph, self.create_graph = retain_graph, create_graph
        self.run: Callable[..., Any] = operator.call if create_graph else state.context().run
        self.heap: list[tuple[int, Node]] = []
        self.pending: dict[Target, Array] = {}
        self.owned: set[Target] = set()  # those whose pending gradient is in memory that nothing else can see
        self.wanted: set[Target] | None = None  # with `inputs`: those on a path to one of them
        self.captured: dict[Target, Tensor | None] = {}  # with `inputs`: their gradients
        self.last_uses: list[Any] | None = None  # with hooks: each leaf, and the order of the last node to send to it

    def send(self, target: Any, grad: Array, fresh: bool = False) -> None:
        """Adds to the gradient of `target`. `fresh` says that a rule has just computed `grad`."""
        so_far = self.pending.get(target)
        if isinstance(target, Node):
            like, fresh = target, False  # most nodes get one gradient, which isn't worth keeping track of
            if so_far is None:
                heappush(self.heap, (target.order, target))
        else:
            like = target._array

        if type(grad) is Region:
            self.pending[target] = self._add_region(target, so_far, grad, like)
            return
        if grad.shape != like.shape or (grad.dtype is not like.dtype and grad.dtype != like.dtype):
            grad, fresh = self.run(_conform, grad, like.shape, like.dtype), True
        if so_far is None:
            self.pending[target] = grad
            if fresh and not self.create_graph and grad.base is None:
                self.owned.add(target)
        elif target in self.owned:
            self.pending[target] = self.run(operator.iadd, so_far, grad)
        else:
            self.pending[target] = self.run(operator.add, so_far, grad)
            if not self.create_graph:
                self.owned.add(target)

    def _add_region(self, target: Target, so_far: Array, region: Region, like: Any) -> Array:
        if so_far is None:
            so_far = state.context().run(np.zeros, like.shape, like.dtype)
            so_far = wrap(so_far) if self.create_graph else so_far
        elif not self.create_graph and (target not in self.owned or so_far.ndim == 0):
            so_far = self.run(_c_copy, so_far)
        if self.create_graph:
            return add_at(so_far, region.values, *region.key)
        self.owned.add(target)
        return self.run(add_into, so_far, region.values, *region.key)

    def take(self, node: Node) -> Array:
        """The finished gradient of a node, after its hooks; None if it got none."""
        grad = self.pending.pop(node, None)
        if grad is not None:
            if node.hooks:
                if not all(isinstance(hook, Observer) for hook in node.hooks.values()):
                    self._finish_leaves(self._complete_before(node))
                grad = self._call_hooks(list(node.hooks.values()), grad)
            if node.retained and (tensor := node.retained()) is not None:
                self.store(tensor, self.private_copy(grad))
            if node in self.captured:
                self.captured[node] = self.private_copy(grad)
        return grad

    def _complete_before(self, node: Node) -> dict[Any, Array]:
        """Takes the leaves that will get no more, as a hook may read their `.grad`. Otherwise all wait for the end."""
        if self.last_uses is None:
            ahead = sorted(nodes_below([node, *(each for _, each in self.heap)]), key=lambda each: each.order)
            orders = {leaf: each.order for each in ahead for leaf in each.sources if is_tensor(leaf)}
            self.last_uses = sorted(orders.items(), key=lambda use: -use[1])
        done = []
        while self.last_uses and self.last_uses[-1][1] < node.order:
            done.append(self.last_uses.pop()[0])
        return {leaf: self.pending.pop(leaf) for leaf in done if leaf in self.pending}

    def _finish_leaves(self, leaves: dict[Any, Array]) -> None:
        for leaf, grad in leaves.items():
            if leaf._hooks:
                result = self.private_copy(self._call_hooks(list(leaf._hooks.values()), grad))
            else:
                result = wrap(grad) if leaf in self.owned and grad.flags.c_contiguous else self.private_copy(grad)
            if self.wanted is not None:
                self.captured[leaf] = result
            elif leaf._requires_grad:
                self.store(leaf, result)

    def _call_hooks(self, hooks: list[Callable[[Tensor], Tensor | None]], grad: Array) -> Array:
        if changing := [hook for hook in hooks if not isinstance(hook, Observer)]:
            grad = self._replaced_by(changing, grad)
        for hook in hooks:
            if isinstance(hook, Observer):
                hook(grad)
        return grad

    def _replaced_by(self, hooks: list[Callable[[Tensor], Tensor | None]], grad: Array) -> Array:
        tensor = self.private_copy(grad)
        for hook in hooks:
            replacement = hook(tensor)
            if replacement is not None:
                if not is_tensor(replacement) or (replacement.shape, replacement.dtype) != (tensor.shape, tensor.dtype):
                    raise RuntimeError(f"a hook must return None or a {tensor.dtype} tensor of {tensor.shape}")
                tensor = replacement
        return tensor if self.create_graph else tensor._array

    def private_copy(self, grad: Array) -> Tensor:
        """A gradient that users' code may keep or write to."""
        return grad.clone().contiguous() if self.create_graph else wrap(self.run(_c_copy, grad))

    def store(self, tensor: Tensor, grad: Tensor) -> None:
        """Adds `grad` to `tensor.grad`."""
        if tensor._grad is None:
            tensor._grad = grad
        elif self.create_graph:
            tensor._grad = tensor._grad + grad
        else:
            tensor._grad.add_(grad)

    def propagate(self, roots: list[Target], seeds: list[Tensor], inputs: list[Target] | None) -> None:
        if inputs is not None:
            self.captured, self.wanted = dict.fromkeys(inputs), leading_to(inputs, roots)
        outer_mode, state.grad_enabled = state.grad_enabled, self.create_graph
        try:
            for root, seed in zip(roots, seeds):
                if self.wanted is None or root in self.wanted:
                    self.send(root, seed if self.create_graph else seed._array)
            heap, pending, wanted = self.heap, self.pending, self.wanted
            take_all = wanted or self.takes_every_node
            while heap:  # every user of a node is newer than it, so its gradient is complete when its turn comes
                node = heappop(heap)[1]
                grad = self.take(node) if node.hooks or node.retained or take_all else pending.pop(node, None)
                if grad is not None and not (wanted and wanted.isdisjoint(node.sources)):
                    node.backward(grad, self)
            self._finish_leaves(pending)
        finally:
            state.grad_enabled = outer_mode


class _Choice(threading.local):
    kind: type[BackwardPass] = BackwardPass


next_pass = _Choice()  # anomaly detection puts its subclass here, so that other passes pay nothing for it


def leading_to(inputs: list[Target], roots: list[Target]) -> set[Target]:
    """The inputs, and every node below `roots` from which a gradient can reach one."""
    wanted = set(inputs)
    for node in sorted(nodes_below(roots), key=lambda node: -node.order):
        if not wanted.isdisjoint(node.sources):
            wanted.add(node)
    return wanted


def nodes_below(roots: Sequence[Target]) -> set[Node]:
    """All the nodes of the graph that ends in `roots`."""
    found, stack = set(), list(roots)
    while stack:
        node = stack.pop()
        if isinstance(node, Node) and node not in found:
            found.add(node)
            stack += node.sources
    return found


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if is_tensor(tensors) else list(tensors.values() if isinstance(tensors, dict) else tensors)


def _targets(tensors: list[Tensor], role: str) -> list[Target]:
    if not tensors:
        raise RuntimeError(f"the list of {role} cannot be empty")
    for position, tensor in enumerate(tensors):
        if not requires_grad(tensor):
            raise RuntimeError(f"element {position} of {role} does not require grad and does not have a grad_fn")
    return [tensor._node or tensor for tensor in tensors]


def _one(dtype: NumpyDtype, ndim: int) -> Any:
    return np.array(1, dtype, ndmin=ndim)


def _seed(output: Tensor, seed: Tensor | None) -> Tensor:
    array = output._array
    if seed is None:
        if array.size != 1:
            raise RuntimeError(f"grad can be implicitly created only for scalar outputs, not for {output.shape}")
        return wrap(state.context().run(_one, array.dtype, array.ndim))
    if not is_tensor(seed):
        raise TypeError(f"gradients can be either Tensors or None, but got {type(seed).__name__}")
    if seed._array.shape != array.shape:
        raise RuntimeError(f"Mismatch in shape: the gradient has {seed.shape} and the output has {output.shape}")
    return seed


def _differentiate(
    outputs: Tensors, seeds: Seeds, inputs: list[Tensor] | None, retain_graph: bool | None, create_graph: bool
) -> tuple[BackwardPass, list[Tensor | None]]:
    tensors = _listed(outputs)
    given = [None] * len(tensors) if seeds is None else _listed(seeds)
    if len(given) != len(tensors):
        raise RuntimeError(f"got {len(tensors)} tensors and {len(given)} gradients")
    roots, targets = _targets(tensors, "tensors"), None if inputs is None else _targets(inputs, "inputs")
    engine = next_pass.kind(create_graph if retain_graph is None else retain_graph, create_graph)
    engine.propagate(roots, list(map(_seed, tensors, given)), targets)
    return engine, [engine.captured[target] for target in targets or ()]


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: None = None,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradient of `tensors` to the `.grad` of every leaf, or of the `inputs` alone."""
    if grad_variables is not None:
        raise NotImplementedError("backward() does not support grad_variables; use grad_tensors")
    chosen = None if inputs is None else list(dict.fromkeys(_listed(inputs)))
    engine, grads = _differentiate(tensors, grad_tensors, chosen, retain_graph, create_graph)
    if chosen:
        with set_grad_enabled(create_graph):
            for tensor, found in zip(chosen, grads):
                if found is not None and not (tensor._node and tensor._node.retained):
                    engine.store(tensor, found)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """Returns the gradient of `outputs` for each of `inputs`, and leaves `.grad` alone."""
    if is_grads_batched or not only_inputs:
        raise NotImplementedError("grad() supports neither is_grads_batched=True nor only_inputs=False")
    if materialize_grads and allow_unused is False:
        raise ValueError("Expected allow_unused to be True or not passed when materialize_grads=True")
    chosen = _listed(inputs)
    _, grads = _differentiate(outputs, grad_outputs, chosen, retain_graph, create_graph)
    for position, tensor in enumerate(chosen):
        if grads[position] is None and materialize_grads:
            grads[position] = tensor.new_zeros(tensor.shape, requires_grad=create_graph)
        elif grads[position] is None and not allow_unused:
            raise RuntimeError(
                f"The differentiated Tensor at index {position} appears to not have been used in the graph. "
                "Set allow_unused=True if this is the desired behavior."
            )
    return dict(zip(inputs, grads)) if isinstance(inputs, dict) else tuple(grads)
