"""Central differences in batches. The user's function runs once, and then its kernels are replayed under `vmap`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...core import run, wrap
from ...core.arrays import chunks_of
from ...core.dispatch import Kernel
from ...core.dtypes import Values
from ...core.modes import QUIET, kernels_in, no_grad
from ...core.trees import leaves, tree_map
from ...func import vmap
from ..functional import BATCH_ELEMENTS


class Recording:
    """The kernels of one call. It raises, or is wrong, for a function that does anything else with its inputs."""

    def __init__(self, call: Callable[[], list[Tensor]]) -> None:
        self.kernels: list[tuple[Kernel, Any, Any]] = []
        self.is_running = False  # a kernel, which may run inner ones
        with kernels_in(self):
            self.outputs = [each._array for each in call()]

    def run(self, kernel: Kernel, *args: Any) -> Any:
        was_running, self.is_running = self.is_running, True
        try:
            result = QUIET.copy().run(kernel, *args)
        finally:
            self.is_running = was_running
        if not was_running:
            result = tree_map(lambda each: np.asarray(each) if isinstance(each, np.generic) else each, result)
            self.kernels.append((kernel, args, result))
        return result

    def _replay(self, x: Values, moved: Tensor) -> list[Tensor]:
        """The outputs with `moved` in place of `x`."""
        now = {id(x): moved._array}

        def current(value: Any) -> Any:
            return now.get(id(value), value)

        for kernel, args, result in self.kernels:
            if any(id(each) in now for each in leaves(args)):
                again = run(kernel, *tree_map(current, args))
                now |= {id(old): new for old, new in zip(leaves(result), leaves(again)) if type(old) is np.ndarray}
        return [wrap(current(each)).reshape(-1) for each in self.outputs]

    @no_grad()
    def central_differences(self, x: Values, eps: float) -> Values:
        """The result's shape is (all the outputs' elements, *x.shape)."""
        arrays = (each for _, _, result in self.kernels for each in leaves(result) if type(each) is np.ndarray)
        flat, columns = x.reshape(-1), []
        for chunk in chunks_of(x.size, x.size + sum(each.size for each in arrays) // 4, BATCH_ELEMENTS):
            at, sides = np.arange(chunk.start, chunk.stop), []
            for step in eps, -eps:
                moved = np.tile(flat, (len(at), 1))
                moved[at - chunk.start, at] += step
                outputs = vmap(lambda each: self._replay(x, each))(wrap(moved.reshape(-1, *x.shape)))
                sides.append(np.concatenate([each.numpy() for each in outputs], 1, dtype=np.float64))
            with np.errstate(all="ignore"):
                columns.append((sides[0] - sides[1]) / ((flat[at] + eps) - (flat[at] - eps))[:, None])
        return np.concatenate(columns).T.reshape(-1, *x.shape)
