"""Old and alternative spellings that scripts still use."""

from __future__ import annotations

import builtins
import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import linalg
from ..core import dtypes, is_tensor
from ..core.devices import Device, require_cpu
from ..ops import creation
from ..ops.arguments import Dims, Operand, as_dtype, public
from ..ops.elementwise import arithmetic, selection, unary
from ..ops.inplace import in_place
from ..ops.movement import rearrange, shape
from ..ops.reduce import normalizers, statistics

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "BoolTensor", "ByteTensor", "DoubleTensor", "FloatTensor", "HalfTensor", "IntTensor", "LongTensor", "arccos",
    "arcsin", "arctan", "asarray", "clamp_max", "clamp_min", "concat", "concatenate", "det", "divide",
    "inverse", "is_floating_point", "logdet", "moveaxis", "multiply", "norm", "numel", "preserve_format", "slogdet",
    "subtract", "trapz", "true_divide",
]  # fmt: skip


def construct(dtype: dtypes.dtype, args: tuple[Any, ...], device: Device) -> Tensor:
    """The old constructors take sizes, as in `Tensor(2, 3)`, or data, as in `Tensor([2, 3])`."""
    if all(isinstance(each, int | np.integer) or type(each).__name__ == "Size" for each in args):
        return creation.zeros(*args or (0,), dtype=dtype, device=device)
    return creation.tensor(*args, dtype=dtype, device=device)


class TensorType(type):
    """The class of `FloatTensor` and its kin, which make tensors of one dtype and recognise them."""

    dtype: dtypes.dtype

    def __call__(cls, *args: Any, device: Device = None) -> Tensor:
        if len(args) == 1 and is_tensor(args[0]):
            if args[0].dtype is not cls.dtype:
                raise TypeError(f"{cls.__name__}() expects a {cls.dtype} tensor, got {args[0].dtype}; use .to(dtype)")
            return args[0][...]
        return construct(cls.dtype, args, device)

    def __instancecheck__(cls, instance: object) -> bool:
        return is_tensor(instance) and instance.dtype is cls.dtype


class _AnyTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return is_tensor(instance)


class Variable(metaclass=_AnyTensor):
    """`Variable(data)` is a new leaf Tensor on the memory of `data`. Every Tensor counts as a Variable."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if not (data is None or is_tensor(data)):
            raise TypeError(f"Variable data has to be a tensor, but got {type(data).__name__}")
        if volatile:
            warnings.warn("volatile has no effect; use `with no_grad():`", stacklevel=2)
            if requires_grad:
                raise ValueError("Variable can't be volatile and require_grad at the same time!")
        return (creation.zeros(0) if data is None else data.detach()).requires_grad_(requires_grad)


_TYPES = {
    each.tensor_type: TensorType(each.tensor_type.removeprefix("torch."), (), {"dtype": each, "__module__": __name__})
    for each in (dtypes.float16, dtypes.float32, dtypes.float64, dtypes.uint8, dtypes.int32, dtypes.int64, dtypes.bool_)
}
HalfTensor, FloatTensor, DoubleTensor, ByteTensor, IntTensor, LongTensor, BoolTensor = _TYPES.values()

multiply, subtract, divide, true_divide = arithmetic.mul, arithmetic.sub, arithmetic.div, arithmetic.div
arcsin, arccos, arctan = unary.asin, unary.acos, unary.atan
concat, concatenate, moveaxis, trapz = shape.cat, shape.cat, rearrange.movedim, statistics.trapezoid
det, slogdet, inverse = linalg.det, linalg.slogdet, linalg.inv
preserve_format = None  # the default `memory_format`, and the only one


@public
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The p-norm of the elements over `dim`. "fro" is the 2-norm, and "nuc" sums a matrix's singular values."""
    if p == "nuc":
        return linalg.norm(input, p, dim, keepdim, dtype=dtype)
    if p is None or p == "fro":
        p = 2
    if isinstance(p, str):
        raise RuntimeError(f"norm() does not support p={p!r}")
    return normalizers.p_norm(input, p, dim, keepdim, dtype)


