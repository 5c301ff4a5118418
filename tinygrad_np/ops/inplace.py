"""Writing into a tensor. Every write checks that it is allowed, updates the history and counts a new version."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import Array, Op, alias, apply, is_tensor, requires_grad, run, set_history, state, wrap
from ..core.arrays import Shape, repeats_elements
from ..core.dtypes import can_cast
from ..core.views import ViewChain, same_view
from .arguments import Operand, cast, operand, promote, public
from .elementwise import arithmetic, selection
from .movement.indexing import getitem, split_key
from .movement.shape import copy

if TYPE_CHECKING:
    from .._tensor import Tensor


def assign(x: Any, value: Any, *key: Any) -> Any:
    x[key] = value
    return x


# The old history gets a gradient even when all of it is zero: the errors that it would raise must not go missing.
_PUT_RULES: dict[str, Any] = {"x": lambda g, *key: put(g, 0, *key), "value": lambda g, *key: g[key]}
put: Op = Op("index_put", lambda x, value, *key: assign(x[...].copy(), value, *key), **_PUT_RULES)
_put_in_place = Op("index_put", assign, **_PUT_RULES)
_put_slice = _put_in_place.named("copy_slices", "CopySlices")


def _assign_to_view(base: Any, value: Any, view: Any, chain: ViewChain) -> Any:
    view[...] = value
    return base


def _positions(chain: ViewChain, shape: Shape, like: Array) -> Array:
    """Where the view's elements lie in its flattened base."""
    positions = same_view(chain, np.arange(math.prod(shape)).reshape(shape))
    return wrap(positions) if is_tensor(like) else positions


_put_through_view = Op(
    "copy_slices",
    _assign_to_view,
    grad_fn="CopySlices",
    base=lambda g, chain: put(g.reshape(-1), 0, _positions(chain, g.shape, g)).reshape(g.shape),
    value=lambda g, chain: g.reshape(-1)[_positions(chain, g.shape, g)],
)


def is_recorded(target: Tensor, *sources: Any) -> bool:
    """Checks that `target` may be written to, and says whether the write goes into the graph."""
    if not target._array.flags.writeable:
        raise RuntimeError("can't write to a tensor that wraps a read-only array; clone() it first")
    if repeats_elements(target._array):
        raise RuntimeError("more than one element of the written-to tensor refers to one memory location; clone() it")
    if not state.grad_enabled:
        return False
    view = target._view
    base = view.base if view else target
    if not (base._requires_grad or any(is_tensor(source) and requires_grad(source) for source in sources)):
        return False
    if view and (not view.tracked or base._view):
        raise RuntimeError(
            "A view was created in no_grad mode, or its memory was reshaped in place, and is being modified inplace "
            "with grad mode enabled."
        )
    if base._requires_grad and base._node is None:
        what = "a view of a leaf" if view else "a leaf"
        raise RuntimeError(f"{what} Variable that requires grad is being used in an in-place operation.")
    return target._array.dtype.kind == "f"


def fitted(target: Tensor, value: Any) -> Any:
    """A value to store in `target`: a number that its dtype can hold, or a tensor of that dtype."""
    value = operand(value)
    return cast(value, target._array.dtype) if is_tensor(value) else selection.as_element(value, target._array.dtype)


def _write(target: Tensor, value: Any, key: tuple[Any, ...], op: Op = _put_slice) -> Tensor:
    """target[key] = value. If the write is recorded and `target` is a view, the key must be the whole of it."""
    view = target._view
    if not is_recorded(target, value):
        apply(_put_in_place, target.detach() if target._requires_grad else target, _detached(value), *key)
    elif view:
        set_history(view.base, apply(_put_through_view, view.base, value, target, view.chain)._node)
    else:
        set_history(target, apply(op if key[-1] is ... else _put_in_place, target, value, *key)._node)
    target._version_counter[0] += 1
    return target


def _detached(value: Any) -> Any:
    return value.detach() if is_tensor(value) and value._requires_grad else value


def overwrite(input: Tensor, src: Operand, name: str, grad_fn: str | None = None) -> Tensor:
    """`copy_`, under the name of the op that it finishes."""
    value = fitted(input, src)
    if is_tensor(value) and value._array.ndim > input._array.ndim:
        raise RuntimeError(f"can't copy a tensor of shape {list(value.shape)} into one of shape {list(input.shape)}")
    return _write(input, value, (...,), _put_in_place.named(name, grad_fn))


