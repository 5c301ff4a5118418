"""Matrix products, as tiles of the result that stay in registers.

The last tile in each direction moves back to fit, and so computes some results twice.
"""

from __future__ import annotations

import itertools
import math

from ..ir import Instruction, View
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


def lower_transpose(out: View, source: View, vector_bytes: int) -> Function:
    """Copies matrices that lie by columns to ones that lie by rows."""
    *batch, rows, columns = out.shape
    f = Function(min(vector_bytes // out.dtype.itemsize, 1 << (min(rows, columns).bit_length() - 1)))
    with f.loops(batch) as indices, f.loop(columns, f.lanes) as left:
        corner = [*indices, "0", f.at_most(left, columns - f.lanes)]
        to, origin = (f.address(f.argument(view), corner, view.strides) for view in (out, source))
        _pack(f, to, out.strides[-2], origin, source, f.lanes)
    return f


def lower_matmul(inst: Instruction, vector_bytes: int, registers: int) -> Function:
    outs, (lefts, rights) = inst.outs, inst.factors
    out, a, b = outs[0], lefts[0], rights[0]
    (*batch, rows, columns), depth, dtype, size = out.shape, a.shape[-1], out.dtype, out.dtype.itemsize
    f = Function(min(vector_bytes // size, 1 << (columns - 1).bit_length()))
    count, vector = min(columns, f.lanes), f.lanes * size
    height, width = _tile(rows * len(outs) if rows <= 4 else rows, math.ceil(columns / f.lanes), registers)
    span, height = max(height // rows, 1), min(height, rows)  # a tile may span several low blocks
    is_spread = len(rights) * depth * abs(b.strides[-2]) > _CACHE_BYTES
    # Pieces are mostly shifts of one run, which share their lines unless these crowd into a few sets of the cache.
    passes = 12 if len(rights) > 1 and b.strides[-2] % 1024 else 4
    packs = b.strides[-1] != size or (len(outs) * rows > passes * span * height and is_spread)
    pitch = width * vector if packs else b.strides[-2]
    strip = f.scratch(len(rights) * depth * pitch) if packs else ""

    with f.loops(batch) as indices, f.loop(columns, width * f.lanes) as left:
        starts = [f.at_most(f.value(f"add i64 {left}, {at * f.lanes}"), columns - count) for at in range(width)]
        if packs:
            with f.loop(len(rights)) as term, f.loop(width) as at:
                start = f.at_most(f.value(f"add i64 {left}, {f.value(f'mul i64 {at}, {f.lanes}')}"), columns - count)
                origin = f.address(f.one_of(rights, term), [*indices, 0, start], b.strides)
                _pack(f, f.address(strip, [term, at], [depth * pitch, vector]), pitch, origin, b, count)

        with f.loop(len(outs), span) as first, f.loop(rows, height) as top:
            first, top = f.at_most(first, len(outs) - span), f.at_most(top, rows - height)
            blocks = [f.value(f"add i64 {first}, {at}") for at in range(span)]
            sums = [[Accumulator(f.constant(0, dtype)) for _ in starts] for _ in range(span * height)]
            with f.loop(len(rights)) as term:
                pieces = [f.value(f"add i64 {term}, {f.value(f'mul i64 {each}, {len(rights)}')}") for each in blocks]
                a_starts = [f.address(f.one_of(lefts, each), [*indices, top], a.strides) for each in pieces]
                if packs:
                    sources = [f.address(strip, [term, at], [depth * pitch, vector]) for at in range(width)]
                else:
                    b_start = f.address(f.one_of(rights, term), indices, b.strides)
                    sources = [f.address(b_start, [start], [size]) for start in starts]
                with f.loop(depth) as k:
                    used = f.lanes if packs else count
                    from_b = [f.load(f.address(each, [k], [pitch]), dtype, size, used) for each in sources]
                    corners = [f.address(each, [k], a.strides[-1:]) for each in a_starts]
                    for (corner, row), row_sums in zip(itertools.product(corners, range(height)), sums):
                        from_a = f.load(f.address(corner, [row], a.strides[-2:]), dtype, 0, 1)
                        for total, factor in zip(row_sums, from_b):
                            total.set(from_a.call("fmuladd", factor, total.get()))
            corners = [f.address(f.one_of(outs, each), [*indices, top], out.strides) for each in blocks]
            for (corner, row), row_sums in zip(itertools.product(corners, range(height)), sums):
                for total, start in zip(row_sums, starts):
                    f.store(total.get(), f.address(corner, [start, row], [size, out.strides[-2]]), size, count)
    return f
