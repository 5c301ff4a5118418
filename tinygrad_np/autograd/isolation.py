"""Running a model for inspection, without leaving a trace in it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..random import get_rng_state, set_rng_state

if TYPE_CHECKING:
    from ..nn import Module


@contextlib.contextmanager
def isolated(model: Module | None) -> Iterator[None]:
    """Puts back the random state, and every attribute, mode and buffer of `model`. Parameters stay the real ones."""
    before = {module: dict(vars(module)) for module in model.modules()} if model is not None else {}
    random_state = get_rng_state()
    try:
        for module in before:  # writes go to copies, so that the originals keep their version counts too
            buffers = [(name, buffer) for name, buffer in module._buffers.items() if buffer is not None]
            vars(module).update({name: buffer.detach().clone() for name, buffer in buffers if not buffer.requires_grad})
        yield
    finally:
        set_rng_state(random_state)
        for module, attributes in before.items():
            vars(module).clear()
            vars(module).update(attributes)
