"""Matrix products, as tiles of the result that stay in registers.

The last tile in each direction moves back to fit, and so computes some results twice.
"""

from __future__ import annotations

import itertools
import math

from ..ir import Step, View
from .builder import Accumulator, Function

_CACHE_BYTES = 2**16  # a right operand that is larger gets copied a strip at a time


def _tile(rows: int, vectors: int, registers: int) -> tuple[int, int]:
    """The rows and vectors of the tile that covers the result in the fewest cycles."""

    def cycles(tile: tuple[int, int]) -> float:
        height, width = tile
        # A tile is bound by its multiplications, by its loads, or by the latency of one multiplication.
        each = max(height * width, height + 2 * width, 8) + 0.25 * (height + width)
        return math.ceil(rows / height) * math.ceil(vectors / width) * each

    tiles = itertools.product(range(1, min(rows, 8) + 1), range(1, min(vectors, 4) + 1))
    return min((tile for tile in tiles if (tile[0] + 1) * tile[1] + 2 <= registers), key=cycles)


def _pack(f: Function, to: str, pitch: int, origin: str, b: View, count: int) -> None:
    """Copies `count` columns of `b` into one vector for each row, `pitch` bytes apart."""
    depth, (down, across), size, side = b.shape[-2], b.strides[-2:], b.dtype.itemsize, f.lanes
    if across == size or down != size or depth < side:
        with f.loop(depth) as k:
            row = f.load(f.address(origin, [k], [down]), b.dtype, across, count)
            f.store(row, f.address(to, [k], [pitch]), size, side)
        return
    # A transposed matrix is loaded by column, in squares that rounds of interleaving turn over.
    half = side // 2
    interleavings = [[start + lane // 2 + lane % 2 * side for lane in range(side)] for start in (0, half)]
    with f.loop(depth, side) as k:
        k = f.at_most(k, depth - side)
        corner = f.address(origin, [k], [down])
        square = [f.load(f.address(corner, [min(at, count - 1)], [across]), b.dtype, size, side) for at in range(side)]
        for _ in range(side.bit_length() - 1):
            square = [square[at].shuffle(square[at + half], lanes) for at in range(half) for lanes in interleavings]
        corner = f.address(to, [k], [pitch])
        for at, row in enumerate(square):
            f.store(row, f.address(corner, [at], [pitch]), size, side)


def lower_matmul(step: Step, vector_bytes: int, registers: int) -> Function:
    (out,), (a, b) = step.outs, step.ins
    (*batch, rows, columns), depth, dtype, size = out.shape, a.shape[-1], out.dtype, out.dtype.itemsize
    f = Function(min(vector_bytes // size, 1 << (columns - 1).bit_length()))
    count, vector = min(columns, f.lanes), f.lanes * size
    height, width = _tile(rows, math.ceil(columns / f.lanes), registers)
    packs = b.strides[-1] != size or (rows > 4 * height and depth * abs(b.strides[-2]) > _CACHE_BYTES)
    strip = f.scratch(depth * width * vector) if packs else ""

    with f.loops(batch) as indices, f.loop(columns, width * f.lanes) as left:
        out_start, a_start, b_start = (f.address(f.argument(view), indices, view.strides) for view in (out, a, b))
        starts = [f.at_most(f.value(f"add i64 {left}, {at * f.lanes}"), columns - count) for at in range(width)]
        sources, pitch = [f.address(b_start, [start], b.strides[-1:]) for start in starts], b.strides[-2]
        if packs:
            with f.loop(width) as at:
                start = f.at_most(f.value(f"add i64 {left}, {f.value(f'mul i64 {at}, {f.lanes}')}"), columns - count)
                origin = f.address(b_start, [start], b.strides[-1:])
                _pack(f, f.address(strip, [at], [vector]), width * vector, origin, b, count)
            sources, pitch = [f.address(strip, [at], [vector]) for at in range(width)], width * vector

        with f.loop(rows, height) as top:
            top = f.at_most(top, rows - height)
            sums = [[Accumulator(f.constant(0, dtype)) for _ in starts] for _ in range(height)]
            with f.loop(depth) as k:
                from_b = [
                    f.load(f.address(each, [k], [pitch]), dtype, size, f.lanes if packs else count) for each in sources
                ]
                corner = f.address(a_start, [top, k], a.strides[-2:])
                for row, row_sums in enumerate(sums):
                    from_a = f.load(f.address(corner, [row], a.strides[-2:]), dtype, 0, 1)
                    for total, factor in zip(row_sums, from_b):
                        total.set(from_a.call("fmuladd", factor, total.get()))
            corners = [f.address(out_start, [top, start], out.strides[-2:]) for start in starts]
            for row, row_sums in enumerate(sums):
                for total, corner in zip(row_sums, corners):
                    f.store(total.get(), f.address(corner, [row], out.strides[-2:]), size, count)
    return f
