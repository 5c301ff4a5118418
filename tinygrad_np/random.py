"""Random state. A seed gives the numbers that it gives in PyTorch."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .core import wrap
from .core.devices import CPU, Device, require_cpu
from .core.dtypes import NumpyDtype, Values

if TYPE_CHECKING:
    from ._tensor import Tensor

__all__ = ["Generator", "default_generator", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]

_BLOCK = 16  # PyTorch turns uniforms into normals 16 at a time


class Generator:
    """A stream of random numbers: PyTorch's Mersenne Twister, and a faster one for dropout."""

    device = CPU

    def __init__(self, device: Device = "cpu") -> None:
        require_cpu(device)
        self._bits = np.random.MT19937(0)
        self._twister = np.random.RandomState(self._bits)  # seeds those bits as PyTorch seeds its own
        self._fast = np.random.SFC64(0)  # one object for life: compiled code holds its address
        self.manual_seed(67280421310721)  # PyTorch's default

    def manual_seed(self, seed: int) -> Generator:
        """Restarts both streams from `seed`."""
        self._seed = int(seed) % 2**64
        self._twister.seed(self._seed % 2**32)
        self._fast.state = np.random.SFC64(self._seed).state
        self._spare_normal: float | None = None
        return self

    def seed(self) -> int:
        """Restarts from a seed that the operating system picks, and returns it."""
        return self.manual_seed(int.from_bytes(os.urandom(8)))._seed

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Tensor:
        """The whole state, as a tensor of bytes."""
        parts = [self._seed, *self.snapshot()]
        return wrap(np.frombuffer(json.dumps(parts, default=np.ndarray.tolist).encode(), np.uint8).copy())

    def set_state(self, new_state: Tensor) -> Generator:
        """Goes on from a state that `get_state` returned."""
        try:
            seed, *snapshot = json.loads(new_state.numpy().tobytes())
        except (ValueError, TypeError):
            raise RuntimeError("this is not a state from tinygrad_np's get_state() or get_rng_state()") from None
        self.restore(snapshot)
        self._seed = seed
        return self

    main_stream, fast_stream = property(lambda self: self._bits), property(lambda self: self._fast)

    def snapshot(self) -> tuple[Any, ...]:
        """A quicker `get_state`, for `restore`."""
        return self._twister.get_state(legacy=False), self._fast.state, self._spare_normal

    def restore(self, snapshot: Sequence[Any]) -> None:
        self._twister.set_state(snapshot[0])
        self._fast.state, self._spare_normal = snapshot[1:]

    def words(self, count: int, bits: int = 32) -> Values:
        """Unsigned integers of 32 or 64 bits. A long one is two short ones, the high half first."""
        if bits == 32 and count < 1024:  # the same words, with a tenth of the overhead
            return self._bits.random_raw(count).astype(np.uint32)
        return self._twister.randint(0, 2**bits, count, np.uint32 if bits == 32 else np.uint64)

    def fast_words(self, count: int, dtype: NumpyDtype) -> Values:
        """Unsigned integers from the fast stream."""
        return self._fast.random_raw(-(-count * dtype.itemsize // 8)).view(dtype)[:count]

    def uniform(self, count: int, dtype: NumpyDtype, low: float = 0, high: float = 1) -> Values:
        """Values in [low, high), with as many random bits as float32 or float64 has digits."""
        working, digits = (np.float64, 53) if dtype.itemsize == 8 else (np.float32, 24)
        values: Values = (self.words(count, 64 if digits > 32 else 32) & (2**digits - 1)).astype(working)
        values *= working(2.0**-digits)
        if (low, high, dtype.type) == (0, 1, working):
            return values
        if (low, high) != (0, 1):  # in double precision this rounds once, as PyTorch's fused multiply-add does
            values = (values * np.float64(working(high) - working(low)) + working(low)).astype(working)
        values = values.astype(dtype, copy=False)
        return np.where(values == dtype.type(high), dtype.type(low), values)  # rounding can reach the bound

    def normal(self, count: int, dtype: NumpyDtype, is_dense: bool = True) -> Values:
        """Standard normal values, by the Box-Muller transform."""
        if count < _BLOCK or not is_dense:
            return self._normal_one_by_one(count).astype(dtype)
        whole, working = count - count % _BLOCK, np.promote_types(dtype, np.float32)
        uniforms = self.uniform(count if dtype == working else whole, working)  # those of a ragged end go unused
        values = np.empty(count, dtype, like=uniforms)
        values[:whole] = _box_muller_in_blocks(uniforms[:whole])
        if whole < count:
            values[-_BLOCK:] = _box_muller_in_blocks(self.uniform(_BLOCK, working))
        return values

    def _normal_one_by_one(self, count: int) -> Values:
        spare = [] if self._spare_normal is None else [self._spare_normal]
        angle, radius = self.uniform((count - len(spare) + 1) // 2 * 2, np.dtype(np.float64)).reshape(-1, 2).T
        values = np.concatenate([spare, np.column_stack(_box_muller(radius, angle)).ravel()])
        self._spare_normal = float(values[count]) if len(values) > count else None
        return values[:count]

    def integers(self, count: int, span: int) -> Values:
        """Values in [0, span)."""
        return (self.words(count, 64 if span >= 2**28 else 32) % span).astype(np.int64)

    def permutation(self, n: int) -> Values:
        """The numbers below `n`, shuffled by Fisher and Yates' swaps."""
        # Step i swaps places i and targets[i] >= i, and so settles place i. A loop over the steps would be slow.
        steps = np.arange(n)
        targets = steps.copy()
        targets[:-1] += self.words(max(n - 1, 0)) % (n - steps[:-1])
        by_target = np.sort(targets << 32 | steps)
        place, step = by_target >> 32, by_target & 0xFFFFFFFF
        again = place[1:] == place[:-1]
        # What step i moves away is what the last step to target place i had moved away, or else the number i.
        moved, is_last = steps, np.append(~again, True)[:n]
        moved[place[is_last]] = step[is_last]
        while ((further := moved[moved]) != moved).any():
            moved = further
        # What it receives is what the previous step with its target had moved away, or else that target's number.
        targets[step[1:][again]] = moved[step[:-1][again]]
        return targets


def _box_muller(for_radius: Values, for_angle: Values) -> tuple[Values, Values]:
    radius, angle = np.sqrt(-2 * np.log(1 - for_radius)), 2 * math.pi * for_angle
    return radius * np.cos(angle), radius * np.sin(angle)


def _box_muller_in_blocks(values: Values) -> Values:
    halves = values.reshape(-1, 2, _BLOCK // 2)
    halves[:, 0], halves[:, 1] = _box_muller(halves[:, 0], halves[:, 1])
    return values


default_generator = Generator()
default_generator.seed()


def manual_seed(seed: int) -> Generator:
    """Seeds everything random: sampling, initialisation, shuffling and dropout."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Seeds everything random from the operating system, and returns the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed that the default generator started from."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The state of the default generator."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Restores a state from `get_rng_state`."""
    default_generator.set_state(new_state)
