"""Recurrent layers, and their single steps as cells."""

from __future__ import annotations

import itertools
import warnings
from typing import Any

from ..._tensor import Tensor
from ...core import apply, dtypes, is_tensor
from ...core.devices import Device
from ...core.overrides import refuses_overrides
from ...ops.arguments import require_floating, require_same_dtype, require_tensor
from ...ops.creation import arange, tensor
from ...ops.inplace import put
from ...ops.movement.shape import cat, stack
from .. import functional as F
from .. import init
from ..functional.layers import check_probability
from ..functional.recurrent import CELLS, Recurrence, State
from ..utils.rnn import PackedSequence
from .helpers import add_parameter, changed
from .module import Module

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell"]

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
_LEAST_WIDTH = 8  # a step on fewer sequences takes nearly as long
Span = tuple[Tensor, Tensor | None]  # (time, batch, feature), and a mask (time, batch) if some of that is padding


def _rnn_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"Unknown nonlinearity '{nonlinearity}'. Select from 'tanh' or 'relu'.")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    _tg_mode: Any  # a key of CELLS
    _tg_proj_size: Any = 0

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _tg_add_weights(self, suffix: str, inputs: int, device: Device, dtype: dtypes.dtype | None) -> None:
        rows = CELLS[self._tg_mode].gates * self.hidden_size
        bias, projection = self.bias and (rows,), self._tg_proj_size and (self._tg_proj_size, self.hidden_size)
        shapes = (rows, inputs), (rows, self._tg_proj_size or self.hidden_size), bias, bias, projection
        for name, shape in zip(_WEIGHTS, shapes):
            if shape:
                add_parameter(self, name + suffix, shape, device, dtype)

    def reset_parameters(self) -> None:
        """Draws everything from ±1 / sqrt(hidden_size)."""
        bound = max(self.hidden_size, 1) ** -0.5
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _tg_first_state(self, input: Tensor, hx: Any, *leading: int) -> State:
        """`hx`, checked, or zeros."""
        if (width := input._array.shape[-1]) != self.input_size:
            raise RuntimeError(f"input.size(-1) must be equal to input_size. Expected {self.input_size}, got {width}")
        widths = [self._tg_proj_size or self.hidden_size, self.hidden_size][: 2 if self._tg_mode == "LSTM" else 1]
        shapes = [(*leading, width) for width in widths]
        if hx is None:
            return [input.new_zeros(shape) for shape in shapes]
        state = _listed(hx)
        found = [require_tensor(type(self).__name__, each)._array.shape for each in state]
        if found != shapes:
            raise RuntimeError(f"Expected hidden sizes {shapes} for an input of shape {list(input.shape)}, got {found}")
        return state

    def _tg_recurrence(self, suffix: str, input: Tensor, state: State) -> Recurrence:
        weights = [getattr(self, name + suffix, None) for name in _WEIGHTS]
        require_same_dtype(type(self).__name__, require_floating(type(self).__name__, input), *weights, *state)
        return Recurrence(self._tg_mode, *weights)

    def _tg_summary(self, **defaults: Any) -> str:
        return ", ".join([f"{self.input_size}, {self.hidden_size}", *changed(self, **defaults)])


def _listed(hx: Any) -> State:
    return [hx] if is_tensor(hx) else list(hx)


def _returned(state: State) -> Any:
    return state[0] if len(state) == 1 else tuple(state)


