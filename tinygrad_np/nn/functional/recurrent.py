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

    step(sums, h, c) gives the new h and c, and a memo. Only an LSTM has a c.
    slopes(by_h, by_c, *memo) gives the gradients for the arguments of `step`, with None where there is none.
    place(from_input, from_hidden) moves the rows of two weights, or their products, to where they add into the sums.
    """

    gates: int
    step: Callable[..., Any]
    slopes: Callable[..., Any]
    place: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] = lambda from_input, from_hidden: (from_input, from_hidden)


def _joined(parts: list[Array], dim: int = 0) -> Array:
    return cat(parts, dim) if is_tensor(parts[0]) else np.concatenate(parts, dim)


def _gate(x: Array) -> Array:
    """The sigmoid, by way of tanh, which NumPy computes twice as fast as exp."""
    out = np.tanh(x * 0.5) * 0.5
    out += 0.5
    return out


def _gates(sums: Array) -> tuple[Array, Array]:
    """Two gates: in one go for NumPy, and apart for the compiler, which fuses loops of one size."""
    n = len(sums) // 2
    if not is_eager(sums):
        return _gate(sums[:n]), _gate(sums[n:])
    both = _gate(sums)
    return both[:n], both[n:]


def _plain(activation: Callable[[Array], Array], slope: Callable[[Array, Array], Array]) -> Cell:
    def step(sums: Array, h: Array, c: None) -> Any:
        h = activation(sums)
        return h, None, (h,)

    return Cell(1, step, lambda by_h, by_c, h: (slope(by_h, h), None, None))


def _lstm_step(sums: Array, h: Array, c: Array) -> Any:
    n = len(c)
    write, forget = _gates(sums[: 2 * n])
    news, read = np.tanh(sums[2 * n : 3 * n]), _gate(sums[3 * n :])
    written, kept = write * news, forget * c
    c = written + kept
    shown = np.tanh(c)
    h = read * shown
    return h, c, (write, forget, news, read, written, kept, shown, h)


def _lstm_vjp(by_h: Array, by_c: Array, *memo: Array) -> Any:
    write, forget, news, read, written, kept, shown, h = memo
    by_c = by_c + by_h * (read - h * shown)
    by_old_c, by_news = by_c * forget, by_c * write
    by_gates = (by_c - by_news) * written, (by_c - by_old_c) * kept, by_news * (1 - news * news), by_h * h * (1 - read)
    return _joined([*by_gates]), None, by_old_c


def _gru_step(sums: Array, h: Array, c: None) -> Any:
    n = len(h)
    reset, hold = _gates(sums[: 2 * n])
    recalled = reset * sums[3 * n :]
    news = np.tanh(sums[2 * n : 3 * n] + recalled)
    held = hold * (h - news)
    return news + held, None, (reset, hold, news, recalled, held)


def _gru_vjp(by_h: Array, by_c: None, *memo: Array) -> Any:
    reset, hold, news, recalled, held = memo
    by_old_h = by_h * hold
    let_in = by_h - by_old_h
    by_news = let_in * (1 - news * news)
    by_recall = by_news * reset
    return _joined([(by_news - by_recall) * recalled, let_in * held, by_news, by_recall]), by_old_h, None


def _gru_place(from_input: Tensor, from_hidden: Tensor) -> tuple[Tensor, Tensor]:
    """The reset gate acts on the hidden state's share of the news alone, so that share gets a fourth sum."""
    n = len(from_input) // 3
    gap_in, gap_hidden = (each.new_zeros(n, each.shape[1]) for each in (from_input, from_hidden))
    return cat([from_input, gap_in]), cat([from_hidden[: 2 * n], gap_hidden, from_hidden[2 * n :]])


CELLS = {
    "RNN_TANH": _plain(np.tanh, lambda g, h: g * (1 - h * h)),
    "RNN_RELU": _plain(relu_op, lambda g, h: masked(g, h != 0)),
    "LSTM": Cell(4, _lstm_step, _lstm_vjp),
    "GRU": Cell(3, _gru_step, _gru_vjp, _gru_place),
}


def _turned(x: Array) -> Array:
    """Between the (batch, feature) of tensors and the (feature, batch) of cells."""
    return None if x is None else as_contiguous(x.mT)


