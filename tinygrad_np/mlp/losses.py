"""A loss as plain data, for a file."""

from __future__ import annotations

import inspect
from typing import Any, NoReturn

from .. import nn
from ..train.objective import FUNCTIONS, Loss, Objective

_MODULES = {kind.__name__: kind for kind in FUNCTIONS}


class MissingLoss(nn.Module):
    """Stands in for the user's own loss in a loaded model, which can predict without it."""

    def forward(self, *batch: Any) -> NoReturn:
        raise RuntimeError(
            "this model's loss was code, which a file can't hold: "
            "call mlp.compile(mlp.optimizer, mlp.metrics, mlp.scheduler, loss) first"
        )


def loss_state(loss: str | Loss | None) -> Any:
    """A name, or a stock module's name and settings. Of the user's code, only the module that it derives from."""
    if loss is None or isinstance(loss, str):
        return loss
    objective = Objective(loss)
    name = next((kind.__name__ for kind, function in FUNCTIONS.items() if function is objective.function), None)
    if name is None or objective.is_opaque:
        return name, None
    if isinstance(loss, nn.Module):
        return name, {setting: getattr(loss, setting) for setting in loss._tg_settings}
    settings = getattr(loss, "keywords", {})
    return name, settings if set(settings) <= set(inspect.signature(_MODULES[name]).parameters) else None


def restored_loss(state: Any) -> Any:
    if state is None or isinstance(state, str):
        return state
    name, settings = state
    if settings is not None:
        return _MODULES[name](**settings)
    return type("MissingLoss", (MissingLoss, _MODULES[name]), {})() if name else MissingLoss()
