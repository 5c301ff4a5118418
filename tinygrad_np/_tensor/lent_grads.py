"""A compiled step only lends its gradients, since the next one overwrites their memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..core import TensorBase, run, wrap

if TYPE_CHECKING:
    from . import Tensor

ON_LOAN = [0]  # the version counter that marks such a gradient


def own_grad(tensor: TensorBase) -> Tensor | None:
    """A tensor's gradient, to hand out. A lent one is copied first."""
    if tensor._grad is not None and tensor._grad._version_counter is ON_LOAN:
        tensor._grad = wrap(run(np.copy, tensor._grad._array))
    return tensor._grad
