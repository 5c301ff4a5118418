"""Cuts large kernels into parts that threads can run side by side. The results don't depend on the cuts."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from .ir import Kernel, Step, View

WORTH_SPLITTING = 6_000  # nanoseconds; for less, waiting for each other costs the threads more than they gain


def nanoseconds(kernel: Kernel) -> float:
    """A rough estimate of a kernel's time."""
    step, size = kernel.steps[0], math.prod(kernel.shape)
    if step.op == "matmul":
        return size * step.ins[0].shape[-1] / 100
    return size * (len(kernel.loads) + len(kernel.stores) + len(kernel.steps) / 4) / 50 if kernel.is_loop else 0


def _cuts(length: int, parts: int, multiple: int) -> list[range]:
    step = math.ceil(length / parts / multiple) * multiple
    return [range(start, min(start + step, length)) for start in range(0, length, step)]


def _sliced(view: View, dim: int, cut: range) -> View:
    shape = (*view.shape[:dim], len(cut), *view.shape[dim + 1 :])
    return view._replace(offset=view.offset + cut.start * view.strides[dim], shape=shape)


def _longest_enough(shape: Sequence[int], dims: Sequence[int], parts: int) -> int | None:
    """The first of `dims` that divides into nearly equal parts."""
    return next((at for at in dims if shape[at] % parts == 0 or shape[at] >= 8 * parts), None)


def _split_product(step: Step, parts: int) -> list[Kernel]:
    (out,), (a, b) = step.outs, step.ins
    rows, columns = len(out.shape) - 2, len(out.shape) - 1
    # Each part copies the columns of b that it uses, which few rows don't repay.
    dim = _longest_enough(out.shape, range(rows), parts)
    dim = dim if dim is not None else rows if out.shape[rows] >= min(out.shape[columns], 96 * parts) else columns
    return [
        Kernel(
            [
                Step(
                    "matmul",
                    (_sliced(out, dim, cut),),
                    (a if dim == columns else _sliced(a, dim, cut), b if dim == rows else _sliced(b, dim, cut)),
                )
            ]
        )
        for cut in _cuts(out.shape[dim], parts, 16 if dim == columns else 1)
    ]


def _split_loop(kernel: Kernel, parts: int) -> list[Kernel]:
    shape, stores = kernel.shape, kernel.stores
    free = [at for at in range(len(shape)) if all(view.strides[at] for view in stores)]  # not summed over
    dim = _longest_enough(shape, sorted(free, key=lambda at: -abs(stores[0].strides[at])), parts)
    if dim is None:
        return [kernel]
    is_innermost = any(
        abs(view.strides[dim]) == view.dtype.itemsize for view in (*kernel.loads, *stores) if not view.repeats
    )
    return [
        Kernel(
            [step.with_views(functools.partial(_sliced, dim=dim, cut=cut)) for step in kernel.steps],
            [_sliced(view, dim, cut) for view in stores],
        )
        for cut in _cuts(shape[dim], parts, 16 if is_innermost else 1)
    ]


def split(kernel: Kernel, parts: int) -> list[Kernel]:
    if parts == 1 or nanoseconds(kernel) < WORTH_SPLITTING or not kernel.stores:
        return [kernel]
    return _split_loop(kernel, parts) if kernel.is_loop else _split_product(kernel.steps[0], parts)
