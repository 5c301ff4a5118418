"""Data parallelism: each rank has the whole model and a share of the batch, and the gradients are averaged."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...core import state, wrap
from ...core.backward import BackwardPass
from ...core.differentiate import followers
from ...core.modes import QUIET, keep_eager
from ...distributed.job import current
from ...ops.arguments import refuse
from ..modules.module import Module
from ..parameter import Parameter, UninitializedParameter


def copy_from_first_rank(what: str, tensors: Iterable[Tensor]) -> None:
    """In one message. It counts as no in-place change, since a graph that awaits `backward` may hold a buffer."""
    arrays = [each._array for each in tensors if not each.is_sparse]  # sparse ones are constants
    if not arrays:
        return
    job, layout = current(), zlib.crc32(repr([(each.shape, each.dtype.char) for each in arrays]).encode())
    flat = np.concatenate([each.ravel().view(np.uint8) for each in arrays])
    job.meet(f"broadcast of the model's {len(arrays)} {what} ({flat.size} bytes, shapes #{layout:x})").Bcast(flat)
    start = 0
    for array in arrays if job.rank else ():
        values = flat[start : (start := start + array.nbytes)].view(array.dtype).reshape(array.shape)
        if array.flags.writeable or not np.array_equal(array, values):  # an expanded constant can't be written to
            array[...] = values


class DistributedDataParallel(Module):
    """Starts `module` from the first rank's weights, and averages its gradients over the ranks in `backward`.

    Unused parameters are always allowed. The arguments about devices and buckets have no effect.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Any = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: Any = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        delay_all_reduce_named_params: Any = None,
        param_to_hook_all_reduce: Any = None,
        mixed_precision: Any = None,
        device_mesh: Any = None,
        skip_all_reduce_unused_params: bool = False,
        bucket_cap_mb_list: list[int] | None = None,
        batched_grad_copy: bool = False,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        super().__init__()
        refuse("DistributedDataParallel", mixed_precision=mixed_precision, device_mesh=device_mesh)
        current(process_group)
        weights = list(module.parameters())
        if any(isinstance(each, UninitializedParameter) for each in weights):
            raise RuntimeError("DistributedDataParallel needs initialized parameters: run a forward pass first")
        if not any(each.requires_grad for each in weights):
            raise RuntimeError("DistributedDataParallel is not needed when no parameter requires a gradient")
        self.module, self.device_ids = module, device_ids
        at_start = broadcast_buffers is not False or forward_sync_buffers is not None
        self.broadcast_buffers = at_start if forward_sync_buffers is None else forward_sync_buffers
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        self._awaited = 0  # forward passes whose backward has yet to come
        self._flat = np.empty(0)
        if init_sync:
            copy_from_first_rank("tensors", [*weights, *(module.buffers() if at_start else ())])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        keep_eager("torch.distributed")  # even under no_sync, since the next call may be outside it
        if self.broadcast_buffers and self.require_forward_param_sync:
            copy_from_first_rank("buffers", self.module.buffers())
        self.require_forward_param_sync = state.grad_enabled and self.require_backward_grad_sync
        if self.require_forward_param_sync:
            self._awaited += 1
            followers[self] = DistributedDataParallel._after_backward
        return self.module(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of forward passes in this block add up on each rank, until the next pass outside it."""
        previous, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = previous

    def _after_backward(self, engine: BackwardPass, reached: set[Tensor]) -> None:
        weights = [each for each in self.module.parameters() if each._requires_grad]
        if reached.isdisjoint(weights) or not (self.require_backward_grad_sync or self.require_forward_param_sync):
            return
        if engine.create_graph:
            raise NotImplementedError("DistributedDataParallel can't average gradients that have a graph; use grad()")
        self._awaited -= not engine.retain_graph
        if not self._awaited:
            del followers[self]
        if current().size > 1:
            self._average(weights)

    def _average(self, weights: list[Parameter]) -> None:
        """What earlier passes left in `.grad` is the same on all ranks or not yet averaged, so the mean suits both."""
        job, arrays = current(), [each._array for each in weights]
        size, dtype = sum(each.size for each in arrays), np.result_type(np.float32, *{each.dtype for each in arrays})
        if (self._flat.size, self._flat.dtype) != (size + len(weights), dtype):
            self._flat = np.empty(size + len(weights), dtype)
        flat, start = self._flat, 0
        parts = [flat[start : (start := start + each.size)].reshape(each.shape) for each in arrays]
        for weight, part in zip(weights, parts):
            part[...] = 0 if weight._grad is None else weight._grad._array
        flat[size:] = [each._grad is not None for each in weights]  # one that no rank has used keeps its None
        world = job.meet(f"backward, for {size} x {dtype} in {len(weights)} gradients")
        world.Allreduce(job.mpi.IN_PLACE, flat)
        for weight, part, users in zip(weights, parts, flat[size:].tolist()):
            if users:
                if weight._grad is None:
                    weight._grad = wrap(np.empty(part.shape, weight._array.dtype))
                QUIET.copy().run(np.multiply, part, 1 / job.size, weight._grad._array)
