"""Jacobians, Hessians and their products with vectors, in the style from before `func`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from .._tensor import Tensor
from ..core import Node, is_tensor
from ..core.arrays import chunks_of
from ..core.differentiate import grad
from ..core.graph import nodes_below
from ..core.modes import enable_grad, set_grad_enabled
from ..ops.creation import eye
from ..ops.movement.shape import cat, stack
from .function import linear_backward

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]


Inputs = Tensor | tuple[Tensor, ...]
BATCH_ELEMENTS = 2**20  # of the largest array in one batched pass


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _variables(caller: str, inputs: Any, create_graph: bool) -> list[Tensor]:
    if not all(map(is_tensor, as_tuple(inputs))):
        raise TypeError(f"the inputs of {caller}() must be a Tensor or a tuple of Tensors")
    return [x[...] if create_graph and x.requires_grad else x.detach().requires_grad_() for x in as_tuple(inputs)]


def jacobian_blocks(
    output: Tensor, inputs: Sequence[Tensor], create_graph: bool, strict: bool = False, vectorize: bool = False
) -> list[Tensor]:
    """The derivative of `output` by each input, of shape output.shape + input.shape."""
    if not (output.requires_grad or strict) or output.numel() == 0:
        return [x.new_zeros(output.shape + x.shape) for x in inputs]
    options: Any = {"retain_graph": True, "create_graph": create_graph, "materialize_grads": not strict}
    if vectorize and _is_batchable(output):
        count, flat = output.numel(), output.reshape(-1)
        shapes = [each.shape for each in nodes_below([flat._node or flat])] + [tuple(each.shape) for each in inputs]
        widest = max(map(math.prod, shapes))
        parts = [
            grad(flat[rows], inputs, eye(rows.stop - rows.start, dtype=flat.dtype), is_grads_batched=True, **options)
            for rows in chunks_of(count, widest, BATCH_ELEMENTS)
        ]
        blocks = [cat(block) if block[1:] else block[0] for block in zip(*parts)]
    else:
        blocks = list(map(stack, zip(*[grad(element, inputs, **options) for element in output.reshape(-1)])))
    return [block.reshape(output.shape + x.shape) for x, block in zip(inputs, blocks)]


def _is_batchable(output: Tensor) -> bool:
    """Whether a batched pass pays, and meets no Python of the user's, which might keep or read its gradients."""
    if output.numel() < 8 or output._node is None:
        return False
    nodes = nodes_below([output._node])
    has_hooks = any(is_tensor(each) and each._hooks for node in nodes for each in node.sources)
    return not has_hooks and all(type(node) is Node and not (node.hooks or node.retained) for node in nodes)


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Inputs,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian of `func` at `inputs`: nested by output and then by input, where those are tuples."""
    if strategy == "forward-mode" and vectorize and not strict:
        from ..func import jacfwd

        with set_grad_enabled(create_graph):
            return jacfwd(func, 0 if is_tensor(inputs) else tuple(range(len(inputs))))(*as_tuple(inputs))
    if strategy != "reverse-mode":
        raise NotImplementedError(f"jacobian() does not support strategy={strategy!r} with these arguments")
    xs = _variables("jacobian", inputs, create_graph)
    outputs = func(*xs)
    blocks = [jacobian_blocks(output, xs, create_graph, strict, vectorize) for output in as_tuple(outputs)]
    by_output = [row[0] if is_tensor(inputs) else tuple(row) for row in blocks]
    return by_output[0] if is_tensor(outputs) else tuple(by_output)


def _products(result: Any, xs: Sequence[Tensor], v: Any, create_graph: bool, strict: bool) -> tuple[Tensor, ...]:
    outputs = as_tuple(result)
    if v is not None and [each.shape for each in as_tuple(v)] != [each.shape for each in outputs]:
        shapes = ([list(each.shape) for each in as_tuple(tensors)] for tensors in (outputs, v))
        raise RuntimeError("expected v with the shapes {}, got {}".format(*shapes))
    pairs = zip(outputs, [None] * len(outputs) if v is None else as_tuple(v))
    if not (used := [pair for pair in pairs if pair[0].requires_grad or strict]):
        return tuple(x.new_zeros(x.shape) for x in xs)
    ys, vs = zip(*used)
    return tuple(grad(ys, xs, vs, create_graph=create_graph, materialize_grads=not strict))


def _like(model: Any, tensors: tuple[Tensor, ...], keeps_graph: bool) -> Any:
    """One tensor if `model` is one, and otherwise the tuple."""
    tensors = tensors if keeps_graph else tuple(each.detach() for each in tensors)
    return tensors[0] if is_tensor(model) else tensors


@enable_grad()
def vjp(
    func: Callable[..., Any], inputs: Inputs, v: Inputs | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The result of `func` at `inputs`, and the product of `v` with its Jacobian there."""
    xs = _variables("vjp", inputs, create_graph)
    result = func(*xs)
    products = _products(result, xs, v, create_graph, strict)
    return _like(result, as_tuple(result), create_graph), _like(inputs, products, True)


@enable_grad()
def jvp(
    func: Callable[..., Any], inputs: Inputs, v: Inputs | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The result of `func` at `inputs`, and the product of its Jacobian there with `v`: the vjp of a vjp."""
    xs = _variables("jvp", inputs, create_graph)
    result = func(*xs)
    ones = tuple(each.new_ones(each.shape) for each in as_tuple(result))
    with linear_backward():
        _, products = vjp(lambda *us: _products(result, xs, us, True, strict), ones, v, create_graph, strict)
    return _like(result, as_tuple(result), create_graph), _like(result, products, create_graph)


def _gradient_of(func: Callable[..., Tensor], strict: bool, values: list[Tensor]) -> Callable[..., Any]:
    """It adds each result of `func` to `values`."""

    def gradient(*xs: Tensor) -> tuple[Tensor, ...]:
        values.append(output := func(*xs))
        if not is_tensor(output) or output.numel() != 1:
            raise RuntimeError("a Hessian needs a function that returns a Tensor with a single element")
        return _products(output, xs, None, True, strict)

    return gradient


def vhp(
    func: Callable[..., Any], inputs: Inputs, v: Inputs | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Tensor, Any]:
    """The result of a function that returns one number, and the product of `v` with its Hessian."""
    values: list[Tensor] = []
    _, products = vjp(_gradient_of(func, strict, values), inputs, v, create_graph, strict)
    return values[0] if create_graph else values[0].detach(), products


def hvp(
    func: Callable[..., Any], inputs: Inputs, v: Inputs | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Tensor, Any]:
    """The same as `vhp` wherever the Hessian is symmetric, for one more backward pass."""
    values: list[Tensor] = []
    _, products = jvp(_gradient_of(func, strict, values), inputs, v, create_graph, strict)
    return values[0] if create_graph else values[0].detach(), _like(inputs, products, True)


def hessian(
    func: Callable[..., Tensor],
    inputs: Inputs,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a function that returns one number."""
    gradient = _gradient_of(func, strict, [])
    return jacobian(
        lambda *xs: _like(inputs, gradient(*xs), True), inputs, create_graph, strict, vectorize, outer_jacobian_strategy
    )
