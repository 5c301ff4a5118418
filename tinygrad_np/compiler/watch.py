"""Watches the Python side of a step: which code runs, what it names, and whether it acts on the outside world."""

from __future__ import annotations

import contextlib
import dis
import functools
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..random import Generator

_OUTSIDE_MODULES = set("time datetime posix nt io _io _random _socket _thread _queue _warnings select gc".split())
_OUTSIDE_BUILTINS = {"print", "input", "open", "id", "eval", "exec", "globals", "breakpoint"}
_RESEEDING = {method.__code__ for method in (Generator.manual_seed, Generator.get_state, Generator.set_state)}


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Obstacle(NamedTuple):
    """Why a function runs eagerly."""

    reason: str
    place: Place | None = None


@functools.lru_cache(maxsize=4096)
def _origin(module: object) -> str:
    """Whose a module is, by its name: "ours", "numpy" (SciPy too), "python" or "users"."""
    top, file = str(module).partition(".")[0], getattr(sys.modules.get(str(module)), "__file__", None)
    if top == "tinygrad_np" or (file and Path(file).is_relative_to(Path(__file__).parent.parent)):
        return "ours"
    if top in ("numpy", "scipy"):
        return "numpy"
    is_standard = top in sys.stdlib_module_names and (not file or Path(file).is_relative_to(Path(dis.__file__).parent))
    return "python" if is_standard or top.startswith("namedtuple_") else "users"


def is_library(module: object) -> bool:
    """Whether a module has no state that a step's result depends on."""
    return _origin(module) in ("ours", "numpy")


def is_users(module: object) -> bool:
    return _origin(module) == "users"


def users_line(frame: FrameType | None) -> Place | None:
    while frame is not None and not is_users(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return frame and Place(frame.f_code.co_filename, frame.f_lineno)


def _is_users_doing(frame: FrameType) -> bool:
    """False where it is our code that has called the standard library, unless that is to read or write a file."""
    modules = (str(each.f_globals.get("__name__")) for each, _ in traceback.walk_stack(frame))
    caller = next((module for module in modules if _origin(module) in ("ours", "users")), "")
    return is_users(caller) or caller.startswith(("tinygrad_np.serialization", "tinygrad_np.datasets"))


@functools.lru_cache(maxsize=1024)
def _mentions(code: CodeType) -> list[tuple[str, str, int]]:
    """Each name in the code, with the instruction that uses it and its line."""
    return [
        (each.opname, each.argval, each.positions and each.positions.lineno or code.co_firstlineno)
        for each in dis.get_instructions(code)
        if isinstance(each.argval, str) and "FAST" not in each.opname
    ]


class Watcher:
    def __init__(self) -> None:
        self.ran: dict[CodeType, dict[str, Any]] = {}  # with the globals of each
        self.obstacle: Obstacle | None = None
        self._importing: FrameType | None = None

    def object_to(self, reason: str, frame: FrameType | None = None) -> None:
        self.obstacle = self.obstacle or Obstacle(reason, users_line(frame or sys._getframe()))

    def _notice(self, frame: FrameType, event: str, callee: Any) -> None:
        if self._importing:  # what a module does as it loads happens only once
            self._importing = None if event == "return" and frame is self._importing else self._importing
        elif event == "call" and frame.f_code.co_filename.startswith("<frozen importlib"):
            self._importing = frame
        elif event == "call":
            self.ran[frame.f_code] = frame.f_globals
            if frame.f_code in _RESEEDING:
                self.object_to("it seeds, saves or creates a random generator", frame)
        elif event == "c_call":
            owner = callee.__self__ if isinstance(callee.__self__, type) else type(callee.__self__)
            modules = {callee.__module__, *(base.__module__ for base in owner.__mro__)}
            is_builtin = callee.__module__ == "builtins" and callee.__name__ in _OUTSIDE_BUILTINS
            is_outside = modules & _OUTSIDE_MODULES or (is_builtin and is_users(frame.f_globals.get("__name__")))
            if is_outside and _is_users_doing(frame):
                self.object_to(f"it calls {callee.__name__}()", frame)

    @contextlib.contextmanager
    def watching(self, on: bool = True) -> Iterator[None]:
        previous: Any = sys.getprofile()
        sys.setprofile(self._notice if on else None)
        try:
            yield
        finally:
            previous.enable() if hasattr(previous, "enable") else sys.setprofile(previous)  # cProfile's isn't callable

    def users_mentions(self) -> Iterator[tuple[str, str, dict[str, Any], Place]]:
        """The instruction, the name, the globals and the place of each name in the users' code that ran."""
        for code, namespace in self.ran.items():
            if is_users(namespace.get("__name__")):
                for instruction, name, line in _mentions(code):
                    yield instruction, name, namespace, Place(code.co_filename, line)
