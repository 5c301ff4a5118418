"""The recurrent cells, and the op that runs one over a whole sequence as a single node of the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._tensor import Tensor
from ...core import Array, Op, is_tensor
from ...core.accumulate import sum_op
from ...core.arrays import Shape, as_contiguous, chunks_of
from ...core.blas import product
from ...core.modes import inner
from ...ops.arguments import apply_wide
from ...ops.elementwise.selection import masked, select, where
from ...ops.elementwise.unary import relu_op
from ...ops.movement.shape import cat, stack
from .layers import linear
from .resampling import pad

_LEAST_COLUMNS = 256  # steps are joined until the product for the weight's gradient is this wide


class Cell(NamedTuple):
    """One step of a recurrent net. Its arrays are (feature, batch), so that each gate is one run of memory.

    step(preact, h, c) takes the gates' pre-activations, and gives the new h and c and what to save. Only LSTMs have c.
    vjp(grad_h, grad_c, *saved) gives the gradients for the arguments of `step`, with None where there is none.
    align(ih, hh) moves the rows of W_ih and W_hh, or of their products, to where they add into the pre-activations,
    and split(grad) takes their gradients back out.
    """

    gates: int
    step: Callable[..., Any]
    vjp: Callable[..., Any]
    align: Callable[[Array, Array], tuple[Array, Array]] = lambda ih, hh: (ih, hh)
    split: Callable[[Array], tuple[Array, Array]] = lambda grad: (grad, grad)


def _joined(parts: list[Array], dim: int = 0) -> Array:
    return cat(parts, dim) if is_tensor(parts[0]) else np.concatenate(parts, dim)


def _sigmoid(x: Array) -> Array:
    """The sigmoid, by way of tanh, which NumPy computes twice as fast as exp."""
    out = np.tanh(x * 0.5) * 0.5
    out += 0.5
    return out


def _elman(activation: Callable[[Array], Array], vjp: Callable[[Array, Array], Array]) -> Cell:
    """h' = activation(W_ih x + W_hh h)."""

    def step(preact: Array, h: Array, c: None) -> Any:
        h = activation(preact)
        return h, None, (h,)

    return Cell(1, step, lambda grad_h, grad_c, h: (vjp(grad_h, h), None, None))


def _lstm_step(preact: Array, h: Array, c: Array) -> Any:
    """c' = f * c + i * g and h' = o * tanh(c'). The input, forget and output gates are sigmoids, and g is a tanh."""
    size = len(c)
    i, f = _sigmoid(preact[:size]), _sigmoid(preact[size : 2 * size])
    g, o = np.tanh(preact[2 * size : 3 * size]), _sigmoid(preact[3 * size :])
    ig, fc = i * g, f * c
    c = ig + fc
    tanh_c = np.tanh(c)
    h = o * tanh_c
    return h, c, (i, f, g, o, ig, fc, tanh_c, h)


def _lstm_vjp(grad_h: Array, grad_c: Array, *saved: Array) -> Any:
    i, f, g, o, ig, fc, tanh_c, h = saved
    grad_c = grad_c + grad_h * (o - h * tanh_c)
    grad_old_c, grad_g = grad_c * f, grad_c * i
    grad_preact = [(grad_c - grad_g) * ig, (grad_c - grad_old_c) * fc, grad_g * (1 - g * g), grad_h * h * (1 - o)]
    return _joined(grad_preact), None, grad_old_c


def _gru_step(preact: Array, h: Array, c: None) -> Any:
    """n = tanh(W_in x + r * (W_hn h)) and h' = n + z * (h - n). The reset and update gates r and z are sigmoids."""
    size = len(h)
    r, z = _sigmoid(preact[:size]), _sigmoid(preact[size : 2 * size])
    r_hn = r * preact[3 * size :]
    n = np.tanh(preact[2 * size : 3 * size] + r_hn)
    z_diff = z * (h - n)
    return n + z_diff, None, (r, z, n, r_hn, z_diff)


def _gru_vjp(grad_h: Array, grad_c: None, *saved: Array) -> Any:
    r, z, n, r_hn, z_diff = saved
    grad_old_h = grad_h * z
    grad_n = grad_h - grad_old_h
    grad_in = grad_n * (1 - n * n)
    grad_hn = grad_in * r
    return _joined([(grad_in - grad_hn) * r_hn, grad_n * z_diff, grad_in, grad_hn]), grad_old_h, None


