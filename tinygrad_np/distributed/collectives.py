"""Calls that every rank makes together. Tensors change in place, and autograd doesn't record that."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core import is_tensor, wrap
from ..core.dtypes import Values
from .job import Job, current


class ReduceOp(enum.Enum):
    """SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR or BXOR."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


_MPI_NAMES = {"AVG": "SUM", "PRODUCT": "PROD"}


class Work:
    """What `async_op=True` returns. The collective has finished by then."""

    def wait(self, timeout: Any = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


def _values(tensor: Tensor) -> Values:
    """A copy in one block, as MPI needs it."""
    if not is_tensor(tensor) or tensor.is_sparse:
        raise TypeError(f"a collective takes a dense tensor, got {type(tensor).__name__}")
    return np.array(tensor._array, order="C").reshape(-1)


def _store(tensor: Tensor, values: Values) -> None:
    tensor.detach().copy_(wrap(values.reshape(tensor.shape)))


def _described(values: Values) -> str:
    return f"{values.size} x {values.dtype}"


def _root(job: Job, rank: int | None) -> int:
    if rank is None or not 0 <= rank < job.size:
        raise ValueError(f"expected a rank from 0 to {job.size - 1}, got {rank}")
    return rank


def _reduce(job: Job, tensor: Tensor, op: ReduceOp, dst: int | None) -> None:
    values, name = _values(tensor), ReduceOp(op).name
    is_float = values.dtype.kind == "f"
    if (op is ReduceOp.AVG and not is_float) or (name.startswith("B") and is_float):
        raise TypeError(f"Cannot use ReduceOp.{name} with {tensor.dtype}")
    world = job.meet(f"{'all_reduce(' if dst is None else f'reduce(dst={dst}, '}{_described(values)}, {name})")
    values = values.astype({"e": np.float32, "?": np.int32}.get(values.dtype.char, values.dtype), copy=False)
    world.Allreduce(job.mpi.IN_PLACE, values, getattr(job.mpi, _MPI_NAMES.get(name, name)))
    if dst in (None, job.rank):
        _store(tensor, values / job.size if op is ReduceOp.AVG else values)


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False) -> Work | None:
    """Combines the ranks' tensors, and leaves the result in each."""
    _reduce(current(group), tensor, op, None)
    return Work() if async_op else None


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Any = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Combines the ranks' tensors, and leaves the result in that of rank `dst`."""
    job = current(group)
    _reduce(job, tensor, op, _root(job, group_dst if dst is None else dst))
    return Work() if async_op else None


def broadcast(
    tensor: Tensor, src: int | None = None, group: Any = None, async_op: bool = False, group_src: int | None = None
) -> Work | None:
    """Copies the tensor of rank `src` into those of the others."""
    job, values = current(group), _values(tensor)
    src = _root(job, group_src if src is None else src)
    job.meet(f"broadcast({_described(values)}, src={src})").Bcast(values.view(np.uint8), src)
    if job.rank != src:
        _store(tensor, values)
    return Work() if async_op else None


def _check_places(job: Job, places: list[Any]) -> None:
    if len(places) != job.size:
        raise ValueError(f"the list needs a place for each of {job.size} ranks, but has {len(places)}")


def _destination(job: Job, dst: int | None, places: list[Any] | None) -> int:
    dst = _root(job, dst or 0)
    if (job.rank == dst) != bool(places):
        raise ValueError(f"the list must be given on rank {dst}, the destination, and on no other")
    return dst


def _rows(job: Job, tensor: Tensor, name: str) -> Values:
    """Each rank's values."""
    values = _values(tensor)
    rows = np.empty((job.size, values.size), values.dtype)
    job.meet(f"{name}({_described(values)})").Allgather(values.view(np.uint8), rows.view(np.uint8))
    return rows


def _gather(job: Job, tensor: Tensor, places: list[Tensor] | None, name: str) -> None:
    if places is not None:
        _check_places(job, places)
        if any((each.numel(), each.dtype) != (tensor.numel(), tensor.dtype) for each in places):
            raise ValueError(f"each tensor of the list must hold {_described(_values(tensor))}, as the one sent does")
    for place, row in zip(places or (), _rows(job, tensor, name)):
        _store(place, row)


def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: Any = None, async_op: bool = False) -> Work | None:
    """Copies each rank's tensor into its place in every rank's list. All have one size."""
    _gather(current(group), tensor, tensor_list, "all_gather")
    return Work() if async_op else None


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: Any = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """`all_gather`, into the list of rank `dst` alone, by default the first."""
    job = current(group)
    dst = _destination(job, group_dst if dst is None else dst, gather_list)
    _gather(job, tensor, gather_list or None, f"gather to {dst}")
    return Work() if async_op else None


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Any = None, async_op: bool = False
) -> Work | None:
    """`all_gather`, with the ranks' tensors joined or stacked along the first dim."""
    rows = _rows(current(group), input_tensor, "all_gather_into_tensor")
    if (output_tensor.numel(), output_tensor.dtype) != (rows.size, input_tensor.dtype):
        raise RuntimeError(f"the output must hold {_described(rows)}, but holds {_described(_values(output_tensor))}")
    _store(output_tensor, rows)
    return Work() if async_op else None


def all_gather_object(object_list: list[Any], obj: Any, group: Any = None) -> None:
    """Puts each rank's object, by way of pickle, in its place in every rank's list."""
    job = current(group)
    _check_places(job, object_list)
    object_list[:] = job.meet("all_gather_object").allgather(obj)


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Any = None,
    group_dst: int | None = None,
) -> None:
    """`all_gather_object`, into the list of rank `dst` alone, by default the first."""
    job = current(group)
    dst = _destination(job, group_dst if dst is None else dst, object_gather_list)
    objects = job.meet(f"gather_object(dst={dst})").gather(obj, dst)
    if object_gather_list:
        _check_places(job, object_gather_list)
        object_gather_list[:] = objects


def broadcast_object_list(
    object_list: list[Any], src: int | None = None, group: Any = None, device: Any = None, group_src: int | None = None
) -> None:
    """Fills the list, by way of pickle, with the objects of rank `src`, by default the first."""
    job = current(group)
    src = _root(job, (group_src or 0) if src is None else src)
    received = job.meet(f"broadcast_object_list({len(object_list)} objects, src={src})").bcast(object_list, src)
    if job.rank != src:
        object_list[:] = received


def barrier(group: Any = None, async_op: bool = False, device_ids: Any = None) -> Work | None:
    """Waits for every rank."""
    current(group).meet("barrier")
    return Work() if async_op else None
