"""`fit` on several ranks.

Each rank runs the model on its share of a batch, and then gets the outputs of all. So the loss, the metrics and any
sign of divergence are those of the whole batch, the same on every rank, and the rest of `fit` is as in one process.
"""

from __future__ import annotations

import copy
import itertools
import random
import statistics
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import nn
from .._tensor import Tensor
from ..core import is_tensor, wrap
from ..core.trees import leaves, with_leaves
from ..distributed.job import current
from ..nn.parallel.distributed import DistributedDataParallel, copy_from_first_rank
from ..ops.movement.shape import cat
from ..random import manual_seed
from ..utils.data import DataLoader, DistributedSampler, IterableDataset, default_collate
from ..utils.data.sampler import draw_seed
from .batches import ArrayBatches, pairs
from .callbacks import Callback, ModelCheckpoint, ProgressBar, TensorBoard
from .checkpoint import random_state, set_random_state
from .inputs import call, each_input
from .wrappers import parallel_wrapper, unwrapped

if TYPE_CHECKING:
    from .loop import Run

_LEAST_ROWS = 2  # in a share, as batch norm needs
Regroup = Callable[[Iterator[Any]], Iterator[Any]]  # applied to a rank's own batches


def _from_all(what: str, value: Any) -> list[Any]:
    return list(current().meet(f"fit, for {what}").allgather(value))


def _from_first(what: str, value: Any) -> Any:
    return current().meet(f"fit, for {what}").bcast(value)


