"""Watches the Python side of a call: which code runs, and which lines of it."""

from __future__ import annotations

import dis
import gc
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from ..report import MOVE_OUT, Obstacle, Place
from .covered import FILLS_PROPERTY, Origin, origin

Key = tuple[int, int]  # the ids of a code object and its globals; equal code objects may belong to different modules


@dataclass
class Visit:
    """A piece of code that ran."""

    code: CodeType
    globals: dict[str, Any]
    builtins: dict[str, Any]
    caller: Place | None  # for the code of a helper: the user's line that led to it
    lines: set[Any] | None = field(default_factory=lambda: {None})  # None if any line may have run

    def note_line(self, frame: FrameType, event: str, _: Any) -> Any:
        self.lines.add(frame.f_lineno)  # type: ignore[union-attr]
        return self.note_line


def users_line(frame: FrameType | None) -> Place | None:
    while frame is not None and origin(frame.f_globals.get("__name__")) is not Origin.USER:
        frame = frame.f_back
    return frame and Place(frame.f_code.co_filename, frame.f_lineno)


def _is_importing(frame: FrameType) -> bool:
    return frame.f_code.co_code[frame.f_lasti] == dis.opmap["IMPORT_NAME"]


class Watcher:
    """Takes Python's trace hook. If a debugger or a coverage tool has that, it takes the profile hook, which shows no
    lines. A hook that is in use is never touched: tools written in C can't be put back."""

    def __init__(self) -> None:
        self.watched: dict[Key, Visit] = {}  # the code that guards have to account for
        self.trusted: dict[Key, CodeType] = {}  # pure code, and the helpers that it called
        self.obstacles: list[Obstacle] = []
        self._sees_lines = sys.gettrace() is None
        self._get_hook: Callable[[], Any] = sys.gettrace if self._sees_lines else sys.getprofile
        self._set_hook: Callable[[Any], None] = sys.settrace if self._sees_lines else sys.setprofile
        self._hook = self._notice
        self._is_blind = self._get_hook() is not None
        self._import: FrameType | None = None

    def object_to(self, reason: str, remedy: str = MOVE_OUT) -> None:
        self.obstacles.append(Obstacle(reason, remedy, users_line(sys._getframe())))

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """function(*args, **kwargs), with the cycle collector off: it would run other code in between."""
        collects = gc.isenabled()
        gc.disable()
        try:
            return self.switched(True, function, *args, **kwargs)
        finally:
            if collects:
                gc.enable()
            if not self.has_seen:
                self.obstacles = [Obstacle("a debugger or a profiler kept it from being watched", "run it without")]

    @property
    def has_seen(self) -> bool:
        """False if something else took the hook, or if it was never called, as at a debugger's prompt."""
        return not self._is_blind and (id(_enter.__code__), id(globals())) in self.trusted

    def switched(self, on: bool, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls `function` with the hook on or off. What the compiler itself does in a call needs no watching."""
        before, during = (None, self._hook) if on else (self._hook, None)
        self._swap(before, during)
        try:
            return _enter(function, args, kwargs)
        finally:
            self._swap(during, before)

    def _swap(self, old: Any, new: Any) -> None:
        current = self._get_hook()
        self._is_blind |= current is not old
        if current is None or current is self._hook:
            self._set_hook(None if self._is_blind else new)

    def _notice(self, frame: FrameType, event: str, _: Any) -> Any:
        if self._import:  # what a module does as it loads happens only once
            return self._await_import(frame, event, _) if frame is self._import else None
        if event != "call":
            return None
        code, caller = frame.f_code, frame.f_back
        key, source = (id(code), id(frame.f_globals)), origin(frame.f_globals.get("__name__"))
        if source is not Origin.PURE and caller and _is_importing(caller):
            self._import = frame
            return self._await_import
        is_users_doing = caller and (id(caller.f_code), id(caller.f_globals)) in self.watched
        if source is Origin.PURE or code is FILLS_PROPERTY or (source is Origin.HELPER and not is_users_doing):
            self.trusted[key] = code
            return None
        if key not in self.watched:
            called_at = None if source is Origin.USER else users_line(frame)
            self.watched[key] = Visit(code, frame.f_globals, frame.f_builtins, called_at)
        if self._sees_lines:
            return self.watched[key].note_line(frame, event, _)
        self.watched[key].lines = None
        return None

    def _await_import(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "return":
            self._import = None
        return self._await_import


def _enter(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """A call that a working hook is sure to see."""
    return function(*args, **kwargs)
