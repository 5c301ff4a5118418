"""The Tensor class: its properties and conversions. `methods.py` binds the ops to it."""

from __future__ import annotations

import builtins
import copy
import dis
import math
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, SupportsIndex, overload

import numpy as np

from ..compat import legacy
from ..compat.grad_fn import GradFn, grad_fn
from ..core import (
    Node,
    TensorBase,
    alias,
    apply,
    devices,
    differentiate,
    dtypes,
    is_tensor,
    requires_grad,
    run,
    state,
    wrap,
)
from ..core.hooks import RemovableHandle
from ..core.modes import set_grad_enabled
from ..core.overrides import is_ours, refuses_overrides
from ..core.views import same_view
from ..ops.arguments import Operand, as_dtype, axis, cast, public
from ..ops.movement import indexing
from ..ops.movement.shape import permute_axes
from . import numpy_interop, printing
from .lent_grads import own_grad
from .methods import Methods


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


def _converter(dtype: dtypes.dtype) -> Callable[[Tensor], Tensor]:
    def convert(self: Tensor) -> Tensor:
        return cast(self, dtype.dtype)

    convert.__doc__ = f"The tensor as {dtype.name}."
    return public(convert)


def _restore(cls: type[Tensor], array: Any, counter: list[int], needs_grad: bool) -> Tensor:
    """Rebuilds a tensor from a pickle or a copy."""
    return _on_memory(cls, np.require(array, requirements="W").view(array.dtype.name), counter, needs_grad)


def _on_memory(cls: type[Tensor], array: Any, counter: list[int], needs_grad: bool) -> Tensor:
    tensor = wrap(array, cls).requires_grad_(needs_grad)
    tensor._version_counter = counter
    return tensor