def asarray(
    obj: Any,
    *,
    dtype: dtypes.dtype | None = None,
    device: Device = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor` under the array API's name. It reads a storage or a buffer as raw memory."""
    from .storage import TypedStorage

    if isinstance(obj, TypedStorage):
        obj = obj.flat.numpy().view(dtype or obj.dtype)
    elif isinstance(obj, bytes | bytearray | memoryview):
        obj = np.frombuffer(obj, dtypes.to_numpy_dtype(dtype))
    result = creation.as_tensor(obj, dtype=dtype, device=device)
    if copy is False and result is not obj and not np.may_share_memory(result.numpy(force=True), obj):
        raise ValueError(f"can't alias this {type(obj).__name__} as a {result.dtype} tensor; leave out copy=False")
    result = result.clone() if copy else result
    return result if requires_grad is None else result.requires_grad_(requires_grad)


def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant; NaN where that is negative."""
    sign, size = slogdet(input)
    return size.masked_fill(sign < 0, np.nan)


def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """`clamp` from below."""
    return selection.clamp(input, min)


def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """`clamp` from above."""
    return selection.clamp(input, None, max)


def numel(input: Any) -> int:
    """The number of elements."""
    return input.numel()  # type: ignore[no-any-return]


def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is a floating-point one."""
    return input.is_floating_point()


class Methods:
    """A base of `Tensor`."""

    __slots__ = ()
    is_cuda = is_sparse = False
    is_cpu = True

    def cuda(self, *args: Any, **kwargs: Any) -> Self:
        """Raises: there is no GPU."""
        require_cpu("cuda")
        return self

    def pin_memory(self) -> Self:
        """The tensor itself."""
        return self

    def share_memory_(self) -> Self:
        """Raises: processes can't share a tensor."""
        raise NotImplementedError(
            "share_memory() is not supported: each process would get its own copy of a tensor, so Hogwild workers "
            "would train copies and leave your model as it was. Train in one process, or send results back in a Queue."
        )

    def storage(self) -> Any:
        """The elements that this tensor spans in memory, or for a view those that its base spans."""
        from .storage import storage_of

        return storage_of(self)

    def untyped_storage(self) -> Any:
        """`storage()` as bytes."""
        return self.storage().untyped()

    def storage_offset(self: Any) -> int:
        """How many elements into `storage()` this tensor starts."""
        return int(self.data_ptr() - self.storage().flat.data_ptr()) // int(self.element_size())

    def ndimension(self: Any) -> int:
        """The number of dims."""
        return len(self.shape)

    def new(self: Any, *args: Any, device: Device = None) -> Tensor:
        """A tensor of this one's dtype, from sizes or from data."""
        return construct(self.dtype, args, device)

    def type(self: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
        """The name of the tensor's type; or the tensor as a dtype, a class such as `FloatTensor`, or its name."""
        if dtype is None:
            return self.dtype.tensor_type
        if isinstance(dtype, str):
            if dtype not in _TYPES:
                raise ValueError(f"invalid type: {dtype!r}; the names are {', '.join(_TYPES)}")
            dtype = _TYPES[dtype]
        if isinstance(dtype, builtins.type) and isinstance(self, dtype) and not isinstance(dtype, TensorType):
            dtype = dtypes.get_default_dtype()  # `Tensor` itself
        return as_dtype(self, dtype.dtype if isinstance(dtype, TensorType) else dtype)

    logdet, slogdet, norm = logdet, slogdet, norm
    nelement, multiply, subtract, divide, true_divide, moveaxis = numel, multiply, subtract, divide, divide, moveaxis
    clamp_min, clamp_max, clamp_min_, clamp_max_ = clamp_min, clamp_max, in_place(clamp_min), in_place(clamp_max)