class _Cell(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        if not bias:
            self.bias_ih = self.bias_hh = None
        self._tg_add_weights("", input_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        if require_tensor(type(self).__name__, input).ndim not in (1, 2):
            raise ValueError(f"{type(self).__name__}: Expected input to be 1D or 2D, got {input.ndim}D instead")
        state = self._tg_first_state(input, hx, *input._array.shape[:-1])
        step = self._tg_recurrence("", input, state).step
        if input.ndim == 1:
            return _returned([each[0] for each in step(input[None], [each[None] for each in state])])
        return _returned(step(input, state))

    def extra_repr(self) -> str:
        return self._tg_summary(bias=True, nonlinearity="tanh")


class RNNCell(_Cell):
    """One step of an `RNN`."""

    _tg_mode = property(lambda self: _rnn_mode(self.nonlinearity))

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(_Cell):
    """One step of an `LSTM`. It takes and returns (h, c)."""

    _tg_mode = "LSTM"


class GRUCell(_Cell):
    """One step of a `GRU`."""

    _tg_mode = "GRU"


@refuses_overrides(
    "check_input", "check_hidden_size", "check_forward_args", "get_expected_hidden_size", "get_expected_cell_size",
    "_init_flat_weights", "_update_flat_weights", "_weights_have_changed",
)  # fmt: skip
class _Layers(_Recurrent):
    """A stack of layers. Each runs over spans of time in which the batch has one width; a plain batch is one span."""

    _tg_mode = property(lambda self: self.mode)
    _tg_proj_size = property(lambda self: self.proj_size)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        check_probability(dropout)
        if min(input_size, hidden_size, num_layers) < 1:
            raise ValueError(f"sizes must be greater than zero, got {input_size=}, {hidden_size=} and {num_layers=}")
        if not 0 <= proj_size < (hidden_size if self.mode == "LSTM" else 1):
            raise ValueError(f"proj_size is only for an LSTM, and must be smaller than hidden_size; got {proj_size}")
        if dropout and num_layers == 1:
            warnings.warn("dropout acts between layers, so it expects num_layers greater than 1", stacklevel=2)
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        for layer in range(num_layers):
            inputs = (proj_size or hidden_size) * (1 + bidirectional) if layer else input_size
            for suffix in self.__suffixes(layer):
                self._tg_add_weights(suffix, inputs, device, dtype)
        self.flatten_parameters()
        self.reset_parameters()

    def __suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        suffixes = [suffix for layer in range(self.num_layers) for suffix in self.__suffixes(layer)]
        return [[getattr(self, name + end) for name in _WEIGHTS if hasattr(self, name + end)] for end in suffixes]

    def flatten_parameters(self) -> None:
        """Does nothing: in PyTorch it prepares the weights for a GPU."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            return self.__forward_packed(input, hx)
        if require_tensor(type(self).__name__, input).ndim not in (2, 3):
            raise ValueError(f"{type(self).__name__}: Expected input to be 2D or 3D, got {input.ndim}D instead")
        batched = input.ndim == 3
        x = input.transpose(0, 1) if self.batch_first and batched else input
        if not len(x):
            raise RuntimeError("Expected sequence length to be larger than 0 in RNN")
        state = self._tg_first_state(input, hx, self.num_layers * (1 + self.bidirectional), *x.shape[1:-1])
        if not batched:
            x, state = x.unsqueeze(1), [each.unsqueeze(1) for each in state]
        [(out, _)], state = self.__run_layers([(x, None)], state if hx is None else self.__permuted(state, None))
        if not batched:
            out, state = out.squeeze(1), [each.squeeze(1) for each in state]
        return out.transpose(0, 1) if self.batch_first and batched else out, self.permute_hidden(_returned(state), None)

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """The state, with its batch in another order."""
        return hx if permutation is None else _returned([each.index_select(1, permutation) for each in _listed(hx)])

    def __permuted(self, state: State, order: Tensor | None) -> State:
        return _listed(self.permute_hidden(_returned(state), order))

    def __forward_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        data, batch_sizes, order, inverse = input
        if data.ndim != 2:
            raise RuntimeError(f"packed data must have 2 dimensions, got shape {list(data.shape)}")
        sizes = batch_sizes.tolist()
        state = self._tg_first_state(data, hx, self.num_layers * (1 + self.bidirectional), sizes[0])
        spans = _padded_spans(data, sizes)
        spans, state = self.__run_layers(spans, state if hx is None else self.__permuted(state, order))
        output = input._replace(data=cat([x.flatten(0, 1) if active is None else x[active] for x, active in spans]))
        return output, self.permute_hidden(_returned(state), inverse)

    def __run_layers(self, spans: list[Span], first: State) -> tuple[list[Span], State]:
        last: list[State] = []
        for layer in range(self.num_layers):
            if layer:
                spans = [(F.dropout(x, self.dropout, self.training), active) for x, active in spans]
            directions = []
            for backwards, suffix in enumerate(self.__suffixes(layer)):
                state = [each[len(last)] for each in first]
                outputs, state = self.__run_spans(_reversed(spans) if backwards else spans, state, suffix)
                directions.append([each.flip(0) for each in reversed(outputs)] if backwards else outputs)
                last.append(state)
            outputs = [cat(pair, 2) for pair in zip(*directions)] if self.bidirectional else directions[0]
            spans = [(output, active) for output, (_, active) in zip(outputs, spans)]
        return spans, [stack(each) for each in zip(*last)]

    def __run_spans(self, spans: list[Span], state: State, suffix: str) -> tuple[list[Tensor], State]:
        """Sequences that a span leaves out keep their state."""
        outputs, batch, recurrence = [], len(state[0]), self._tg_recurrence(suffix, spans[0][0], state)
        for x, active in spans:
            width = x.shape[1]
            output, running = recurrence.run(x, state if width == batch else [each[:width] for each in state], active)
            outputs.append(output)
            state = running if width == batch else [cat([new, old[width:]]) for new, old in zip(running, state)]
        return outputs, state

    def extra_repr(self) -> str:
        return self._tg_summary(proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False)


def _reversed(spans: list[Span]) -> list[Span]:
    return [(x.flip(0), active if active is None else active.flip(0)) for x, active in reversed(spans)]


def _padded_spans(data: Tensor, sizes: list[int]) -> list[Span]:
    """Packed rows, in spans that halve in width. Few widths mean few ops, and shapes that native code meets again."""

    def width_for(size: int) -> int:
        width = sizes[0]
        while width // 2 >= max(size, _LEAST_WIDTH):
            width //= 2
        return width

    groups = [(width, list(group)) for width, group in itertools.groupby(sizes, width_for)]
    spans: list[Span] = []
    for rows, (width, group) in zip(data.split([sum(group) for _, group in groups]), groups):
        if min(group) == width:
            spans.append((rows.reshape(len(group), width, -1), None))
        else:
            active = arange(width) < tensor(group)[:, None]
            spans.append((apply(put, rows.new_zeros(len(group), width, rows.shape[1]), rows, active), active))
    return spans


class RNN(_Layers):
    """h' = tanh(W_ih x + b_ih + W_hh h + b_hh) at each step, or the same with "relu". Returns (outputs, h)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self.mode, self.nonlinearity = _rnn_mode(nonlinearity), nonlinearity
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)


class LSTM(_Layers):
    """Long short-term memory over (T, N, input_size), or a packed batch. Returns (outputs, (h, c)).

    i, f, g, o = sigmoid, sigmoid, tanh and sigmoid of the four parts of W_ih x + b_ih + W_hh h + b_hh
    c' = f * c + i * g
    h' = o * tanh(c')
    """

    mode = "LSTM"


class GRU(_Layers):
    """Gated recurrent units over (T, N, input_size), or a packed batch. Returns (outputs, h).

    r, z = sigmoid of the first two parts of W_ih x + b_ih + W_hh h + b_hh
    n = tanh(W_in x + b_in + r * (W_hn h + b_hn))
    h' = (1 - z) * n + z * h
    """

    mode = "GRU"
