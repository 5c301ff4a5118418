"""The Tensor class: its properties and conversions, and one line for each op."""

from __future__ import annotations

import builtins
import copy
import math
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, SupportsIndex, Unpack, overload

import numpy as np

from . import devices, dtypes, engine, numpy_interop, printing
from .core import Node, Op, TensorBase, alias, apply, is_tensor, requires_grad, run, state, wrap
from .core.hooks import RemovableHandle
from .ops import (
    arithmetic,
    comparison,
    creation,
    cumulative,
    indexing,
    inplace,
    normalizers,
    pointwise,
    products,
    reduction,
    sampling,
    selection,
)  # fmt: skip
from .ops import shape as shaping
from .ops.arguments import Operand, as_dtype, axis, public
from .ops.creation import Options, like
from .ops.inplace import in_place


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> Size: ...
    def __getitem__(self, key: Any) -> Any:
        found = tuple.__getitem__(self, key)
        return Size(found) if type(key) is slice else found

    def __add__(self, other: tuple[Any, ...]) -> Size:
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


Binary = Callable[["Tensor", Operand], "Tensor"]
_OPERANDS = (TensorBase, int, float, np.ndarray, np.number, np.bool_)


def _operator(function: Callable[[Any, Any], Tensor], op: Op | None = None) -> Binary:
    """An operator that leaves unknown types to their own methods. With `op`, it skips promotion that does nothing."""

    def method(self: Tensor, other: Any) -> Any:
        if op is not None:
            dtype = self._array.dtype
            if (
                dtype.char in "fd"
                if type(other) is float
                else isinstance(other, TensorBase) and other._array.dtype is dtype
            ):
                return apply(op, self, other)
        return function(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    return method


def _reflected(function: Callable[[Any, Any], Tensor]) -> Binary:
    return _operator(lambda self, other: function(other, self))


def _operators(function: Callable[[Any, Any], Tensor]) -> tuple[Binary, Binary, Binary]:
    """x op y, y op x, and x op= y."""
    return _operator(function), _reflected(function), in_place(function)


def _converter(dtype: dtypes.dtype) -> Callable[[Tensor], Tensor]:
    def convert(self: Tensor) -> Tensor:
        return as_dtype(self, dtype)

    convert.__doc__ = f"The tensor as {dtype.name}."
    return public(convert)


def _restore(cls: type[Tensor], array: Any, counter: list[int], needs_grad: bool) -> Tensor:
    """Unpickles a tensor. Tensors that showed the very same array get one array and one counter again."""
    tensor = wrap(np.require(array, requirements="W").view(array.dtype.name), cls).requires_grad_(needs_grad)
    tensor._counter = counter
    return tensor


class Tensor(TensorBase):
    """An n-dimensional array that records what is done with it, so that `backward` can find gradients."""

    def __new__(cls, *args: Any, device: devices.Device = None) -> Self:
        """PyTorch's old constructor: `Tensor(2, 3)` takes sizes, and `Tensor([2, 3])` takes data."""
        if len(args) == 1 and is_tensor(args[0]):
            return args[0][...]  # type: ignore[return-value]
        if all(isinstance(each, int | np.integer | Size) for each in args):
            made = creation.zeros(*args or (0,), device=device)
        else:
            made = creation.tensor(*args, dtype=dtypes.get_default_dtype(), device=device)
        return wrap(made._array, cls)  # type: ignore[return-value]

    # Shape and type

    @property
    def shape(self) -> Size:
        return Size(self._array.shape)

    @property
    def ndim(self) -> builtins.int:
        return self._array.ndim

    @property
    def dtype(self) -> dtypes.dtype:
        return dtypes.from_numpy_dtype(self._array.dtype)

    @property
    def T(self) -> Tensor:
        return self.permute(*reversed(range(self.ndim)))

    @property
    def mT(self) -> Tensor:
        if self.ndim == 1:
            raise RuntimeError("tensor.mT is only supported on matrices or batches of matrices, got a 1-D tensor")
        return self.transpose(-2, -1) if self.ndim else self

    device = devices.CPU

    @overload
    def size(self) -> Size: ...
    @overload
    def size(self, dim: builtins.int) -> builtins.int: ...
    def size(self, dim: builtins.int | None = None) -> Size | builtins.int:
        """The shape, or the size of one dim."""
        return self.shape if dim is None else self._array.shape[axis(dim, self._array.ndim)]

    def dim(self) -> builtins.int:
        """The number of dims."""
        return self._array.ndim

    def numel(self) -> builtins.int:
        """The number of elements."""
        return self._array.size

    def is_floating_point(self) -> builtins.bool:
        return self._array.dtype.kind == "f"

    @public
    def is_contiguous(self) -> builtins.bool:
        """Whether the elements lie row by row in memory."""
        return self._array.flags.c_contiguous

    def __len__(self) -> builtins.int:
        if not self._array.ndim:
            raise TypeError("len() of a 0-d tensor")
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, element: Operand) -> builtins.bool:
        return builtins.bool(self.eq(element).any())

    # Autograd

    @property
    def requires_grad(self) -> builtins.bool:
        return requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, needed: builtins.bool) -> None:
        self.requires_grad_(needed)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        """Sets whether this leaf collects a gradient."""
        if requires_grad and self._array.dtype.kind != "f":
            raise RuntimeError(f"only Tensors of floating point dtype can require gradients, not {self.dtype}")
        if self.is_leaf:
            self._requires_grad = builtins.bool(requires_grad)
            self._view = None if requires_grad else self._view  # a leaf's history starts with itself
        elif not requires_grad:
            raise RuntimeError("you can only change requires_grad flags of leaf variables; use detach() instead")
        return self

    @property
    def grad_fn(self) -> Node | None:
        return self._node.typed() if requires_grad(self) and self._node else None

    @property
    def is_leaf(self) -> builtins.bool:
        return not requires_grad(self) or self._node is None

    @property
    def grad(self) -> Tensor | None:
        if self._grad is None and self._node is not None and self._node.retained is None:
            warnings.warn(
                "backward() fills the .grad of a tensor that is not a leaf only after retain_grad()", stacklevel=2
            )
        return self._grad

    @grad.setter
    def grad(self, new: Tensor | None) -> None:
        if new is not None and not is_tensor(new):
            raise TypeError(f"assigned grad expected to be a Tensor or None but got {type(new).__name__}")
        if new is not None and (new.shape, new.dtype) != (self.shape, self.dtype):
            raise RuntimeError(
                f"can't assign a {new.dtype} grad of {new.shape} to a {self.dtype} tensor of {self.shape}"
            )
        self._grad = new

    @grad.deleter
    def grad(self) -> None:
        self._grad = None

    @property
    def data(self) -> Tensor:
        """The same memory, outside the graph and its version checks."""
        return wrap(self._array)

    @data.setter
    def data(self, new: Tensor) -> None:
        if not is_tensor(new):
            raise TypeError(f"Variable data has to be a tensor, but got {type(new).__name__}")
        if self._requires_grad and not new.is_floating_point():
            raise RuntimeError(f"data set to a tensor that requires gradients must be floating point, not {new.dtype}")
        if new._array is not self._array:
            self._array, self._view = new._array, None

    def detach(self) -> Tensor:
        """The same memory, outside the graph."""
        return alias(self._array, self._counter)

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Adds the gradient of this tensor to the `.grad` of each leaf that it was computed from."""
        engine.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def retain_grad(self) -> None:
        """Asks `backward` to fill `.grad` although this is not a leaf."""
        if not self.requires_grad:
            raise RuntimeError("can't retain_grad on Tensor that has requires_grad=False")
        if self._node is not None:
            self._node.retained = weakref.ref(self)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Calls `hook` with this tensor's gradient in each backward pass. It may return a replacement."""
        if not self.requires_grad:
            raise RuntimeError("cannot register a hook on a tensor that doesn't require gradient")
        if self._node is None:
            hooks = self._hooks = {} if self._hooks is None else self._hooks
        else:
            hooks = self._node.hooks = {} if self._node.hooks is None else self._node.hooks
        return RemovableHandle(hooks, hook)

    # Conversions

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self._array.size != 1:
            raise RuntimeError(f"a Tensor with {self._array.size} elements cannot be converted to Scalar")
        return run(np.ndarray.item, self._array)

    def tolist(self) -> Any:
        """The elements, as nested lists."""
        return run(np.ndarray.tolist, self._array)

    def numpy(self, *, force: builtins.bool = False) -> np.ndarray[Any, np.dtype[Any]]:
        """An array on the same memory."""
        if self.requires_grad and state.grad_enabled and not force:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.")
        return run(np.ndarray.view, self._array)  # type: ignore[no-any-return]

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> np.ndarray[Any, np.dtype[Any]]:
        return np.array(self.numpy(), dtype, copy=copy)

    __array_ufunc__ = numpy_interop.call_ufunc
    __array_function__ = numpy_interop.call_function

    def _number(self) -> Any:
        if self._array.size != 1:
            raise ValueError("only one element tensors can be converted to Python scalars")
        return self.item()

    def __bool__(self) -> builtins.bool:
        if self._array.size != 1:
            raise RuntimeError(f"Boolean value of Tensor with {self._array.size} values is ambiguous")
        return builtins.bool(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self._number())

    def __int__(self) -> builtins.int:
        return builtins.int(self._number())

    def __index__(self) -> builtins.int:
        if self._array.size != 1 or self.is_floating_point():
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return builtins.int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self._array.ndim == 0 else object.__format__(self, spec)

    def __repr__(self) -> str:
        return printing.tensor_repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            _restore,
            (type(self), run(np.asarray, self._array), self._counter, self.requires_grad),
            self.__dict__ or None,
        )

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Tensor:
        if not self.is_leaf:
            raise RuntimeError("Only Tensors created explicitly by the user (graph leaves) support deepcopy")
        twin = memo[id(self)] = _restore(type(self), *copy.deepcopy(self.__reduce__()[1][1:], memo))
        twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        twin._grad = copy.deepcopy(self._grad, memo) if type(self) is Tensor else None
        return twin

    @public
    def to(self, *args: Any, **kwargs: Any) -> Tensor:
        """to(dtype), to(device, dtype) or to(other): the tensor in that dtype. `copy=True` always makes a new one."""
        dtype, must_copy = conversion_target(*args, **kwargs)
        converted = as_dtype(self, dtype)
        return converted.clone() if must_copy and converted is self else converted

    @public
    def cpu(self) -> Tensor:
        """The tensor itself."""
        return self

    def type_as(self, other: Tensor) -> Tensor:
        return as_dtype(self, other.dtype)

    def view_as(self, other: Tensor) -> Tensor:
        return self.view(other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        return self.expand(other.shape)

    def new_zeros(self, *sizes: Any, size: Sequence[builtins.int] | None = None, **options: Unpack[Options]) -> Tensor:
        return creation.zeros(*sizes, size=size, **like(self, options))

    def new_ones(self, *sizes: Any, size: Sequence[builtins.int] | None = None, **options: Unpack[Options]) -> Tensor:
        return creation.ones(*sizes, size=size, **like(self, options))

    def new_full(self, size: Sequence[builtins.int], fill_value: builtins.float, **options: Unpack[Options]) -> Tensor:
        return creation.full(size, fill_value, **like(self, options))

    def new_tensor(self, data: Any, **options: Unpack[Options]) -> Tensor:
        return creation.tensor(data, **like(self, options))

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """This tensor where `condition` holds, and `other` elsewhere."""
        return selection.where(condition, self, other)  # type: ignore[no-any-return]

    def split(self, split_size: builtins.int | Sequence[builtins.int], dim: builtins.int = 0) -> tuple[Tensor, ...]:
        return indexing.split(self, split_size, dim)

    half, float, double = _converter(dtypes.float16), _converter(dtypes.float32), _converter(dtypes.float64)
    int, long, bool = _converter(dtypes.int32), _converter(dtypes.int64), _converter(dtypes.bool_)

    # Operators

    def __pos__(self) -> Tensor:
        return self

    __hash__ = object.__hash__
    __getitem__, __setitem__ = indexing.getitem, inplace.setitem
    __neg__, __abs__, __invert__ = pointwise.neg, pointwise.abs, pointwise.bitwise_not
    __eq__, __ne__ = _operator(comparison.eq), _operator(comparison.ne)  # type: ignore[assignment]
    __lt__, __le__ = _operator(comparison.lt), _operator(comparison.le)
    __gt__, __ge__ = _operator(comparison.gt), _operator(comparison.ge)
    __add__ = __radd__ = _operator(arithmetic.add, arithmetic.plus)
    __mul__ = __rmul__ = _operator(arithmetic.mul, arithmetic.times)
    __sub__, __rsub__ = _operator(arithmetic.sub, arithmetic.minus), _reflected(arithmetic.sub)
    __truediv__, __rtruediv__ = _operator(arithmetic.div), _reflected(arithmetic.div)
    __matmul__, __rmatmul__ = _operator(products.matmul), _reflected(products.matmul)
    __iadd__, __isub__, __imul__, __itruediv__ = inplace.add_, inplace.sub_, inplace.mul_, inplace.div_
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(arithmetic.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(arithmetic.remainder)
    __pow__, __rpow__, __ipow__ = _operators(arithmetic.pow)
    __and__, __rand__, __iand__ = _operators(comparison.bitwise_and)
    __or__, __ror__, __ior__ = _operators(comparison.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(comparison.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(comparison.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(comparison.right_shift)

    # Ops

    abs, neg, sign, square, reciprocal = (
        pointwise.abs,
        pointwise.neg,
        pointwise.sign,
        pointwise.square,
        pointwise.reciprocal,
    )
    exp, expm1, sqrt, rsqrt = pointwise.exp, pointwise.expm1, pointwise.sqrt, pointwise.rsqrt
    log, log1p, log2, log10 = pointwise.log, pointwise.log1p, pointwise.log2, pointwise.log10
    sin, cos, tan, tanh = pointwise.sin, pointwise.cos, pointwise.tan, pointwise.tanh
    sigmoid, relu, erf = pointwise.sigmoid, pointwise.relu, pointwise.erf
    floor, ceil, round = pointwise.floor, pointwise.ceil, pointwise.round
    isnan, isinf, isfinite, logical_not = pointwise.isnan, pointwise.isinf, pointwise.isfinite, pointwise.logical_not
    add, sub, mul, div, pow = arithmetic.add, arithmetic.sub, arithmetic.mul, arithmetic.div, arithmetic.pow
    floor_divide, remainder, lerp = arithmetic.floor_divide, arithmetic.remainder, arithmetic.lerp
    eq, ne, lt, le, gt, ge = comparison.eq, comparison.ne, comparison.lt, comparison.le, comparison.gt, comparison.ge
    logical_and, logical_or = comparison.logical_and, comparison.logical_or
    equal, isclose, allclose = comparison.equal, comparison.isclose, comparison.allclose
    maximum, minimum, masked_fill = selection.maximum, selection.minimum, selection.masked_fill
    clamp, clip = selection.clamp, selection.clip
    sum, mean, var, std = reduction.sum, reduction.mean, reduction.var, reduction.std
    max, min, amax, amin = reduction.max, reduction.min, reduction.amax, reduction.amin
    argmax, argmin, all, any = reduction.argmax, reduction.argmin, reduction.all, reduction.any
    cumsum, cumprod, prod = cumulative.cumsum, cumulative.cumprod, cumulative.prod
    norm, logsumexp = normalizers.norm, normalizers.logsumexp
    softmax, log_softmax = normalizers.softmax, normalizers.log_softmax
    reshape, view, flatten = shaping.reshape, shaping.view, shaping.flatten
    squeeze, unsqueeze, expand, repeat = shaping.squeeze, shaping.unsqueeze, shaping.expand, shaping.repeat
    transpose, t, permute, flip = shaping.transpose, shaping.t, shaping.permute, shaping.flip
    clone, contiguous = shaping.clone, shaping.contiguous
    chunk, unbind, narrow = indexing.chunk, indexing.unbind, indexing.narrow
    gather, index_select = indexing.gather, indexing.index_select
    matmul, mm, bmm, dot, outer = products.matmul, products.mm, products.bmm, products.dot, products.outer

    add_, sub_, mul_, div_ = inplace.add_, inplace.sub_, inplace.mul_, inplace.div_
    copy_, fill_, zero_ = inplace.copy_, inplace.fill_, inplace.zero_
    clamp_, masked_fill_ = in_place(selection.clamp), in_place(selection.masked_fill)
    uniform_, normal_ = sampling.uniform_, sampling.normal_


def conversion_target(
    *args: Any, device: devices.Device = None, dtype: Any = None, non_blocking: bool = False, copy: bool = False
) -> tuple[dtypes.dtype | None, bool]:
    """The dtype that the arguments of `to()` ask for, and whether they insist on a copy."""
    flags = [each for each in args if isinstance(each, bool)]
    for each in args:
        if isinstance(each, Tensor | dtypes.dtype | type):
            dtype = each.dtype if isinstance(each, Tensor) else each
        elif not isinstance(each, bool):
            device = each
    devices.require_cpu(device)
    return dtype, copy or flags[1:] == [True]
