"""The recurrent cells, and the op that runs one over a whole sequence as a single node of the graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core import Array, Op, is_tensor
from ...ops.pointwise import logistic, positive_part
from ...ops.products import as_rows
from ...ops.reduction import total
from ...ops.selection import keep
from ...ops.shape import cat, stack


class Cell(NamedTuple):
    """One step of a recurrent net. `c` is the LSTM's second state, and None for the others.

    step(from_input, from_hidden, h, c) gives the new h and c, and a memo.
    slopes(by_h, by_c, *memo) gives the gradients for the four arguments of `step`; None where there is none.
    """

    gates: int
    step: Callable[..., Any]
    slopes: Callable[..., Any]


def _joined(parts: list[Array], dim: int) -> Array:
    return cat(parts, dim) if is_tensor(parts[0]) else np.concatenate(parts, dim)


def _stacked(parts: list[Array]) -> Array:
    return stack(parts) if is_tensor(parts[0]) else np.array(parts)


def _gates(x: Array, count: int) -> list[Array]:
    width = x.shape[1] // count
    return [x[:, at * width : (at + 1) * width] for at in range(count)]


def _plain(activation: Callable[[Array], Array], slope: Callable[[Array, Array], Array]) -> Cell:
    def step(from_input: Array, from_hidden: Array, h: Array, c: None) -> Any:
        h = activation(from_input + from_hidden)
        return h, None, (h,)

    def slopes(by_h: Array, by_c: None, h: Array) -> Any:
        by_sum = slope(by_h, h)
        return by_sum, by_sum, None, None

    return Cell(1, step, slopes)


def _lstm_step(from_input: Array, from_hidden: Array, h: Array, c: Array) -> Any:
    write, forget, news, read = _gates(from_input + from_hidden, 4)
    write, forget, news, read = logistic(write), logistic(forget), np.tanh(news), logistic(read)
    new_c = forget * c + write * news
    shown = np.tanh(new_c)
    return read * shown, new_c, (write, forget, news, read, c, shown)


def _lstm_slopes(by_h: Array, by_c: Array, *memo: Array) -> Any:
    write, forget, news, read, c, shown = memo
    by_c = by_c + by_h * read * (1 - shown * shown)
    parts = [
        by_c * news * write * (1 - write),
        by_c * c * forget * (1 - forget),
        by_c * write * (1 - news * news),
        by_h * shown * read * (1 - read),
    ]
    by_sum = _joined(parts, 1)
    return by_sum, by_sum, None, by_c * forget


def _gru_step(from_input: Array, from_hidden: Array, h: Array, c: None) -> Any:
    (x_reset, x_hold, x_news), (h_reset, h_hold, h_news) = _gates(from_input, 3), _gates(from_hidden, 3)
    reset, hold = logistic(x_reset + h_reset), logistic(x_hold + h_hold)
    recalled = reset * h_news
    news = np.tanh(x_news + recalled)
    held = hold * (h - news)
    return news + held, None, (reset, hold, news, recalled, held)


def _gru_slopes(by_h: Array, by_c: None, *memo: Array) -> Any:
    reset, hold, news, recalled, held = memo
    let_in = by_h * (1 - hold)
    by_news = let_in * (1 - news * news)
    gates = [by_news * recalled * (1 - reset), let_in * held]
    return _joined([*gates, by_news], 1), _joined([*gates, by_news * reset], 1), by_h * hold, None


CELLS = {
    "RNN_TANH": _plain(np.tanh, lambda g, h: g * (1 - h * h)),
    "RNN_RELU": _plain(positive_part, lambda g, h: keep(g, h != 0)),
    "LSTM": Cell(4, _lstm_step, _lstm_slopes),
    "GRU": Cell(3, _gru_step, _gru_slopes),
}


def _scan(x: Array, h: Array, c: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array, mode: str) -> Any:
    """Runs over x (time, batch, feature). The result has h for each step, and then the last c if there is one."""
    from_inputs = (as_rows(x) @ w_ih.T).reshape(*x.shape[:2], len(w_ih))
    states, memos = [], []
    for from_input in from_inputs if b_ih is None else from_inputs + b_ih:
        from_hidden = h @ w_hh.T
        h, c, memo = CELLS[mode].step(from_input, from_hidden if b_hh is None else from_hidden + b_hh, h, c)
        states.append(h)
        memos.append(memo)
    return _stacked(states if c is None else [*states, c]), states[:-1], memos


def _scan_slopes(g: Array, x: Array, h: Array, w_ih: Array, w_hh: Array, mode: str, states: Any, memos: Any) -> Any:
    by_h, by_c, by_inputs, by_hiddens = None, g[-1] if len(g) > len(x) else None, [], []
    for time in reversed(range(len(x))):
        by_input, by_hidden, direct, by_c = CELLS[mode].slopes(
            g[time] if by_h is None else by_h + g[time], by_c, *memos[time]
        )
        by_h = by_hidden @ w_hh if direct is None else by_hidden @ w_hh + direct
        by_inputs.append(by_input)
        by_hiddens.append(by_hidden)
    by_input, by_hidden = _joined(by_inputs[::-1], 0), _joined(by_hiddens[::-1], 0)
    by_weights = by_input.T @ as_rows(x), by_hidden.T @ _joined([h, *states], 0)
    by_biases = total(by_input, (0,), False), total(by_hidden, (0,), False)
    return (by_input @ w_ih).reshape(x.shape), by_h, by_c, *by_weights, *by_biases


scan = Op("rnn", _scan, keeps=("states", "memos"), joint=_scan_slopes)
