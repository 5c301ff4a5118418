"""Lays a matrix product out in blocks: the pieces of an operand that was concatenated, or parts of a great depth."""

from __future__ import annotations

import math

from .ir import Step, View
from .tape import Tape

DEEPEST = 1024  # so that a strip of the right operand stays in the cache


def product(tape: Tape, out: View, a: View, b: View) -> None:
    """out = a @ b, which `out` must not overlap."""

    def pieces(view: View, dim: int) -> list[View]:
        found = tape.pieces(view, dim)
        is_usable = not any(map(out.overlaps, found)) and view.dtype.itemsize in found[0].strides[-2:]
        return [each.broadcast((*out.shape[:-2], *each.shape[-2:])) for each in (found if is_usable else [view])]

    rows, lefts, rights = pieces(a, -2), pieces(a, -1), pieces(b, -2)
    a, b = (each.broadcast((*out.shape[:-2], *each.shape[-2:])) for each in (a, b))
    if len(rows) > 1:
        return _stacked(tape, out, rows, b)
    if len(rights) == 1:
        rights = b.pieces(-2, len(lefts))
    return _summed(tape, out, lefts if len(lefts) == len(rights) else a.pieces(-1, len(rights)), rights)


def _summed(tape: Tape, out: View, lefts: list[View], rights: list[View]) -> None:
    """The sum of the products of pairs."""
    if len(rights) == 1:
        return _stacked(tape, out, lefts, rights[0])
    if len(rights) * rights[0].shape[-2] <= DEEPEST:
        return tape.add(Step("matmul", (out,), (*lefts, *rights)))
    half, other = len(rights) // 2, View.fresh(out.shape, out.dtype)
    _summed(tape, out, lefts[:half], rights[:half])
    _summed(tape, other, lefts[half:], rights[half:])
    return tape.elementwise("add", out, [out, other], [out.dtype] * 2)


def _stacked(tape: Tape, out: View, rows: list[View], b: View) -> None:
    """The products of several blocks of rows with one matrix."""
    depth = b.shape[-2]
    if depth <= DEEPEST:
        return tape.add(Step("matmul", tuple(out.pieces(-2, len(rows))), (*rows, b)))

    # A deeper one is a sum of shallow ones: a batch of equal depth for threads to share, and one for the rest.
    parts = 2 * math.ceil(depth / DEEPEST / 2)
    each, rest = divmod(depth, parts)

    def batch(view: View, dim: int) -> View:
        first = view.sliced(dim, range(rest, rest + each))
        return first._replace(shape=(parts, *first.shape), strides=(each * view.strides[dim], *view.strides))

    partial = View.fresh((parts + bool(rest), *out.shape), out.dtype)
    _stacked(tape, partial.sliced(0, range(parts)), [batch(a, -1) for a in rows], batch(b, -2))
    if rest:
        last = partial.sliced(0, range(parts, parts + 1)).broadcast(out.shape)
        _stacked(tape, last, [a.sliced(-1, range(rest)) for a in rows], b.sliced(-2, range(rest)))
    return tape.reduce("add", out.broadcast((1, *out.shape)), partial)
