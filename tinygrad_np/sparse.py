"""Sparse matrices for graph networks: constants that multiply dense tensors. SciPy does the work."""

from __future__ import annotations

import copyreg
import functools
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ._tensor import Size, Tensor, conversion_target
from .core import Op, apply, dtypes, is_tensor, state, wrap
from .core.arrays import as_contiguous
from .core.devices import Device
from .ops import matmul
from .ops.arguments import axis, public, require_tensor
from .ops.creation import as_tensor, checked_size

__all__ = ["DoubleTensor", "FloatTensor", "LongTensor", "SparseTensor", "mm"]

_product: Op = Op("mm", lambda x, matrix: as_contiguous(matrix @ x), x=lambda g, matrix: _product(g, matrix.T))


class SparseTensor(Tensor):
    """A matrix as the coordinates and values of its entries. Entries at one place add up."""

    layout, is_sparse, ndim = dtypes.sparse_coo, True, 2
    _coordinates: Tensor
    _entries: Tensor
    _size: Size
    _is_coalesced: bool

    def __getattr__(self, name: str) -> Any:
        if name == "_array":  # it has none, so every dense op ends here
            raise NotImplementedError(
                "a sparse tensor can only multiply a dense one, with mm, matmul or @; for anything else use to_dense()"
            )
        raise AttributeError(f"a sparse tensor has no attribute {name!r}")

    @functools.cached_property
    def _matrix(self) -> Any:
        from scipy import sparse  # slow to import

        return sparse.csr_array((self._entries._array, tuple(self._coordinates._array)), (self._size[0], self._size[1]))

    def _read(self) -> Any:
        self._entries.numpy()  # the compiler can't see into SciPy's matrix, and leaves a step that does this eager
        return self._matrix

    @property
    def shape(self) -> Size:
        return self._size

    @property
    def dtype(self) -> dtypes.dtype:
        return self._entries.dtype

    def size(self, dim: int | None = None) -> Any:
        return self._size if dim is None else self._size[axis(dim, 2)]

    def dim(self) -> int:
        return 2

    def numel(self) -> int:
        return self._size.numel()

    def __len__(self) -> int:
        return self._size[0]

    def is_floating_point(self) -> bool:
        return self.dtype.is_floating_point

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        if requires_grad:
            raise NotImplementedError("a sparse tensor can't require a gradient; only the dense side of a product can")
        return self

    def _indices(self) -> Tensor:
        return self._coordinates.detach()

    def _values(self) -> Tensor:
        return self._entries.detach()

    def _nnz(self) -> int:
        return len(self._entries)

    def is_coalesced(self) -> bool:
        """Whether the entries are known to be sorted, with one at each place."""
        return self._is_coalesced

    def coalesce(self) -> SparseTensor:
        """The same matrix with its entries sorted, and those at one place summed."""
        if self._is_coalesced:
            return self
        summed = self._read().tocoo()
        return _build(wrap(np.stack([summed.row, summed.col])), wrap(summed.data), self._size, True)

    def _require_coalesced(self, what: str) -> Self:
        if not self._is_coalesced:
            raise RuntimeError(f"Cannot get {what} on an uncoalesced tensor, please call .coalesce() first")
        return self

    def indices(self) -> Tensor:
        """The rows and the columns of a coalesced matrix's entries; read-only."""
        return self._require_coalesced("indices")._indices()

    def values(self) -> Tensor:
        """The values of a coalesced matrix's entries; read-only."""
        return self._require_coalesced("values")._values()

    def t(self) -> SparseTensor:
        return _build(self._coordinates.flip(0), self._entries, self._size[::-1], False)

    T = property(t)

    def transpose(self, dim0: int, dim1: int) -> SparseTensor:
        return self if axis(dim0, 2) == axis(dim1, 2) else self.t()

    def to_dense(self) -> Tensor:
        return wrap(self._read().toarray())

    def to_sparse(self) -> Self:
        return self

    def clone(self) -> SparseTensor:
        return self.to(copy=True)

    detach = clone

    def __deepcopy__(self, memo: dict[int, Any]) -> SparseTensor:
        return self.clone()

    def copy_(self, src: Any, non_blocking: bool = False) -> Self:
        """Takes the entries of another sparse matrix, which is how a module loads its state."""
        if not isinstance(src, SparseTensor):
            raise NotImplementedError("copy_() can't copy a dense tensor into a sparse one; use to_sparse()")
        self.__dict__ = vars(src.to(self.dtype, copy=True))
        return self

    def to(self, *args: Any, **kwargs: Any) -> SparseTensor:
        dtype, must_copy = conversion_target(*args, **kwargs)
        entries = self._entries.to(dtype=dtype)
        if entries is self._entries and not must_copy:
            return self
        return _build(self._coordinates, entries, self._size, self._is_coalesced)

    def __matmul__(self, other: Any) -> Any:
        return matmul.matmul(self, other) if is_tensor(other) else NotImplemented

    def __rmatmul__(self, other: Any) -> Any:
        return matmul.matmul(other, self) if is_tensor(other) else NotImplemented

    def _multiply(self, dense: Tensor, on_the_left: bool) -> Tensor:
        """self @ dense or dense @ self. The dense products leave this to us."""
        if require_tensor("matmul", dense).is_sparse or dense.ndim not in (1, 2):
            raise NotImplementedError("a sparse matrix multiplies only a dense matrix or vector; use to_dense()")
        if dense.dtype is not self.dtype:
            raise RuntimeError(f"matmul() expects one dtype, got a sparse {self.dtype} and a dense {dense.dtype}")
        left, right = (self.shape, dense.shape) if on_the_left else (dense.shape, self.shape)
        if left[-1] != right[0]:
            raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({list(left)} and {list(right)})")
        if on_the_left:
            return apply(_product, dense, self._read())
        return apply(_product, dense.t(), self._read().T).t().contiguous()

    def __repr__(self) -> str:
        dtype = (
            "" if self.dtype in (dtypes.get_default_dtype(), dtypes.int64, dtypes.bool_) else f"dtype={self.dtype}, "
        )
        parts = f"indices={self._coordinates!r}", f"values={self._entries!r}"
        parts = parts[0], re.sub(r",\s+dtype=[\w.]+", "", parts[1])
        lines = [part.replace("\n", "\n" + " " * (8 + part.index("="))) for part in parts]
        summary = f"size={tuple(self._size)}, nnz={self._nnz()}, {dtype}layout={self.layout}"
        return "tensor(" + ",\n       ".join([*lines, summary]) + ")"

    def __format__(self, spec: str) -> str:
        return object.__format__(self, spec)

    float, double = functools.partialmethod(to, dtypes.float32), functools.partialmethod(to, dtypes.float64)


