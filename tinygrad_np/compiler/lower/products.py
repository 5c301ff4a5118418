"""Small matrix products, as tiles of the result that stay in registers."""

from __future__ import annotations

import itertools
import math

from ..ir import Step
from .builder import Accumulator, Function


def _tile(rows: int, vectors: int, registers: int) -> tuple[int, int]:
    """The rows and vectors of the tile that covers the result in the fewest cycles."""

    def cycles(tile: tuple[int, int]) -> float:
        height, width = tile
        # A tile is bound by its multiplications, by its loads, or by the latency of one multiplication.
        each = max(height * width, height + 2 * width, 8) + 0.25 * (height + width)
        return math.ceil(rows / height) * math.ceil(vectors / width) * each

    tiles = itertools.product(range(1, min(rows, 8) + 1), range(1, min(vectors, 8) + 1))
    return min((tile for tile in tiles if (tile[0] + 1) * tile[1] + 2 <= registers), key=cycles)


def lower_matmul(step: Step, vector_bytes: int, registers: int) -> Function:
    """The last tile in each direction moves back to fit, and so computes some results twice."""
    (out,), (a, b) = step.outs, step.ins
    (*batch, rows, columns), dtype, size = out.shape, out.dtype, out.dtype.itemsize
    f = Function(min(vector_bytes // size, 1 << (columns - 1).bit_length()))
    count = min(columns, f.lanes)
    height, width = _tile(rows, math.ceil(columns / f.lanes), registers)
    with f.loops(batch) as indices:
        out_start, a_start, b_start = (f.address(f.argument(view), indices, view.strides) for view in (out, a, b))
        with f.loop(columns, width * f.lanes) as left, f.loop(rows, height) as top:
            top = f.at_most(top, rows - height)
            starts = [f.at_most(f.value(f"add i64 {left}, {at * f.lanes}"), columns - count) for at in range(width)]
            sums = [[Accumulator(f.constant(0, dtype)) for _ in starts] for _ in range(height)]
            with f.loop(a.shape[-1]) as k:
                from_b = [
                    f.load(f.address(b_start, [k, start], b.strides[-2:]), dtype, size, count) for start in starts
                ]
                corner = f.address(a_start, [top, k], a.strides[-2:])
                for row, row_sums in enumerate(sums):
                    from_a = f.load(f.address(corner, [row], a.strides[-2:]), dtype, 0, 1)
                    for total, vector in zip(row_sums, from_b):
                        total.set(from_a.call("fmuladd", vector, total.get()))
            corners = [f.address(out_start, [top, start], out.strides[-2:]) for start in starts]
            for row, row_sums in enumerate(sums):
                for total, corner in zip(row_sums, corners):
                    f.store(total.get(), f.address(corner, [row], out.strides[-2:]), size, count)
    return f


def lower_transpose(step: Step, vector_bytes: int) -> Function:
    """Copies a matrix into rows, in square blocks that are loaded by column and turned over in registers."""
    (out,), (source,) = step.outs, step.ins
    (*batch, rows, columns), size = out.shape, out.dtype.itemsize
    f = Function(min(vector_bytes // size, 1 << min(rows, columns).bit_length() - 1))
    side, half = f.lanes, f.lanes // 2
    interleavings = [[start + lane // 2 + lane % 2 * side for lane in range(side)] for start in (0, half)]
    with f.loops(batch) as indices, f.loop(columns, side) as left, f.loop(rows, side) as top:
        corner = [*indices, f.at_most(top, rows - side), f.at_most(left, columns - side)]
        to, origin = (f.address(f.argument(view), corner, view.strides) for view in (out, source))
        row_step, column_step = source.strides[-2:]
        block = [f.load(f.address(origin, [at], [column_step]), out.dtype, row_step, side) for at in range(side)]
        for _ in range(side.bit_length() - 1):
            block = [block[at].shuffle(block[at + half], lanes) for at in range(half) for lanes in interleavings]
        for at, row in enumerate(block):
            f.store(row, f.address(to, [at], out.strides[-2:]), size, side)
    return f
