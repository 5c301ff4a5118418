"""The recurrent cells, and the op that runs one over a whole sequence as a single node of the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._tensor import Tensor
from ...core import Array, Op, is_eager, is_tensor
from ...core.arrays import Shape, as_contiguous, chunks_of
from ...ops.arguments import apply_wide
from ...ops.elementwise.selection import masked
from ...ops.elementwise.unary import relu_op
from ...ops.movement.shape import cat, stack
from .layers import linear
from .resampling import pad

_LEAST_COLUMNS = 256  # steps are joined until the product for the weight's gradient is this wide


class Cell(NamedTuple):
    """One step of a recurrent net. Its arrays are (feature, batch), so that each gate is one run of memory.

    step(preact, h, c) takes the gates' pre-activations, and gives the new h and c and what to save. Only LSTMs have c.
    vjp(grad_h, grad_c, *saved) gives the gradients for the arguments of `step`, with None where there is none.
    align(ih, hh) moves the rows of W_ih and W_hh, or of their products, to where they add into the pre-activations.
    """

    gates: int
    step: Callable[..., Any]
    vjp: Callable[..., Any]
    align: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] = lambda ih, hh: (ih, hh)


def _joined(parts: list[Array], dim: int = 0) -> Array:
    return cat(parts, dim) if is_tensor(parts[0]) else np.concatenate(parts, dim)


def _sigmoid(x: Array) -> Array:
    """The sigmoid, by way of tanh, which NumPy computes twice as fast as exp."""
    out = np.tanh(x * 0.5) * 0.5
    out += 0.5
    return out


def _two_sigmoids(preact: Array) -> tuple[Array, Array]:
    """Two gates: in one go for NumPy, and apart for the compiler, which fuses loops of one size."""
    n = len(preact) // 2
    if not is_eager(preact):
        return _sigmoid(preact[:n]), _sigmoid(preact[n:])
    both = _sigmoid(preact)
    return both[:n], both[n:]


def _elman(activation: Callable[[Array], Array], vjp: Callable[[Array, Array], Array]) -> Cell:
    """h' = activation(W_ih x + W_hh h)."""

    def step(preact: Array, h: Array, c: None) -> Any:
        h = activation(preact)
        return h, None, (h,)

    return Cell(1, step, lambda grad_h, grad_c, h: (vjp(grad_h, h), None, None))


def _lstm_step(preact: Array, h: Array, c: Array) -> Any:
    """c' = f * c + i * g and h' = o * tanh(c'). The input, forget and output gates are sigmoids, and g is a tanh."""
    size = len(c)
    i, f = _two_sigmoids(preact[: 2 * size])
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
    r, z = _two_sigmoids(preact[: 2 * size])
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


def _gru_align(ih: Tensor, hh: Tensor) -> tuple[Tensor, Tensor]:
    """r acts on W_hn h alone, so that is a fourth pre-activation, after W_in x."""
    size = len(ih) // 3
    ih_zeros, hh_zeros = (each.new_zeros(size, each.shape[1]) for each in (ih, hh))
    return cat([ih, ih_zeros]), cat([hh[: 2 * size], hh_zeros, hh[2 * size :]])


CELLS = {
    "RNN_TANH": _elman(np.tanh, lambda g, h: g * (1 - h * h)),
    "RNN_RELU": _elman(relu_op, lambda g, h: masked(g, h != 0)),
    "LSTM": Cell(4, _lstm_step, _lstm_vjp),
    "GRU": Cell(3, _gru_step, _gru_vjp, _gru_align),
}


def _transposed(x: Array) -> Array:
    """Between the (batch, feature) of tensors and the (feature, batch) of cells."""
    return None if x is None else as_contiguous(x.mT)


def _results(states: list[Array], c: Array) -> Array:
    """An op has one result: each h, and then c if there is one, stacked as (batch, feature) matrices."""
    parts = [each.mT for each in (states if c is None else [*states, c])]
    if is_eager(parts[0]):
        return np.array(parts)  # faster than np.stack
    if is_tensor(parts[0]):
        return stack(parts)
    return np.stack(parts, out=np.empty_like(states[0], shape=(len(parts), *parts[0].shape), order="C"))