def _share(rows: int) -> slice:
    job = current()
    return slice(rows * job.rank // job.size, rows * (job.rank + 1) // job.size)


def _parts(x: Any) -> list[Any]:
    found: list[Any] = []
    each_input(found.append, x)
    return found


class SplitModel(nn.Module):
    """Gives the outputs for a whole batch. Gradients flow through this rank's rows."""

    def __init__(self, wrapped: DistributedDataParallel) -> None:
        super().__init__()
        if not wrapped.broadcast_buffers and list(wrapped.buffers()):
            raise NotImplementedError("fit keeps the buffers of all ranks equal, so leave their syncing switched on")
        self.wrapped = wrapped
        self.shares: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()  # inputs split already

    def forward(self, x: Any, /) -> Any:
        parts = _parts(x)
        rows = next(len(each) for each in parts if is_tensor(each))
        kept = slice(None)
        if not any(id(each) in self.shares for each in parts):
            has_rows = all(type(each) is Tensor and each.shape[:1] == (rows,) for each in parts)
            if has_rows and rows >= _LEAST_ROWS * current().size:
                x = each_input(lambda each: each[_share(rows)], x)
                rows = len(_parts(x)[0])
            else:  # every rank computes it all, and answers for its share
                kept = _share(rows)
        self.wrapped.require_forward_param_sync = False
        output = call(self.wrapped, x)
        self.wrapped.require_forward_param_sync = False
        copy_from_first_rank("buffers", self.wrapped.buffers())  # at once, since `fit` checks and saves them
        found = list(leaves(output))
        if not all(each is None or (is_tensor(each) and each.shape[:1] == (rows,)) for each in found):
            raise ValueError("for fit on several ranks, each output of the model must be a tensor with a row per input")
        return with_leaves(output, [None if each is None else _joined(each[kept]) for each in found])


def _joined(own: Tensor) -> Tensor:
    job = current()
    parts = [wrap(each) for each in _from_all("the outputs", own._array)]
    if own.requires_grad:  # the ranks' gradients should add up, but they will be averaged
        parts[job.rank] = own * job.size
        parts[job.rank]._array[...] = own._array
    return cat(parts)


class _SharedIndices:
    """This rank's share of each batch of the first rank's sampler, so that it loads no other rows."""

    def __init__(self, batches: Iterable[Any]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Any]:
        job = current()
        batches = _from_first("the order", None if job.rank else [list(each) for each in self.batches])
        for at, batch in enumerate(batches):  # a short batch stays whole, and so does the one that it may be joined to
            is_short = min(map(len, batches[at : at + 2])) < _LEAST_ROWS * job.size
            yield batch if is_short else batch[_share(len(batch))]


def _fingerprint(batch: Any) -> list[int]:
    """Of the targets and their weights, and of the first and last input."""
    ends = [np.atleast_1d(each._array)[[0, -1]] for each in _parts(batch[0]) if type(each) is Tensor]
    return [zlib.crc32(each.tobytes()) for each in (*(part._array for part in batch[1:]), *ends)]


class OneProcess(Callback):
    """Where `fit` gets its model and its batches."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model

    def batches(self, data: Iterable[Any], epoch: int = 0, regroup: Regroup = iter) -> Iterator[Any]:
        return regroup(pairs(data))

    def averaged(self, logs: dict[str, float]) -> dict[str, float]:
        return logs

    def callbacks(self, given: list[Callback]) -> list[Callback]:
        return given


class Ranks(OneProcess):
    """As the last callback, it makes all ranks stop when one does."""

    model: SplitModel

    def callbacks(self, given: list[Callback]) -> list[Callback]:
        writers = (ModelCheckpoint, ProgressBar, TensorBoard) if current().rank else ()
        return [*(each for each in given if not isinstance(each, writers)), self]

    def on_train_begin(self, run: Run) -> None:
        copy_from_first_rank("other weights", run.outside_weights())

    def averaged(self, logs: dict[str, float]) -> dict[str, float]:
        """They differ only if the loss has a term from this rank's rows alone, but then schedulers would part ways."""
        found = _from_all("the metrics", logs)
        return {key: statistics.mean(each[key] for each in found) for key in logs}

    def _agree(self, run: Run, logs: Any = None) -> None:
        reasons = _from_all("whether to stop", run.history.stopped)
        run.history.stopped = next((each for each in reasons if each is not None), None)

    on_epoch_begin = on_batch_end = on_epoch_end = _agree

    def batches(self, data: Iterable[Any], epoch: int = 0, regroup: Regroup = iter) -> Iterator[Any]:
        """With the targets of the whole batch, and its inputs or this rank's share of them."""
        rest = _in_first_ranks_order(_own_loader(data, epoch) if isinstance(data, DataLoader) else data)
        for batch in regroup(rest):
            own = _fingerprint(batch)
            if all(each == own for each in _from_all("the next batch", own)):
                yield batch
                continue
            if isinstance(data, ArrayBatches):
                raise ValueError(
                    "the ranks have different data or weights; give each all of it, and fit will share it out"
                )
            self.model.shares.update({id(each): each for each in _parts(batch[0]) if is_tensor(each)})
            targets = _from_all("the targets", batch[1]._array)
            if len({each.shape[1:] for each in targets}) > 1:
                raise ValueError(
                    f"the ranks' targets have the shapes {[each.shape for each in targets]}: pad all to one length, "
                    "or give every rank the same DataLoader, with no DistributedSampler, and fit will share it out"
                )
            yield batch[0], cat([wrap(each) for each in targets])


def _own_loader(loader: DataLoader[Any], epoch: int) -> DataLoader[Any]:
    sampler, source = getattr(loader.batch_sampler, "sampler", loader.sampler), loader.dataset
    if isinstance(sampler, DistributedSampler):
        sampler.set_epoch(epoch)
        return loader
    # A collate function of the user's may pad each share to another length, so it gets whole batches.
    if isinstance(source, IterableDataset) or loader.batch_sampler is None or loader.collate_fn is not default_collate:
        return loader
    if len(set(_from_all("the size of the data", len(source) if isinstance(source, Sized) else None))) > 1:
        return loader  # each rank has data of its own
    twin = copy.copy(loader)
    vars(twin)["batch_sampler"] = _SharedIndices(loader.batch_sampler)
    return twin


def _in_first_ranks_order(data: Iterable[Any]) -> Iterator[Any]:
    """All ranks draw the order as the first does, and then go their own ways, as dropout should.

    So the first rank's random state decides everything, and a checkpoint needs no other.
    """
    state = _from_first("the random state", random_state(data))
    if rank := current().rank:
        set_random_state(state, data)
    rest = pairs(data)
    first = next(rest)
    if rank:
        manual_seed(draw_seed(None) + rank)
        np.random.seed([np.random.randint(2**31), rank])
        random.seed(random.getrandbits(64) + rank)
    return itertools.chain([first], rest)


def ranks_for(model: nn.Module) -> OneProcess:
    if (wrapper := parallel_wrapper(model)) is not None and current().size > 1:
        return Ranks(SplitModel(wrapper))
    return OneProcess(unwrapped(model))