@refuses_overrides(
    "__torch_function__", "__torch_dispatch__", "__array_wrap__", *TensorBase.__slots__,
    "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__",  # `save` would not call these
)  # fmt: skip
class Tensor(TensorBase, Methods, legacy.Methods):
    """An n-dimensional array that records what is done with it, so that `backward` can find gradients."""

    def __new__(cls, *args: Any, device: devices.Device = None) -> Self:
        """PyTorch's old constructor: `Tensor(2, 3)` takes sizes, and `Tensor([2, 3])` takes data."""
        if len(args) == 1 and is_tensor(args[0]):
            return args[0].as_subclass(cls)  # type: ignore[return-value]
        return wrap(legacy.construct(dtypes.get_default_dtype(), args, device)._array, cls)  # type: ignore[return-value]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Refuses methods that would overwrite what a tensor holds, with attributes that PyTorch leaves free."""
        super().__init_subclass__(**kwargs)
        for member in () if is_ours(cls) else vars(cls).values():
            code = getattr(getattr(member, "__func__", member), "__code__", None)
            for step in dis.get_instructions(code) if code else ():
                if step.opname == "STORE_ATTR" and step.argval in TensorBase.__slots__ and step.argval != "_grad":
                    raise NotImplementedError(f"{cls.__name__} sets {step.argval}, which Tensor uses; rename it")

    def as_subclass(self, cls: builtins.type[Tensor]) -> Tensor:
        """A view that is an instance of `cls`. Ops on it give plain tensors."""
        view = indexing.getitem(self, ...)
        view.__class__ = cls
        return view

    @staticmethod
    def _make_subclass(cls: builtins.type[Tensor], data: Tensor, require_grad: builtins.bool = False) -> Tensor:
        """A leaf of class `cls` on the memory of `data`."""
        return _on_memory(cls, data._array, data._version_counter, require_grad)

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
        return apply(permute_axes, self, tuple(range(self._array.ndim))[::-1])

    @property
    def mT(self) -> Tensor:
        if self.ndim == 1:
            raise RuntimeError("tensor.mT is only supported on matrices or batches of matrices, got a 1-D tensor")
        return self.transpose(-2, -1) if self.ndim else self

    @property
    def nbytes(self) -> builtins.int:
        return self._array.nbytes

    device, layout = devices.CPU, dtypes.strided
    is_mps = is_xpu = False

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

    def element_size(self) -> builtins.int:
        """The bytes that each element takes."""
        return self._array.itemsize

    def stride(self, dim: builtins.int | None = None) -> Any:
        """How many elements apart neighbours lie in memory, along each dim or along one."""
        steps = tuple(step // self._array.itemsize for step in self._array.strides)
        return steps if dim is None else steps[axis(dim, self._array.ndim)]

    def data_ptr(self) -> builtins.int:
        """The address of the first element."""
        return self._array.ctypes.data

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
    def grad_fn(self) -> GradFn | None:
        return grad_fn(self._node) if requires_grad(self) else None

    @property
    def is_leaf(self) -> builtins.bool:
        return not requires_grad(self) or self._node is None

    @property
    def grad(self) -> Tensor | None:
        if self._grad is None and self._node is not None and self._node.retained is None:
            warnings.warn(
                "backward() fills the .grad of a tensor that is not a leaf only after retain_grad()", stacklevel=2
            )
        return own_grad(self)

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
        return alias(self._array, self._version_counter)

    def detach_(self) -> Self:
        """Makes this tensor a leaf that needs no gradient."""
        if self._view is not None:
            raise RuntimeError("Can't detach views in-place. Use detach() instead.")
        self._node, self._requires_grad = None, False
        return self

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Adds the gradient of this tensor to the `.grad` of each leaf that it was computed from."""
        differentiate.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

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
        return state.runner().run(np.ndarray.item, self._array)

    def tolist(self) -> Any:
        """The elements, as nested lists."""
        return run(np.ndarray.tolist, self._array)

    def numpy(self, *, force: builtins.bool = False) -> np.ndarray[Any, np.dtype[Any]]:
        """An array on the same memory."""
        if self.requires_grad and state.grad_enabled and not force:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.")
        return run(np.ndarray.view, self._array)  # type: ignore[no-any-return]

    to_numpy = numpy  # matplotlib looks for this, and without it takes a matrix for a list of rows

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> np.ndarray[Any, np.dtype[Any]]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        if self.requires_grad:
            raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return self._array.__dlpack_device__()

    __array_ufunc__ = numpy_interop.call_ufunc
    __array_function__ = numpy_interop.call_function

    def __number(self) -> Any:
        if self._array.size != 1:
            raise ValueError("only one element tensors can be converted to Python scalars")
        return self.item()

    def __bool__(self) -> builtins.bool:
        if self._array.size != 1:
            raise RuntimeError(f"Boolean value of Tensor with {self._array.size} values is ambiguous")
        return builtins.bool(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.__number())

    def __int__(self) -> builtins.int:
        return builtins.int(self.__number())

    def __index__(self) -> builtins.int:
        if self._array.size != 1 or self._array.dtype.kind == "f":
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return builtins.int(state.runner().run(np.ndarray.item, self._array))

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self._array.ndim == 0 else object.__format__(self, spec)

    def __repr__(self) -> str:
        return printing.tensor_repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        array = run(np.ndarray.view, self._array)  # a new object, so that aliases come back apart, as in PyTorch
        return _restore, (type(self), array, [0], self.requires_grad), self.__dict__ or None

    def __shows_its_base(self) -> builtins.bool:
        """False for a view whose base has since been given other memory or another shape."""
        assert self._view is not None
        try:
            again = same_view(self._view.chain, self._view.base._array)
        except (IndexError, ValueError):
            return False
        return builtins.bool(again.__array_interface__ == self._array.__array_interface__)

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Tensor:
        if not self.is_leaf:
            raise RuntimeError("Only Tensors created explicitly by the user (graph leaves) support deepcopy")
        shares, view = type(self) is Tensor, self._view  # as in PyTorch, a Parameter's copy has memory of its own
        if shares and view and type(view.base) is Tensor and view.base.is_leaf and self.__shows_its_base():
            with set_grad_enabled(view.tracked):
                twin: Tensor = same_view(view.chain, copy.deepcopy(view.base, memo))
        else:
            array, counter = copy.deepcopy(
                (run(np.asarray, self._array), self._version_counter), memo if shares else {}
            )
            twin = _restore(type(self), array, counter, self.requires_grad)
        memo[id(self)] = twin
        twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        twin._grad = copy.deepcopy(self._grad, memo) if shares else None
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

    half, float, double = _converter(dtypes.float16), _converter(dtypes.float32), _converter(dtypes.float64)
    byte, short, int = _converter(dtypes.uint8), _converter(dtypes.int16), _converter(dtypes.int32)
    long, bool = _converter(dtypes.int64), _converter(dtypes.bool_)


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