def _gru_align(ih: Array, hh: Array) -> tuple[Array, Array]:
    """r acts on W_hn h alone, so that is a fourth pre-activation, after W_in x."""
    size = len(ih) // 3
    return _joined([ih, masked(ih[:size], False)]), _joined([hh[: 2 * size], masked(hh[:size], False), hh[2 * size :]])


def _gru_split(grad: Array) -> tuple[Array, Array]:
    size = len(grad) // 4
    return grad[: 3 * size], _joined([grad[: 2 * size], grad[3 * size :]])


CELLS = {
    "RNN_TANH": _elman(np.tanh, lambda g, h: g * (1 - h * h)),
    "RNN_RELU": _elman(relu_op, lambda g, h: masked(g, h != 0)),
    "LSTM": Cell(4, _lstm_step, _lstm_vjp),
    "GRU": Cell(3, _gru_step, _gru_vjp, _gru_align, _gru_split),
}


def _transposed(x: Array) -> Array:
    """Between the (batch, feature) of tensors and the (feature, batch) of cells."""
    return None if x is None else as_contiguous(x.mT)


def _stacked(parts: list[Array]) -> Array:
    """An op has one result: each h, and then c if there is one, as (batch, feature) matrices."""
    return as_contiguous(_joined(parts).reshape(len(parts), *parts[0].shape))


def _cell(x: Array, h: Array, c: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array, mode: str) -> Any:
    ih, hh = product(w_ih, x.mT), product(w_hh, h.mT)
    ih, hh = CELLS[mode].align(ih if b_ih is None else ih + b_ih[:, None], hh if b_hh is None else hh + b_hh[:, None])
    h, c, saved = CELLS[mode].step(ih + hh, _transposed(h), _transposed(c))
    return _transposed(h) if c is None else _stacked([h.mT, c.mT]), saved


def _cell_vjp(g: Array, x: Array, h: Array, w_ih: Array, w_hh: Array, mode: str, saved: Any) -> Any:
    grad_h, grad_c = (g, None) if g.ndim == 2 else g
    grad_preact, direct, grad_c = CELLS[mode].vjp(_transposed(grad_h), _transposed(grad_c), *saved)
    ih, hh = CELLS[mode].split(grad_preact)
    grad_h = product(hh.mT, w_hh) if direct is None else product(hh.mT, w_hh) + direct.mT
    grad_parameters = product(ih, x), product(hh, h), sum_op(ih, (1,), False), sum_op(hh, (1,), False)
    return product(ih.mT, w_ih), grad_h, _transposed(grad_c), *grad_parameters


def _if_active(active: Array, new: Array, old: Array) -> Array:
    """A step passes over the sequences that are not `active`, which hold only padding there. None means all are."""
    return new if active is None or new is None else select(active, new, old)


@inner
def _time_step(x: Array, h: Array, c: Array, active: Array, weight: Array, mode: str) -> Any:
    hx = _joined([h, _transposed(x)])
    new_h, new_c, saved = CELLS[mode].step(product(weight, hx), h, c)
    h = _if_active(active, new_h, h)
    return h, _if_active(active, new_c, c), _transposed(h), hx, saved


@inner
def _time_step_vjp(g: Array, grad_h: Array, grad_c: Array, active: Array, w_hh_t: Array, saved: Any, mode: str) -> Any:
    grad_h = _transposed(g) + grad_h
    grad_preact, direct, grad_old_c = CELLS[mode].vjp(grad_h, grad_c, *saved)
    grad_preact = grad_preact if active is None else masked(grad_preact, active)
    grad_old_h = product(w_hh_t, grad_preact)
    grad_old_h = grad_old_h if direct is None else grad_old_h + direct
    return grad_preact, _if_active(active, grad_old_h, grad_h), _if_active(active, grad_old_c, grad_c)


@inner
def _weight_vjp(weight: Array, so_far: Array, grad_preacts: list[Array], hx: list[Array], x_starts: int | None) -> Any:
    """For several steps at once: the weight's gradient so far, and that of x if `x_starts` says where x is in `hx`."""
    grad_preact = _joined(grad_preacts, 1)
    grad = product(grad_preact, _joined(hx, 1).T)
    return grad if so_far is None else so_far + grad, x_starts and product(grad_preact.T, weight[:, x_starts:])