def _results(states: list[Array], c: Array) -> Array:
    """An op has one result: each h, and then c if there is one, stacked as (batch, feature) matrices."""
    parts = [each.mT for each in (states if c is None else [*states, c])]
    if is_eager(parts[0]):
        return np.array(parts)  # faster than np.stack
    return (
        stack(parts)
        if is_tensor(parts[0])
        else np.stack(parts, out=np.empty_like(states[0], shape=(len(parts), *parts[0].shape), order="C"))
    )


def _step(sums: Array, h: Array, c: Array, mode: str) -> Any:
    h, c, memo = CELLS[mode].step(as_contiguous(sums), _turned(h), _turned(c))
    return _results([h], c), memo


def _step_vjp(g: Array, mode: str, memo: Any) -> Any:
    by_sums, by_h, by_c = CELLS[mode].slopes(_turned(g[0]), _turned(g[1]) if len(g) > 1 else None, *memo)
    return by_sums, _turned(by_h), _turned(by_c)


def _scan(x: Array, h: Array, c: Array, weight: Array, mode: str, x_is_tracked: bool) -> Any:
    """Runs over x (time, batch, feature), with one matrix product for each step."""
    x, h, c = _turned(x), _turned(h), _turned(c)
    sources, states, memos = [], [], []
    for time in range(len(x)):
        sources.append(_joined([h, x[time]]))
        h, c, memo = CELLS[mode].step(weight @ sources[-1], h, c)
        states.append(h)
        memos.append(memo)
    return _results(states, c), sources, memos


def _scan_vjp(g: Array, weight: Array, mode: str, x_is_tracked: bool, sources: Any, memos: Any, shape: Shape) -> Any:
    slopes, steps, width = CELLS[mode].slopes, shape[0], g.shape[2]
    g, to_hidden = _turned(g), _turned(weight[:, :width])
    by_h, by_c, by_x, by_weight = 0, g[-1] if len(g) > steps else None, [], None
    for span in reversed(chunks_of(steps, shape[1], max(weight.shape[1], _LEAST_COLUMNS))):
        by_steps = []
        for time in reversed(range(span.start, span.stop)):
            by_sums, direct, by_c = slopes(g[time] + by_h, by_c, *memos[time])
            by_h = to_hidden @ by_sums if direct is None else to_hidden @ by_sums + direct
            by_steps.append(by_sums)
        by_sums = _joined(by_steps[::-1], 1)
        share = by_sums @ _joined(sources[span], 1).T
        by_weight = share if by_weight is None else by_weight + share
        by_x += [by_sums.T @ weight[:, width:]] if x_is_tracked else []
    return _joined(by_x[::-1]).reshape(shape) if by_x else None, _turned(by_h), _turned(by_c), by_weight


_step_op = Op("rnn_cell", _step, keeps=("memo",), joint=_step_vjp)
_scan_op = Op("rnn", _scan, keeps=("sources", "memos"), joint=_scan_vjp)

State = list[Tensor]  # [h], or for an LSTM [h, c]; each is (batch, feature)


class Recurrence:
    """One layer in one direction, for the time of a call."""

    def __init__(self, mode: str, *weights: Any) -> None:
        self.mode, self.cell = mode, CELLS[mode]
        self.w_ih, self.w_hh, self.b_ih, self.b_hh, self.projection = weights

    def step(self, x: Tensor, state: State) -> State:
        """One step, for which joining the weights would cost more than it saves."""
        h, c = state[0], state[1] if state[1:] else None
        from_input, from_hidden = self.cell.place(
            linear(x, self.w_ih, self.b_ih).t(), linear(h, self.w_hh, self.b_hh).t()
        )
        h, *rest = apply_wide(_step_op, from_input + from_hidden, h, c, self.mode)
        return [h if self.projection is None else linear(h, self.projection), *rest]

    @functools.cached_property
    def weight(self) -> Tensor:
        """The one matrix that takes (h, x, 1) to the sums."""
        from_input, from_hidden = self.cell.place(self.w_ih, self.w_hh)
        biases = [] if self.b_ih is None else [Tensor.add(*self.cell.place(self.b_ih[:, None], self.b_hh[:, None]))]
        return cat([from_hidden, from_input, *biases], 1)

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