def _step(preact: Array, h: Array, c: Array, mode: str) -> Any:
    h, c, saved = CELLS[mode].step(as_contiguous(preact), _transposed(h), _transposed(c))
    return _results([h], c), saved


def _step_vjp(g: Array, mode: str, saved: Any) -> Any:
    grad_preact, grad_h, grad_c = CELLS[mode].vjp(_transposed(g[0]), _transposed(g[1]) if len(g) > 1 else None, *saved)
    return grad_preact, _transposed(grad_h), _transposed(grad_c)


def _scan(x: Array, h: Array, c: Array, weight: Array, mode: str, x_needs_grad: bool) -> Any:
    """Runs over x (time, batch, feature), with one matrix product for each step."""
    x, h, c = _transposed(x), _transposed(h), _transposed(c)
    hx, states, saved = [], [], []
    for time in range(len(x)):
        hx.append(_joined([h, x[time]]))
        h, c, step_saved = CELLS[mode].step(weight @ hx[-1], h, c)
        states.append(h)
        saved.append(step_saved)
    return _results(states, c), hx, saved


def _scan_vjp(g: Array, weight: Array, mode: str, x_needs_grad: bool, hx: Any, saved: Any, shape: Shape) -> Any:
    vjp, steps, width = CELLS[mode].vjp, shape[0], g.shape[2]
    g, w_hh_t = _transposed(g), _transposed(weight[:, :width])
    grad_h, grad_c, grad_x, grad_weight = 0, g[-1] if len(g) > steps else None, [], None
    for chunk in reversed(chunks_of(steps, shape[1], max(weight.shape[1], _LEAST_COLUMNS))):
        grad_steps = []
        for time in reversed(range(chunk.start, chunk.stop)):
            grad_preact, direct, grad_c = vjp(g[time] + grad_h, grad_c, *saved[time])
            grad_h = w_hh_t @ grad_preact if direct is None else w_hh_t @ grad_preact + direct
            grad_steps.append(grad_preact)
        grad_preact = _joined(grad_steps[::-1], 1)
        part = grad_preact @ _joined(hx[chunk], 1).T
        grad_weight = part if grad_weight is None else grad_weight + part
        grad_x += [grad_preact.T @ weight[:, width:]] if x_needs_grad else []
    grad_input = _joined(grad_x[::-1]).reshape(shape) if grad_x else None
    return grad_input, _transposed(grad_h), _transposed(grad_c), grad_weight


_step_op = Op("rnn_cell", _step, keeps=("saved",), joint=_step_vjp)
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
        ih, hh = self.cell.align(linear(x, self.w_ih, self.b_ih).t(), linear(h, self.w_hh, self.b_hh).t())
        h, *rest = apply_wide(_step_op, ih + hh, h, c, self.mode)
        return [h if self.projection is None else linear(h, self.projection), *rest]

    @functools.cached_property
    def weight(self) -> Tensor:
        """The one matrix that takes (h, x, 1) to the pre-activations."""
        ih, hh = self.cell.align(self.w_ih, self.w_hh)
        biases = [] if self.b_ih is None else [Tensor.add(*self.cell.align(self.b_ih[:, None], self.b_hh[:, None]))]
        return cat([hh, ih, *biases], 1)

    def run(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        """The outputs for x (time, batch, feature), and the last state."""
        if len(x) == 1 or self.projection is not None:
            outputs = []
            for row in x:
                state = self.step(row, state)
                outputs.append(state[0])
            return stack(outputs), state
        steps, c = len(x), state[1] if state[1:] else None
        x = x if self.b_ih is None else pad(x, (0, 1), value=1)
        out = apply_wide(_scan_op, x, state[0], c, self.weight, self.mode, x.requires_grad)
        return (out, [out[-1]]) if c is None else (out[:steps], [out[steps - 1], out[steps]])