def _rows(active: Array, steps: int) -> list[Array]:
    return [None] * steps if active is None else list(active)


def _scan(x: Array, h: Array, c: Array, weight: Array, active: Array, mode: str, x_needs_grad: bool) -> Any:
    """Runs over x (time, batch, feature), with one matrix product for each step."""
    h, c, steps = _transposed(h), _transposed(c), []
    for row, on in zip(as_contiguous(x), _rows(active, len(x))):
        h, c, *rest = _time_step(row, h, c, on, weight, mode)
        steps.append(rest)
    outputs, hx, saved = map(list, zip(*steps))
    return _stacked(outputs if c is None else [*outputs, _transposed(c)]), hx, saved


def _scan_vjp(
    g: Array, weight: Array, active: Array, mode: str, x_needs_grad: bool, hx: Any, saved: Any, shape: Shape
) -> Any:
    g, steps, width, on = as_contiguous(g), shape[0], g.shape[2], _rows(active, shape[0])
    grad_h, grad_c = masked(_transposed(g[0]), False), _transposed(g[-1]) if len(g) > steps else None
    w_hh_t, grad_weight, grad_x = _transposed(weight[:, :width]), None, []
    for chunk in reversed(chunks_of(steps, shape[1], max(weight.shape[1], _LEAST_COLUMNS))):
        grad_preacts = []
        for time in reversed(range(chunk.start, chunk.stop)):
            grad_preact, grad_h, grad_c = _time_step_vjp(g[time], grad_h, grad_c, on[time], w_hh_t, saved[time], mode)
            grad_preacts.append(grad_preact)
        x_starts = width if x_needs_grad else None
        grad_weight, part = _weight_vjp(weight, grad_weight, grad_preacts[::-1], hx[chunk], x_starts)
        grad_x.append(part)
    grad_input = _joined(grad_x[::-1]).reshape(shape) if x_needs_grad else None
    return grad_input, _transposed(grad_h), _transposed(grad_c), grad_weight


_cell_op = Op("rnn_cell", _cell, keeps=("saved",), joint=_cell_vjp)
_scan_op = Op("rnn", _scan, keeps=("hx", "saved"), joint=_scan_vjp)

State = list[Tensor]  # [h], or for an LSTM [h, c]; each is (batch, feature)


class Recurrence:
    """One layer in one direction, for the time of a call."""

    def __init__(self, mode: str, *weights: Any) -> None:
        self.mode, self.cell = mode, CELLS[mode]
        self.w_ih, self.w_hh, self.b_ih, self.b_hh, self.projection = weights

    def step(self, x: Tensor, state: State) -> State:
        """One step, for which joining the weights would cost more than it saves."""
        h, c = state[0], state[1] if state[1:] else None
        out = apply_wide(_cell_op, x, h, c, self.w_ih, self.w_hh, self.b_ih, self.b_hh, self.mode)
        h, *rest = (out,) if c is None else out
        return [h if self.projection is None else linear(h, self.projection), *rest]

    @functools.cached_property
    def weight(self) -> Tensor:
        """The one matrix that takes (h, x, 1) to the pre-activations."""
        ih, hh = self.cell.align(self.w_ih, self.w_hh)
        biases = [] if self.b_ih is None else [Tensor.add(*self.cell.align(self.b_ih[:, None], self.b_hh[:, None]))]
        return cat([hh, ih, *biases], 1)

    def run(self, x: Tensor, state: State, active: Tensor | None) -> tuple[Tensor, State]:
        """The outputs for x (time, batch, feature), and the last state. `active` (time, batch) is False at padding."""
        if len(x) == 1 or self.projection is not None:
            outputs = []
            for row, on in zip(x, _rows(active, len(x))):
                new = self.step(row, state)
                state = new if on is None else [where(on[:, None], *pair) for pair in zip(new, state)]
                outputs.append(state[0])
            return stack(outputs), state
        steps, c = len(x), state[1] if state[1:] else None
        x = x if self.b_ih is None else pad(x, (0, 1), value=1)
        out = apply_wide(_scan_op, x, state[0], c, self.weight, active, self.mode, x.requires_grad)
        return (out, [out[-1]]) if c is None else (out[:steps], [out[steps - 1], out[steps]])
