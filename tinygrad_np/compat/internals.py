"""What packages built on PyTorch expect of its version and its private names. Only the runner imports this."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..core import devices
from . import placeholders
from .hardware import _ignore, _module
from .placeholders import refusing, unchanged


def _release(version: Any) -> tuple[int, ...] | None:
    """(2, 1) for "2.1.0+cpu" or (2, 1, 0), and None for what is no version."""
    text = ".".join(map(str, version)) if isinstance(version, tuple | list) else str(version)
    found = re.match(r"\d+(\.\d+)*", text)
    return tuple(map(int, re.sub(r"(\.0)+$", "", found[0]).split("."))) if found else None


def _by_release(compare: Callable[[Any, Any], bool]) -> Any:
    return lambda self, other: compare(_release(self), theirs) if (theirs := _release(other)) else NotImplemented


class TorchVersion(str):
    """Text that compares as a version, so that 2.13 comes after "2.8" and (2, 8)."""

    __slots__ = ()
    __module__ = "torch.torch_version"  # the name under which checkpoints hold it
    __lt__, __le__, __gt__, __ge__ = map(_by_release, (operator.lt, operator.le, operator.gt, operator.ge))


def install(torch: Any) -> None:
    """Adds the names to `torch`, which is our package."""
    metadata = (Path(__file__).parent / "standin" / "torch.dist-info" / "METADATA").read_text(encoding="utf-8")
    torch.__version__ = torch.version.__version__ = TorchVersion(re.findall(r"^Version: (.+)", metadata, re.M)[0])
    torch.torch_version = _module("torch_version", TorchVersion=TorchVersion)
    torch.types = _module("types", Device=devices.Device, Number=int | float | bool)
    torch._C = _module("_C", _log_api_usage_once=_ignore, _get_tracing_state=_ignore)
    torch._dynamo = _module(
        "_dynamo",
        **refusing("_dynamo", "OptimizedModule", "use torch.compile"),
        allow_in_graph=unchanged,
        disable=unchanged,
        config=SimpleNamespace(),
    )
    torch.utils.model_zoo = _module("utils.model_zoo", load_url=placeholders.hub.load_state_dict_from_url)
    torch.utils.checkpoint = _module("utils.checkpoint", checkpoint=placeholders.checkpoint)
    # safetensors has this in its tables. As with bfloat16, no tensor can have it.
    vars(torch).setdefault("complex64", type("complex64", (), {}))
    vars(torch.nn.parameter).setdefault("is_lazy", lambda param: type(param).__name__.startswith("Uninitialized"))
    torch.Tensor._is_view = lambda self: self._view is not None
    torch.Tensor._base = property(lambda self: self._view and self._view.base)