@public
def copy_(input: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """Copies `src`, broadcast and cast to fit, into the tensor."""
    return overwrite(input, src, "copy", "CopyBackwards")


@public
def fill_(input: Tensor, value: Tensor | float) -> Tensor:
    """Sets every element to `value`."""
    if is_tensor(value) and value._array.ndim:
        raise RuntimeError(f"fill_() takes a number or a 0-d tensor, got shape {list(value.shape)}")
    return _fill(input, value, "fill", "FillBackward3" if is_tensor(value) else "FillBackward2")


def _fill(input: Tensor, value: Tensor | float, name: str, grad_fn: str | None = None) -> Tensor:
    distinct = input
    if repeats_elements(input._array):  # repeated elements all get the same value, so writing one of each is enough
        distinct = input[tuple(slice(None if step else 1) for step in input._array.strides)]
    overwrite(distinct, value, name, grad_fn)
    return input


@public
def zero_(input: Tensor) -> Tensor:
    """Sets every element to 0."""
    return _fill(input, 0, "zero")


def setitem(target: Tensor, key: Any, value: Operand) -> None:
    """target[key] = value."""
    basic, advanced = split_key(key, target._array.ndim)
    new = fitted(target, value)
    if is_tensor(new) and new._array.ndim and new._array.shape[0] == 1:  # leading ones are surplus
        new = new.squeeze(tuple(range(next((at for at, n in enumerate(new.shape) if n != 1), new.ndim))))
    if basic and (advanced or target._view):
        target, basic = getitem(target, basic), (...,)
    if advanced and target._view and is_recorded(target, new):
        copy_(target, apply(put, target, new, *advanced))
    else:
        _write(target, new, advanced or basic)


def update(target: Tensor, function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """The in-place form of any op: runs `function` on the old value, and stores the result in `target`."""
    recorded = is_recorded(target, *args, *kwargs.values())
    requires_grad(target)
    # The op may save its input, which is about to be overwritten.
    old = alias(run(copy.forward, target._array), [0], target._node) if recorded else target
    new = function(old, *args, **kwargs)
    if new._array.shape != target._array.shape:
        raise RuntimeError(
            f"output with shape {list(target.shape)} doesn't match the broadcast shape {list(new.shape)}"
        )
    if not can_cast(new._array.dtype, target._array.dtype):
        raise RuntimeError(f"result type {new.dtype} can't be cast to the desired output type {target.dtype}")
    if recorded and target._view:
        return copy_(target, new)
    new = cast(new, target._array.dtype)
    run(assign, target._array, new._array, ...)
    if recorded:
        set_history(target, new._node)
    target._version_counter[0] += 1
    return target


def _arithmetic(target: Tensor, function: Callable[..., Tensor], ufunc: np.ufunc, other: Operand) -> Tensor:
    """`update` without the temporary, where nothing is recorded, watched, cast or broadcast."""
    array = target._array
    if (array.dtype.kind == "f" or ufunc is np.add) and not state.listeners and not is_recorded(target, other):
        x, y = (target, other) if type(other) is int and array.dtype == np.int64 else promote(target, other)
        if x is target and (not is_tensor(y) or y._array.shape in (array.shape, ())):
            state.runner().run(ufunc, array, y._array if is_tensor(y) else y, array)
            target._version_counter[0] += 1
            return target
    return update(target, function, other)


@public
def add_(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """`add`, in place."""
    if alpha != 1:
        other = arithmetic.scaled(input, other, alpha)[1]
    return _arithmetic(input, arithmetic.add, np.add, other)


@public
def sub_(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """`sub`, in place."""
    if alpha != 1:
        other = arithmetic.scaled(input, other, alpha)[1]
    return _arithmetic(input, arithmetic.sub, np.subtract, other)


@public
def mul_(input: Tensor, other: Operand) -> Tensor:
    """`mul`, in place."""
    return _arithmetic(input, arithmetic.mul, np.multiply, other)


@public
def div_(input: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """`div`, in place."""
    if rounding_mode is not None:
        return update(input, arithmetic.div, other, rounding_mode=rounding_mode)
    return _arithmetic(input, arithmetic.div, np.divide, other)


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The in-place method for an op."""

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return update(input, function, *args, **kwargs)

    return _named_after(function, method)


def _named_after(function: Callable[..., Tensor], method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    method.__wrapped__ = function  # type: ignore[attr-defined]
    method.__name__, method.__doc__ = f"{function.__name__}_", f"`{function.__name__}`, in place."
    return method


def reshaping(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The in-place method for a view op. It changes the tensor's shape, and not its memory."""

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if requires_grad(input) and input._node is None and state.grad_enabled:
            raise RuntimeError("a leaf Variable that requires grad is being used in an in-place operation.")
        if requires_grad(input):  # its earlier views and nodes would still count on the old shape
            raise NotImplementedError(f"{method.__name__}() on a tensor that requires grad; use {function.__name__}()")
        # The memory's owner, in its old shape, becomes the base that this tensor is a view of.
        old = alias(input._array, input._version_counter)
        old._view = input._view
        new = function(old, *args, **kwargs)
        if new._view and not input._view:  # earlier views couldn't follow a recorded write, so those are refused
            new._view.tracked = False
        input._array, input._view = new._array, new._view
        return input

    return _named_after(function, method)


def clear_grads(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    """What `zero_grad` does, for a module and for an optimizer."""
    for tensor in tensors:
        if set_to_none:
            tensor._grad = None
        elif tensor._grad is not None:
            set_history(tensor._grad, None)
            zero_(tensor._grad)
