"""Native code: for a whole function under `compile` (function/), and by itself under ordinary loops (hot/).

Both trace kernels onto a tape (trace/), improve it (passes/), write it as LLVM (llvm/), and run the result (runtime/).
"""

import importlib
from typing import TYPE_CHECKING, Any

from .hot import auto_native, report

if TYPE_CHECKING:
    from .function import *
else:

    def __getattr__(name: str) -> Any:
        """`compile` is imported on first use."""
        if name in ("CompileError", "CompileWarning", "Compiled", "CompiledModule", "compile"):
            return getattr(importlib.import_module(".function", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
