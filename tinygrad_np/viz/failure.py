"""Reading, from a traceback, the call at which a forward pass failed."""

from __future__ import annotations

import inspect
import traceback
from types import FrameType
from typing import Any, NamedTuple

from .._tensor import Tensor
from ..autograd.models import tensors_in
from ..core import is_tensor
from ..nn import Module
from .calls import function_frame, function_name, is_layer


class Failure(NamedTuple):
    title: str
    name: str  # of the innermost module
    tensors: list[Tensor]  # that it was called with
    message: str
    is_users: bool  # whether the user's own code raised, perhaps after some ops


def _arguments(frame: FrameType) -> list[Any]:
    found = inspect.getargvalues(frame)
    return [found.locals.get(name or "") for name in (*found.args, found.varargs, found.keywords)]


def failure_in(error: Exception, model: Module) -> Failure:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    names = {id(module): name for name, module in model.named_modules()}
    forwards = [each for each in frames if each.f_code.co_name == "forward" and id(_arguments(each)[0]) in names]
    module = _arguments(forwards[-1])[0] if forwards else None
    inner = next(filter(None, map(function_frame, reversed(frames))), None)
    frame = inner if inner and (not forwards or frames.index(inner) > frames.index(forwards[-1])) else None
    in_layer = module is not None and is_layer(module)
    title = function_name(frame) if frame and not in_layer else type(model if module is None else module).__name__
    given = _arguments(frame or (forwards or frames)[-1])
    tensors = tensors_in([each for each in given if is_tensor(each) or type(each) in (tuple, list, dict)])
    return Failure(
        title, names.get(id(module), ""), tensors, f"{type(error).__name__}: {error}", not (frame or in_layer)
    )
