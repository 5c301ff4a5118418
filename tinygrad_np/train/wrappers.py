"""Looking through what `compile` and DistributedDataParallel put around a model."""

from __future__ import annotations

from .. import nn
from ..nn.parallel import DistributedDataParallel


def uncompiled(model: nn.Module) -> nn.Module:
    return getattr(model, "_orig_mod", model)


def parallel_wrapper(model: nn.Module) -> DistributedDataParallel | None:
    found = uncompiled(model)  # `compile` may have been applied on top
    return found if isinstance(found, DistributedDataParallel) else None


def unwrapped(model: nn.Module) -> nn.Module:
    """The model that one rank holds, which may be a compiled one."""
    return model if (wrapper := parallel_wrapper(model)) is None else wrapper.module
