"""Builds a guard: walks all that a watched call could reach by the names that it used, and adds a check for each.

Code gets at state in three ways: by its arguments, by the globals and closure variables that it names, and from there
by items and by the attributes that it names. Whatever the walk meets that is not in `covered.py` is an obstacle, and
so is code that ran although the walk never came to it.
"""

from __future__ import annotations

import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._tensor import Tensor
from ....core import dtypes, state
from ....nn import Module
from ..report import FROM_NUMPY, Obstacle, Place
from . import covered
from .executed_lines import Watcher
from .guard import ARRAY, GRAD, NODE, Guard, Source
from .used_names import Mentions
from .walk import MAX_CHECKS, Walk

MAX_OBSTACLES = 20


def guard_for(function: Callable[..., Any], args: Any, kwargs: Any, watcher: Watcher) -> Guard:
    """A guard on the state as it is after the call."""
    mentions, reflection = Mentions(watcher), set[str]()
    while True:  # a walk that meets getattr() or the like has to be done again, more widely
        walk = _WalkFromCall(watcher, mentions, reflection)
        walk.start(function, args, kwargs)
        if walk.met & covered.REFLECTING <= reflection:
            walk.guard.holds = walk.guard.compiled()
            return walk.guard
        reflection = walk.met & covered.REFLECTING


def _parameter_names(function: Callable[..., Any]) -> tuple[str, ...]:
    """What the user calls the positional arguments, for messages."""
    function = function.forward if issubclass(type(function), Module) else function  # type: ignore[attr-defined]
    if not inspect.isfunction(function) and not inspect.ismethod(function):
        return ()
    code = getattr(inspect.unwrap(function), "__code__", function.__code__)
    return code.co_varnames[inspect.ismethod(function) : code.co_argcount]


class _WalkFromCall(Walk):
    def start(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        guard = self.guard
        guard.obstacles += self.mentions.obstacles
        guard.reads_grads = self.reflects or not self.named.isdisjoint(("grad", GRAD))
        self.expect("state.grad_enabled", state.grad_enabled, Source("the grad mode"))
        self.expect("dtypes.get_default_dtype()", dtypes.get_default_dtype(), Source("the default dtype"))
        copied = self._argument("args", args, Source("args"), _parameter_names(function))
        copied += self._argument("kwargs", kwargs, Source("kwargs"))
        self.refer(function, Source(function.__name__ if type(function) is types.FunctionType else "self"))
        self.refer(Tensor, Source("Tensor"))
        for view in covered.VIEWS:
            if any(visit.code is view.__iter__.__code__ for visit in self.watcher.watched.values()):
                self.refer(view, Source(view.__name__))
        for visit, name, attributes, place in self.mentions.globals:
            if name not in visit.globals:
                guard.add(f"{name!r} in {self.name(visit.globals)}", "not {0}", Source(name, place))
            self._global(
                visit.globals if name in visit.globals else visit.builtins, name, attributes, Source(name, place)
            )
        for name, place in self.mentions.modules.items():
            self.expect(f"{self.name(sys.modules)}.get({name!r})", sys.modules.get(name), Source(name, place))
        while self._queue and len(guard.checks) < MAX_CHECKS and len(guard.obstacles) < MAX_OBSTACLES:
            self._follow(*self._queue.popleft())
        if len(guard.checks) >= MAX_CHECKS:
            self._object_to(f"it can reach more than {MAX_CHECKS:,} Python values", Source("in all"))
        elif not guard.obstacles:  # which would explain why the walk stopped short
            for visit in self._unreached.values():
                place = visit.caller or Place(visit.code.co_filename, visit.code.co_firstlineno)
                reason = f"it runs {visit.code.co_qualname}() by a way that can't be watched"
                guard.obstacles.append(Obstacle(reason, "call it by its name", place))
        self._identities(copied)

    def _argument(self, path: str, value: Any, source: Source, labels: Sequence[str] = ()) -> list[tuple[str, Tensor]]:
        """Containers and data among the arguments are new at each call, so only their form is checked."""
        kind: Any = type(value)
        add = self.guard.add
        if kind is Tensor and not (value.requires_grad and value.is_leaf):
            array, node = value._array, value._node
            layout = f"(t := t.{ARRAY}).shape == {array.shape} and t.strides == {array.strides}"
            add(
                path,
                f"type(t := {{0}}) is Tensor and t.requires_grad is {value.requires_grad} and {layout}"
                f" and t.dtype == {self.name(array.dtype)}",
                source.called("the shape or type of {}")._replace(remedy="pad it to a few sizes"),
            )
            if node is not None:
                asked = len(node.hooks or ()), not node.retained
                add(f"{path}.{NODE}", f"(len({{0}}.hooks or ()), not {{0}}.retained) == {asked}", source)
            self.expect(f"{path}.{GRAD}", value._grad, source.called("{}.grad"))
            self.guard.arguments[path] = source
            return [(path, value), *self._argument(f"{path}.__dict__", vars(value), source.called("vars({})"))]
        if kind not in (list, dict) and not (issubclass(kind, tuple) and not kind.__dictoffset__):
            remedies = {Tensor: "call clone().requires_grad_() inside", np.ndarray: FROM_NUMPY}
            self.expect(path, value, source._replace(remedy=remedies.get(kind, source.remedy)))
            return []
        items = value if kind is dict else dict(enumerate(value if kind is list else tuple.__iter__(value)))
        is_given = path in ("args", "kwargs") or path.endswith(".__dict__")  # its type is certain
        size = self._same_keys(value) if kind is dict and value else f"len({{0}}) == {len(items)}"
        add(path, size if is_given else f"type({{0}}) is {self.name(kind)} and {size}", source)
        self.refer(kind, source)
        copied = []
        for at, (key, item) in enumerate(items.items()):
            self.refer(key, source.called("a key of {}"))
            label = labels[at] if at < len(labels) else key if path == "kwargs" else self._item(source, key).label
            copied += self._argument(f"{path}[{self._literal(key)}]", item, Source(str(label)))
        return copied

    def _identities(self, copied: list[tuple[str, Tensor]]) -> None:
        """A tensor that is known by two ways was recorded as one, and code can tell that from two with `is`."""
        first_paths = {tensor: self.name(tensor) for tensor in self.guard.tensors}
        known = frozenset(first_paths)
        for path, tensor in copied:
            if first_paths.setdefault(tensor, path) != path:
                self.guard.add(f"({path})", f"{{0}} is {first_paths[tensor]}", self.guard.arguments[path])
        if own := [path for tensor, path in first_paths.items() if tensor not in known]:
            test = f"len(t := {{0}}) == {len(own)} and t.isdisjoint({self.name(known)})"
            self.guard.add(f"{{{', '.join(own)}}}", test, Source("which arguments are the same tensor"))
