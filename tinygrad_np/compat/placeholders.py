"""Modules that scripts import out of habit. What only marks code passes it through, and the rest raises when called."""

from __future__ import annotations

import contextlib
import typing
from typing import Any, NoReturn

from .hardware import _module, _no


def refusing(module: str, names: str, advice: str) -> dict[str, Any]:
    """A class for each name, so that it can also be a base, an annotation or the subject of `isinstance`."""

    def refuse(cls: type, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"tinygrad_np does not implement {cls.path}: {advice}")  # type: ignore[attr-defined]

    return {name: type(name, (), {"__new__": refuse, "path": f"torch.{module}.{name}"}) for name in names.split()}


def unchanged(obj: Any = None, *args: Any, **options: Any) -> Any:
    """A decorator, with or without options, that returns what it is given."""
    return obj if callable(obj) else unchanged


def checkpoint(
    function: Any, *args: Any, use_reentrant: bool | None = None, preserve_rng_state: bool = True, **kwargs: Any
) -> Any:
    """Calls `function`. What it computes is kept for `backward`, where PyTorch would compute it again."""
    return function(*args, **kwargs)


class record_function(contextlib.ContextDecorator, contextlib.nullcontext[None]):
    """A label for a profiler, of which none is running."""

    def __init__(self, name: str, args: str | None = None) -> None:
        super().__init__()


jit = _module(
    "jit",
    **dict.fromkeys("script script_if_tracing script_method unused ignore export interface".split(), unchanged),
    **refusing("jit", "trace trace_module save load freeze fork ScriptModule ScriptFunction", "use the model itself"),
    is_scripting=_no,
    is_tracing=_no,
    annotate=lambda the_type, the_value: the_value,
    Final=typing.Final,
)
onnx = _module("onnx", **refusing("onnx", "export", "export the saved weights from PyTorch"), is_in_onnx_export=_no)
hub = _module("hub", **refusing("hub", "load load_state_dict_from_url", "download the weights and load() them"))
profiler = _module(
    "profiler", **refusing("profiler", "profile ProfilerActivity", "use cProfile"), record_function=record_function
)
