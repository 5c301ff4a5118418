"""Whole Jacobians and Hessians, by one backward pass for each element of the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._tensor import Tensor
from ..core import is_tensor
from ..core.differentiate import grad
from ..core.modes import enable_grad
from ..ops.movement.shape import stack

__all__ = ["hessian", "jacobian", "vjp"]


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _variables(caller: str, inputs: Any, create_graph: bool) -> list[Tensor]:
    if not all(map(is_tensor, as_tuple(inputs))):
        raise TypeError(f"the inputs of {caller}() must be a Tensor or a tuple of Tensors")
    return [x[...] if create_graph and x.requires_grad else x.detach().requires_grad_() for x in as_tuple(inputs)]


def jacobian_blocks(output: Tensor, inputs: Sequence[Tensor], create_graph: bool, strict: bool = False) -> list[Tensor]:
    """The derivative of `output` by each input, of shape output.shape + input.shape."""
    if not (output.requires_grad or strict) or output.numel() == 0:
        return [x.new_zeros(output.shape + x.shape) for x in inputs]
    rows = [
        grad(element, inputs, retain_graph=True, create_graph=create_graph, materialize_grads=not strict)
        for element in output.reshape(-1)
    ]
    return [stack(block).reshape(output.shape + x.shape) for x, block in zip(inputs, zip(*rows))]


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Tensor | tuple[Tensor, ...],
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian of `func` at `inputs`: nested by output and then by input, where those are tuples."""
    if strategy != "reverse-mode":
        raise NotImplementedError(f"jacobian() does not support strategy={strategy!r}")
    xs = _variables("jacobian", inputs, create_graph)
    outputs = func(*xs)
    blocks = [jacobian_blocks(output, xs, create_graph, strict) for output in as_tuple(outputs)]
    by_output = [row[0] if is_tensor(inputs) else tuple(row) for row in blocks]
    return by_output[0] if is_tensor(outputs) else tuple(by_output)


@enable_grad()
def vjp(
    func: Callable[..., Any],
    inputs: Tensor | tuple[Tensor, ...],
    v: Tensor | tuple[Tensor, ...] | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The result of `func` at `inputs`, and the product of `v` with its Jacobian there."""
    xs = _variables("vjp", inputs, create_graph)
    result = func(*xs)
    outputs = as_tuple(result)
    pairs = zip(outputs, [None] * len(outputs) if v is None else as_tuple(v), strict=True)
    if used := [pair for pair in pairs if pair[0].requires_grad or strict]:
        ys, vs = zip(*used)
        products = grad(ys, xs, vs, create_graph=create_graph, materialize_grads=not strict)
    else:
        products = tuple(x.new_zeros(x.shape) for x in xs)
    outputs = outputs if create_graph else tuple(each.detach() for each in outputs)
    return outputs[0] if is_tensor(result) else outputs, products[0] if is_tensor(inputs) else products


def hessian(
    func: Callable[..., Tensor],
    inputs: Tensor | tuple[Tensor, ...],
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a function that returns one number."""

    def scalar(*xs: Tensor) -> Tensor:
        output = func(*xs)
        if not is_tensor(output) or output.numel() != 1:
            raise RuntimeError("the function given to hessian() must return a Tensor with a single element")
        return output.reshape(())

    def gradient(*xs: Tensor) -> Any:
        return jacobian(scalar, xs[0] if is_tensor(inputs) else xs, create_graph=True, strict=strict)

    return jacobian(gradient, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)