def _build(indices: Tensor, values: Tensor, size: Sequence[int], is_coalesced: bool) -> SparseTensor:
    """It keeps read-only copies, so that SciPy's matrix never falls out of date."""
    if values.dtype is dtypes.float16:
        raise NotImplementedError("a sparse tensor can't be float16; use float32")
    if values.requires_grad and state.grad_enabled:
        raise NotImplementedError("a sparse tensor passes no gradient to its values; detach() them, or stay dense")
    made: Any = wrap(np.empty(0), SparseTensor)
    del made._array
    made._coordinates, made._entries = wrap(indices.numpy().astype(np.int64)), wrap(values.numpy().copy())
    made._coordinates._array.flags.writeable = made._entries._array.flags.writeable = False
    made._size, made._is_coalesced = Size(size), is_coalesced or len(values) < 2
    return made  # type: ignore[no-any-return]


copyreg.pickle(SparseTensor, lambda each: (_build, (each._indices(), each._values(), each.shape, each.is_coalesced())))


@public
def sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: dtypes.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> SparseTensor:
    """A sparse matrix with values[k] in row indices[0][k] and column indices[1][k]. The indices are always checked."""
    indices, values = as_tensor(indices, dtypes.int64), as_tensor(values, dtype, device)
    if indices.ndim != 2 or values.shape[:1] != indices.shape[1:]:
        raise RuntimeError(f"indices of shape {list(indices.shape)} don't fit values of shape {list(values.shape)}")
    if len(indices) != 2 or values.ndim != 1:
        raise NotImplementedError("a sparse tensor must be a matrix: two rows of indices, and a vector of values")
    places = indices.numpy()
    needed = (places.max(1, initial=-1) + 1).tolist()
    size = checked_size((), needed if size is None else size)
    if (least := places.min(initial=0)) < 0:
        raise RuntimeError(f"found negative index {least}")
    if len(size) != 2 or needed[0] > size[0] or needed[1] > size[1]:
        raise RuntimeError(f"size {list(size)} is inconsistent with the indices, which need {needed}")
    return _build(indices, values, size, bool(is_coalesced)).requires_grad_(requires_grad)


def from_dense(dense: Tensor) -> SparseTensor:
    if dense.ndim != 2:
        raise NotImplementedError(f"a sparse tensor must be a matrix, got shape {list(dense.shape)}")
    indices = dense.nonzero().t()
    return _build(indices, dense[indices[0], indices[1]], dense.shape, True)


def FloatTensor(indices: Tensor, values: Tensor, size: Sequence[int] | None = None) -> SparseTensor:
    """The old spelling of `sparse_coo_tensor`. The values keep their dtype."""
    if not is_tensor(indices):
        raise NotImplementedError("sparse.FloatTensor() takes tensors of indices and values, and not sizes")
    return sparse_coo_tensor(indices, values, size)


DoubleTensor = LongTensor = FloatTensor
mm = spmm = matmul.mm
