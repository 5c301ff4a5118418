"""Batches of sequences of unequal lengths: padded to one length, or packed so that no padding is computed on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._tensor import Tensor
from ...core import apply, is_tensor, run, wrap
from ...ops.arguments import require_tensor
from ...ops.creation import tensor
from ...ops.inplace import put
from ...ops.movement.indexing import take

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Packed(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Packed):
    """`data` holds the first step of every sequence, longest first, then the second step, and so on.

    `batch_sizes` says how many sequences reach each step. The indices map to and from the batch's own order.
    """

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> PackedSequence:
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = wrap(run(np.argsort, sorted_indices._array))
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        return self._replace(data=self.data.to(*args, **kwargs))


_pack = take.named("pack_padded_sequence")


def _places(batch_sizes: Tensor, order: Tensor | None, batch_first: bool) -> tuple[Tensor, ...]:
    """The index into a padded batch of each packed row."""
    steps, rows = map(wrap, run(lambda sizes: np.nonzero(np.arange(sizes[0]) < sizes[:, None]), batch_sizes._array))
    rows = rows if order is None else order[rows]
    return (rows, steps) if batch_first else (steps, rows)


def _blank(steps: int, batch: int, like: Tensor, batch_first: bool, padding_value: float) -> Tensor:
    """A batch that is all padding, for rows like those of `like`."""
    size = (batch, steps) if batch_first else (steps, batch)
    return like.new_full((*size, *like.shape[1:]), padding_value)


def _count_above(sizes: Any) -> Any:
    """How many of `sizes` exceed 0, 1, 2 and so on. It turns lengths into batch sizes, and those back into lengths."""
    return len(sizes) - np.bincount(sizes).cumsum()[:-1]


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Packs the first `lengths[i]` steps of sequence i. The batch is (T, N, ...), or (N, T, ...) if `batch_first`."""
    require_tensor("pack_padded_sequence", input)
    listed = [int(each) for each in (lengths.tolist() if is_tensor(lengths) else lengths)]
    batch_dim, time_dim = (0, 1) if batch_first else (1, 0)
    if input.ndim < 2 or not input.numel() or len(listed) != input.shape[batch_dim]:
        raise RuntimeError(f"can't pack {len(listed)} sequences from shape {list(input.shape)} with {batch_first=}")
    steps = input.shape[time_dim]
    if min(listed) < 1 or max(listed) > steps:
        raise RuntimeError(f"lengths must be from 1 to the {steps} steps, got {min(listed)} to {max(listed)}")
    if enforce_sorted and listed != sorted(listed, reverse=True):
        raise RuntimeError("`lengths` must be sorted in decreasing order, unless you pass `enforce_sorted=False`")
    order = None if enforce_sorted else tensor(sorted(range(len(listed)), key=lambda at: -listed[at]))
    batch_sizes = tensor(_count_above(listed))
    return PackedSequence(apply(_pack, input, *_places(batch_sizes, order, batch_first)), batch_sizes, order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Undoes `pack_padded_sequence`. Returns the padded batch and the lengths."""
    data, batch_sizes, order, inverse = sequence
    steps, lengths = len(batch_sizes), wrap(run(_count_above, batch_sizes._array))
    if total_length is not None and total_length < steps:
        raise ValueError(f"total_length={total_length} is less than the longest sequence, which has {steps} steps")
    blank = _blank(total_length or steps, len(lengths), data, batch_first, padding_value)
    padded = apply(put, blank, data, *_places(batch_sizes, order, batch_first))
    return padded, lengths if inverse is None else lengths[inverse]


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks tensors of shapes (L, ...), padded to the longest L, as (T, N, ...) or (N, T, ...)."""
    listed = list(sequences)
    if not listed or padding_side not in ("left", "right"):
        raise RuntimeError(f"pad_sequence() takes one or more sequences, and pads left or right, not {padding_side!r}")
    steps = max(map(len, listed))
    out = _blank(steps, len(listed), listed[0], batch_first, padding_value)
    for row, each in enumerate(listed):
        span = slice(len(each)) if padding_side == "right" else slice(steps - len(each), steps)
        out[(row, span) if batch_first else (span, row)] = each
    return out


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs tensors of shapes (L, ...)."""
    return pack_padded_sequence(pad_sequence(sequences), list(map(len, sequences)), enforce_sorted=enforce_sorted)


def unpad_sequence(padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False) -> list[Tensor]:
    """Undoes `pad_sequence`."""
    rows = padded_sequences if batch_first else padded_sequences.transpose(0, 1)
    return [row[: int(length)].clone() for row, length in zip(rows, lengths, strict=True)]


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undoes `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
