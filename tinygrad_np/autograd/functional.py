"""Whole Jacobians and Hessians, by one backward pass for each element of the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._tensor import Tensor
from ..core import is_tensor
from ..core.differentiate import grad
from ..core.modes import enable_grad
from ..ops.movement.shape import stack

__all__ = ["hessian", "jacobian"]


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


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
    if not all(map(is_tensor, as_tuple(inputs))):
        raise TypeError("the inputs of jacobian() must be a Tensor or a tuple of Tensors")
    xs = [x[...] if create_graph and x.requires_grad else x.detach().requires_grad_() for x in as_tuple(inputs)]
    outputs = func(*xs)
    blocks = [jacobian_blocks(output, xs, create_graph, strict) for output in as_tuple(outputs)]
    by_output = [row[0] if is_tensor(inputs) else tuple(row) for row in blocks]
    return by_output[0] if is_tensor(outputs) else tuple(by_output)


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
