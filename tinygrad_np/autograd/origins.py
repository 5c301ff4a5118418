"""Where each infinity and NaN comes from, element by element, for anomaly detection.

An origin is a sentence of the report. It is noted beside the memory that holds the element, so that every view of that
memory sees it, and it goes when the memory goes.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from ..core import run
from ..core.dispatch import Kernel
from ..core.dtypes import Values
from .functional import as_tuple


def is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


class Origins:
    """The origins of the elements that pass `test`. Each has a number, and 0 stands for an unknown one."""

    def __init__(self, test: np.ufunc) -> None:
        self.test = test
        self.texts, self.numbers = [""], {"": 0}
        self.shadows: dict[tuple[int, int], Values] = {}

    def occur_in(self, value: Any) -> bool:
        return is_float(value) and bool(self.test(value).any())

    def number(self, text: str) -> int:
        if text not in self.numbers:
            self.texts.append(text)
            self.numbers[text] = self.texts.index(text)
        return self.numbers[text]

    def shadow(self, array: Values) -> Values:
        """The number for each element of `array`, to read or write."""
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        (start, end), size = byte_bounds(owner), array.itemsize
        if (key := (id(owner), size)) not in self.shadows:
            self.shadows[key] = np.zeros((end - start) // size, np.int32)
            weakref.finalize(owner, self.shadows.pop, key)
        first = self.shadows[key][(array.ctypes.data - start) // size :]
        return as_strided(first, array.shape, [step // size * first.itemsize for step in array.strides])

    def read(self, value: Any, unknown: str = "") -> Values:
        """The numbers of the elements that pass the test, and 0 for the others."""
        known = self.shadow(value) if isinstance(value, np.ndarray) else np.int32(0)
        return np.where(self.test(value), np.where(known, known, np.int32(self.number(unknown))), 0)

    def of(self, value: Any) -> list[str]:
        """The known origins of the elements of `value`."""
        return [self.texts[each] for each in _present(self.read(value))] if self.occur_in(value) else []

    def fill_in(self, array: Any, text: str) -> None:
        """Notes `text` for the elements that have no origin yet."""
        if isinstance(array, np.ndarray) and self.occur_in(array):
            self.shadow(array)[...] = self.read(array, text)

    def copy(self, source: Any, target: Values) -> None:
        if self.occur_in(source) and is_float(target) and source.shape == target.shape:
            np.copyto(self.shadow(target), self.read(source), where=self.test(source))


def _present(numbers: Values) -> list[int]:
    return [int(each) for each in np.flatnonzero(np.bincount(numbers.ravel())) if each]


infinities, nans = Origins(np.isinf), Origins(np.isnan)


class Trial:
    """Finds out which infinities matter to a kernel's result, by running it again with some of them made finite."""

    def __init__(self, kernel: Kernel, args: Sequence[Any], result: Any, unknown: Callable[[int], str]) -> None:
        """`unknown(position)` is the origin of the infinities in an argument that have none."""
        self.kernel, self.args, self.results = kernel, args, as_tuple(result)
        self.numbers = {at: infinities.read(x, unknown(at)) for at, x in enumerate(args) if infinities.occur_in(x)}
        self.suspects = sorted({each for numbers in self.numbers.values() for each in _present(numbers)})

    def _keeping(self, kept: list[int], at: int) -> Any:
        """Result `at`, had there been only the infinities of these origins. None if the kernel can't tell."""
        if kept == self.suspects:
            return self.results[at]
        args = [each.copy() if isinstance(each, np.ndarray) else each for each in self.args]
        for position, numbers in self.numbers.items():
            x = args[position]
            finite = np.where(np.isin(numbers, [0, *kept]), x, np.sign(x))
            args[position] = finite if isinstance(x, np.ndarray) else type(x)(finite)
        with contextlib.suppress(Exception):  # a custom Function has no kernel, and a solver may refuse the values
            result = as_tuple(run(self.kernel, *args))[at]
            if is_float(result) and np.shape(result) == np.shape(self.results[at]):
                return result
        return None

    def pass_on(self, made_here: str) -> None:
        """Notes the origin of each infinity in the results: that of an argument's, or else `made_here`."""
        for at, result in enumerate(self.results):
            if isinstance(result, np.ndarray) and infinities.occur_in(result):
                numbers = np.full(result.shape, self.suspects[0] if self.suspects else 0, np.int32)
                for suspect in self.suspects[1:]:
                    if (alone := self._keeping([suspect], at)) is not None:
                        numbers[np.isinf(alone)] = suspect
                if (without := self._keeping([], at)) is not None:
                    numbers[np.isinf(without)] = infinities.number(made_here)
                known = infinities.shadow(result)
                np.copyto(known, numbers, where=np.isinf(result) & (known == 0))

    def culprits(self) -> list[str]:
        """The origins of the infinities that make a NaN by themselves, or without which there is one less."""
        found = []
        for at, result in enumerate(self.results):
            for suspect in self.suspects if nans.occur_in(result) else ():
                others = [each for each in self.suspects if each != suspect]
                runs = [self._keeping(kept, at) for kept in ([], [suspect], others)]
                if not any(each is None for each in runs):
                    without, alone, rest = map(np.isnan, runs)
                    if not (np.isnan(result) & ((alone & ~without) | ~rest)).any():
                        continue
                found.append(infinities.texts[suspect])
        return list(dict.fromkeys(found))
