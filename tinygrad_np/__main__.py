"""Runs a PyTorch script, unchanged, on this library.

usage: python -m tinygrad_np script.py [args]
"""

from __future__ import annotations

import os
import re
import runpy
import sys
from pathlib import Path
from types import ModuleType, TracebackType

from ._tensor import Tensor
from .compat.launchers import adopt_launcher
from .distributed import is_available
from .distributed.job import started


def _lacking_name(error: BaseException) -> str | None:
    """The name that a script asked us for in vain, if that is what `error` is about."""
    if isinstance(error, AttributeError) and error.name and not error.name.startswith("_"):
        if isinstance(error.obj, Tensor) or error.obj is Tensor:
            return f"torch.Tensor.{error.name}"
        if isinstance(error.obj, ModuleType) and error.obj.__name__.partition(".")[0] == "tinygrad_np":
            return f"{error.obj.__name__.replace('tinygrad_np', 'torch', 1)}.{error.name}"
    missing = re.match(r"cannot import name '(\w+)' from 'tinygrad_np([\w.]*)'", str(error))
    if missing and isinstance(error, ImportError):
        return f"torch{missing[2]}.{missing[1]}"
    return None


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Explains a missing name here, at the end, so that attribute access costs nothing extra."""
    if name := _lacking_name(error):
        error.add_note(
            f"This script runs on tinygrad_np, which does not implement {name}. It has only a part of PyTorch: "
            "docs/reference.md lists what is there and what is left out."
        )
    while trace and trace.tb_frame.f_code.co_filename in (__file__, runpy.run_path.__code__.co_filename):
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
        print(__doc__, file=sys.stdout if sys.argv[1:] else sys.stderr)
        sys.exit(0 if sys.argv[1:] else 2)
    del sys.argv[0]
    script = Path(sys.argv[0])
    if not script.exists():
        sys.exit(f"tinygrad_np: can't open {sys.argv[0]!r}: no such file")
    # The script's folder replaces the current one, as under `python script.py`. Worker processes inherit the path.
    if not sys.flags.safe_path:
        del sys.path[0]
    sys.path[:0] = [str(script.resolve().parent), str(Path(__file__).parent / "compat" / "standin")]
    sys.excepthook = _report
    is_rank = "RANK" not in os.environ and not {"PMI_RANK", "PMIX_RANK"}.isdisjoint(os.environ)  # and no rank's child
    adopt_launcher()
    if is_rank and is_available():
        started()  # now, or the others would wait for ever for a rank that fails before `init_process_group`
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
