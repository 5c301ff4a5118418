"""The backward pass: visits the graph from the newest node to the oldest, and applies the chain rule at each."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from heapq import heappop
from typing import TYPE_CHECKING, Any

from .accumulate import Accumulator
from .arrays import own_copy
from .dispatch import Array, Kernel
from .graph import Node, Target, nodes_below
from .modes import state
from .tensor import is_tensor, wrap

if TYPE_CHECKING:
    from .._tensor import Tensor


class Observer:
    """Sits among a node's hooks, and sees the gradient that they leave. It gets no copy, so it must only read."""

    def __call__(self, grad: Array) -> None:
        raise NotImplementedError


class Interceptor(Observer):
    """Sits among a leaf's hooks, with this class as its key, and takes over the adding to `.grad`."""

    def accumulate(self, leaf: Tensor, grad: Tensor, engine: BackwardPass) -> None:
        raise NotImplementedError


class BackwardPass:
    """One pass. Gradients are ndarrays, or Tensors under `create_graph`."""

    def __init__(self, retain_graph: bool, create_graph: bool) -> None:
        self.retain_graph, self.create_graph = retain_graph, create_graph
        self.run: Kernel = operator.call if create_graph else state.runner().run
        self.grads = Accumulator(self.run, create_graph)
        self.wanted: set[Target] | None = None  # if only some inputs are asked for: those on a path to one
        self.captured: dict[Target, Tensor | None] = {}  # and the gradients of those inputs
        self.reached: list[dict[Any, Array]] = []  # the leaves that have been handed a gradient
        self._last_uses: list[tuple[Target, int]] | None = None

    def propagate(self, roots: list[Target], seeds: list[Tensor], inputs: list[Target] | None) -> None:
        """Starts from `seeds`, the gradients of `roots`. Results go to `.grad`, or for `inputs` to `captured`."""
        self.walk(roots, seeds if self.create_graph else [seed._array for seed in seeds], inputs)
        self.finish_leaves(self.grads.sums)  # each node's sum has been taken out, so only the leaves' remain

    def walk(self, roots: list[Target], seeds: list[Array], inputs: list[Target] | None) -> None:
        if inputs is not None:
            self.captured, self.wanted = dict.fromkeys(inputs), leading_to(inputs, roots)
        for root, seed in zip(roots, seeds):
            if self.wanted is None or root in self.wanted:
                self.grads.add(root, seed)
        while self.grads.queue:  # every user of a node is newer than it, so its sum is complete when its turn comes
            node = heappop(self.grads.queue)[1]
            grad = self.take(node)
            if grad is not None and not (self.wanted and self.wanted.isdisjoint(node.sources)):
                node.backward(grad, self)

    def take(self, node: Node) -> Array:
        """The finished gradient of a node, after its hooks; None if it got none."""
        grad = self.grads.sums.pop(node, None)
        if grad is not None:
            if node.hooks:
                if not all(isinstance(hook, Observer) for hook in node.hooks.values()):
                    self.finish_leaves(self._leaves_complete_before(node))  # a hook may read their `.grad`
                grad = self.call_hooks(node.hooks.values(), grad)
            if node.retained and (tensor := node.retained()) is not None:
                self.store(tensor, self.private_copy(grad))
            if node in self.captured:
                self.captured[node] = self.private_copy(grad)
        return grad

    def finish_leaves(self, leaves: dict[Any, Array]) -> None:
        """Hands each leaf its gradient, after its hooks, in memory that nothing else sees."""
        self.reached.append(leaves)
        for leaf, grad in leaves.items():
            if leaf._hooks:
                result = self.private_copy(self.call_hooks(leaf._hooks.values(), grad))
            else:
                result = wrap(grad) if leaf in self.grads.owned and grad.flags.c_contiguous else self.private_copy(grad)
            if self.wanted is not None:
                self.captured[leaf] = result
            elif leaf._requires_grad:
                self.store_with_hooks(leaf, result) if leaf._hooks else self.store(leaf, result)

    def store_with_hooks(self, tensor: Tensor, grad: Tensor) -> None:
        found = tensor._hooks and tensor._hooks.get(Interceptor)
        found.accumulate(tensor, grad, self) if isinstance(found, Interceptor) else self.store(tensor, grad)

    def store(self, tensor: Tensor, grad: Tensor) -> None:
        """Adds `grad` to `tensor.grad`."""
        if tensor._grad is None:
            tensor._grad = grad
        elif self.create_graph:
            tensor._grad = tensor._grad + grad
        else:
            tensor._grad.add_(grad)

    def private_copy(self, grad: Array) -> Tensor:
        """A gradient that users' code may keep or write to."""
        return grad.clone().contiguous() if self.create_graph else wrap(self.run(own_copy, grad))

    # Hooks

    def call_hooks(self, hooks: Iterable[Callable[[Tensor], Tensor | None]], grad: Array) -> Array:
        hooks = list(hooks)  # one may remove itself
        if changing := [hook for hook in hooks if not isinstance(hook, Observer)]:
            tensor = self.private_copy(grad)
            for hook in changing:
                if (new := hook(tensor)) is not None:
                    if not is_tensor(new) or (new.shape, new.dtype) != (tensor.shape, tensor.dtype):
                        raise RuntimeError(f"a hook must return None or a {tensor.dtype} tensor of {tensor.shape}")
                    tensor = new
            grad = tensor if self.create_graph else tensor._array
        for hook in hooks:
            if isinstance(hook, Observer):
                hook(grad)
        return grad

    def _leaves_complete_before(self, node: Node) -> dict[Any, Array]:
        """Takes out the sums of the leaves to which neither `node` nor an older one will add."""
        if self._last_uses is None:  # each leaf, with the order of the last node that sends to it
            ahead = nodes_below([node, *(each for _, each in self.grads.queue)])
            orders = {leaf: each.order for each in ahead for leaf in each.sources if is_tensor(leaf)}
            self._last_uses = sorted(orders.items(), key=lambda use: -use[1])
        done = []
        while self._last_uses and self._last_uses[-1][1] < node.order:
            done.append(self._last_uses.pop()[0])
        return {leaf: self.grads.sums.pop(leaf) for leaf in done if leaf in self.grads.sums}


def leading_to(inputs: list[Target], roots: list[Target]) -> set[Target]:
    """The inputs, and every node below `roots` from which a gradient can reach one."""
    wanted = set(inputs)
    for node in reversed(nodes_below(roots)):
        for at in node.plan.edges:
            if node.inputs[at] in wanted:
                wanted.add(node)
    return wanted
