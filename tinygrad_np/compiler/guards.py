"""Guards: one generated expression that holds while everything that a step's Python code can read is unchanged."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import inspect
import itertools
import pathlib
import pickle
import re
import sys
import types
import typing
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .. import dtypes
from .._tensor import Tensor
from ..core import Op, state
from ..devices import device
from ..nn import Module
from ..optim import Optimizer
from ..random import Generator
from .watch import Obstacle, Place, Watcher, is_library, is_users

MAX_CHECKS, MAX_ARRAY_BYTES = 20_000, 2**20
_VALUES = (int, float, complex, str, bytes, range, frozenset, np.generic, np.dtype, pathlib.PurePath, device)
_FIXED = (
    type(None), type(...), bool, slice, enum.Enum, re.Pattern, np.ufunc, type(np.sum), Op, dtypes.dtype, Generator,
    types.CodeType, types.GetSetDescriptorType, types.MemberDescriptorType, types.MethodDescriptorType,
    types.WrapperDescriptorType, types.GenericAlias, types.UnionType, typing.TypeVar, type(vars(Place)["line"]),
)  # fmt: skip
_HOLDERS = {  # objects written in C, with the attributes that are all of their state
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_TRANSPARENT = (
    object,
    types.SimpleNamespace,
    tuple,
    list,
    dict,
    set,
    collections.deque,
    collections.defaultdict,
    collections.OrderedDict,
)
_CACHED = type(functools.cache(len))
_REFLECTION = {"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "hasattr"}
_IMMUTABLE_TYPE = 1 << 8  # the flag of classes written in C


def same_value(new: Any, old: Any) -> bool:
    """Equal in type too, and down to the sign of a zero."""
    if type(new) is tuple is type(old):
        return len(new) == len(old) and all(a is b or same_value(a, b) for a, b in zip(new, old))
    return type(new) is type(old) and isinstance(old, _VALUES) and repr(new) == repr(old)


def _parameter_names(function: Callable[..., Any]) -> tuple[str, ...]:
    """What the user calls the positional arguments, for messages."""
    code = getattr(inspect.unwrap(getattr(function, "forward", function)), "__code__", None)
    takes_self = hasattr(function, "__self__") or isinstance(function, Module)
    return code.co_varnames[takes_self : code.co_argcount] if code else ()


class Guard:
    """Built after a call, from what the function can reach by the names in the code that ran."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any, watcher: Watcher) -> None:
        self.checks: list[tuple[str, str]] = []  # an expression, and the user's name for what it is about
        self.names: dict[str, Any] = {"same_value": same_value, "state": state, "dtypes": dtypes, "Tensor": Tensor}
        self.tensors: list[Tensor] = []  # those that are used by reference
        self.modules: list[Module] = []  # those whose mode matters; each variant checks that, and may set it
        self.obstacle: Obstacle | None = None
        self.ran = set(watcher.ran)
        self._streams: list[tuple[Any, str]] = [(np.random, "np.random")]
        self._optimizer_state: set[int] = set()  # where neither the order of a dict nor requires_grad can matter
        self._seen: set[int] = set()
        self._queue: collections.deque[tuple[Any, str]] = collections.deque()
        self._places: dict[str, Place] = {}
        mentions = list(watcher.users_mentions())
        for _, name, _, place in mentions:
            self._places.setdefault(name, place)
        self._named = set(self._places)
        self._reflects = bool(self._named & _REFLECTION)  # it may read attributes that it never names
        self._named_anywhere = self._named.union(*(code.co_names for code in watcher.ran))

        self._expect("state.grad_enabled", state.grad_enabled, "the grad mode")
        self._expect("dtypes._default", dtypes.get_default_dtype(), "the default dtype")
        copied = self._argument("args", args, "args", _parameter_names(function))
        copied += self._argument("kwargs", kwargs, "kwargs")
        self._arguments = [path for path, _ in copied]  # the tensors that are copied in
        self.refer(function, getattr(function, "__name__", "self"))
        for instruction, name, namespace, _ in mentions:
            if instruction.endswith(("_GLOBAL", "_NAME")) and name in namespace:
                self._expect(f"{self.constant(namespace)}[{name!r}]", namespace[name], name)
            elif instruction == "IMPORT_NAME":
                self.refer(sys.modules.get(name), name)
        self._follow_all()
        first_paths = {tensor: self.constant(tensor) for tensor in self.tensors}
        for path, tensor in copied:  # one that is known by two ways was recorded as one tensor
            if first_paths.setdefault(tensor, path) != path:
                self.checks.append((f"{path} is {first_paths[tensor]}", path))
        self.holds = self.compiled()

    def _follow_all(self) -> None:
        while self._queue and len(self.checks) < MAX_CHECKS:
            self._follow(*self._queue.popleft())
        if self._queue:
            self._object_to(f"it can reach more than {MAX_CHECKS:,} Python values", self._queue[0][1])
        self.checks = list(dict(self.checks).items())

    def random_states(self) -> dict[Obstacle, bytes]:
        """NumPy's generators may move on between calls, but not during one."""
        return {
            Obstacle(f"it draws from {label}", self._place_of(label)): pickle.dumps(
                np.random.get_state(legacy=False) if stream is np.random else stream
            )
            for stream, label in self._streams
        }

    def covers(self, watcher: Watcher) -> bool:
        """Whether all the users' code that ran under `watcher` was known when this guard was built."""
        return all(code in self.ran or not is_users(names.get("__name__")) for code, names in watcher.ran.items())

    def include(self, values: Iterable[Any], label: str) -> None:
        for value in values:
            self.refer(value, label)
        self._follow_all()

    def constant(self, value: Any) -> str:
        """The name that generated code has for an object."""
        name = f"c{id(value)}"
        self.names[name] = value
        return name

    def compiled(self, *more: str) -> Callable[[Any, Any], Any]:
        """A function of (args, kwargs) that gives the tensors to copy in, or None if a check fails."""
        condition = "\n        and ".join([*(check for check, _ in self.checks), *more])
        source = (
            f"def guard(args, kwargs):\n  try:\n    if ({condition}):\n      return [{', '.join(self._arguments)}]\n"
            "  except (LookupError, AttributeError, ValueError):\n    pass"
        )
        exec(source, self.names)
        return self.names.pop("guard")  # type: ignore[no-any-return]

    def first_change(self, args: Any, kwargs: Any) -> Obstacle:
        """What the first check that fails is about, and where the user's code names it."""
        for check, label in self.checks:
            try:
                if eval(check, self.names, {"args": args, "kwargs": kwargs}):
                    continue
            except (LookupError, AttributeError, ValueError):
                pass
            return Obstacle(label, self._place_of(label))
        return Obstacle("the gradients or the optimizer's state")

    def _place_of(self, label: str) -> Place | None:
        return next(filter(None, map(self._places.get, reversed(re.findall(r"\w+", label)))), None)

    def _object_to(self, reason: str, label: str) -> None:
        self.obstacle = self.obstacle or Obstacle(f"{reason} ({label})", self._place_of(label))

    def _argument(self, path: str, value: Any, label: str, parameters: Sequence[str] = ()) -> list[tuple[str, Tensor]]:
        """Containers and data among the arguments are new at each call, so only their form is checked."""
        if type(value) is Tensor and not (value.requires_grad and value.is_leaf):
            array, tracked = value._array, value.requires_grad
            kind = f"type(t := {path}) is Tensor and t.requires_grad is {tracked}" + " and t._node" * tracked
            layout = f"(t := t._array).shape == {array.shape} and t.strides == {array.strides}"
            self.checks.append(
                (f"{kind} and {layout} and t.dtype == {self.constant(array.dtype)}", f"the shape or type of {label}")
            )
            return [(path, value)]
        if not (isinstance(value, tuple) or type(value) in (list, dict)):
            advice = ", which requires grad (call clone().requires_grad_() inside instead),"
            self._expect(path, value, label + advice * (type(value) is Tensor))
            return []
        keys = list(value) if type(value) is dict else range(len(value))
        size = f"[*{path}] == {self.constant(keys)}" if type(keys) is list and keys else f"len({path}) == {len(keys)}"
        self.checks.append(
            (size if path.isalpha() else f"type({path}) is {self.constant(type(value))} and {size}", label)
        )
        labels = itertools.chain(parameters, (f"{label}[{key!r}]" for key in keys[len(parameters) :]))
        paths = (f"{path}[{key if type(key) is int else self.constant(key)}]" for key in keys)
        return [each for key, at, name in zip(keys, paths, labels) for each in self._argument(at, value[key], name)]

    def _expect(self, path: str, value: Any, label: str) -> None:
        if type(value) in (dict, list) and not value:  # most are hooks; one check does for these
            self.checks.append((f"{path} == {self.constant(type(value)())}", label))
            return
        name = repr(value) if value is None or type(value) is bool else self.constant(value)
        may_be_remade = isinstance(value, (*_VALUES, tuple)) and type(value) is not bool
        self.checks.append(
            (f"({path} is {name} or same_value({path}, {name}))" if may_be_remade else f"{path} is {name}", label)
        )
        self.refer(value, label)

    def refer(self, value: Any, label: str) -> None:
        if id(value) not in self._seen and not isinstance(value, _VALUES + _FIXED) and type(value) is not object:
            self._seen.add(id(value))
            self.constant(value)  # keeps it alive, and so its id unique
            self._queue.append((value, label))

    def _follow(self, value: Any, label: str) -> None:
        """Adds the checks on what is inside `value`."""
        name, kind = self.constant(value), type(value)
        if isinstance(value, Tensor):
            self.tensors.append(value)
            self.checks.append((f"{name}._array is {self.constant(value._array)}", f"{label}.data"))
            if value.requires_grad or kind is not Tensor:
                self.checks.append((f"{name}._node is {self.constant(value._node)}", label))
                self._expect(f"{name}._hooks", value._hooks, f"the hooks of {label}")
            if id(value) not in self._optimizer_state:
                self._expect(f"{name}._requires_grad", value._requires_grad, f"{label}.requires_grad")
            self._entries(vars(value), self._named, label)
        elif isinstance(value, np.ndarray):
            if value.nbytes > MAX_ARRAY_BYTES or value.dtype.hasobject:
                return self._object_to("it reads a NumPy array that is too large to watch; make it a tensor", label)
            self.checks.append(
                (f"{name}.shape == {value.shape} and {name}.tobytes() == {self.constant(value.tobytes())}", label)
            )
        elif isinstance(value, types.ModuleType):
            if not is_library(value.__name__) and value.__name__ != "builtins":
                self._entries(vars(value), self._named, label, self._reflects and is_users(value.__name__))
        elif isinstance(value, np.random.Generator | np.random.RandomState | np.random.BitGenerator):
            self._streams.append((value, label))
        elif isinstance(value, types.FunctionType):
            self._function(value, label)
        elif isinstance(value, type):
            self._class(value)
        elif kind is _CACHED:
            if is_users(value.__module__):
                self._object_to("it calls a cached function, whose cache can't be watched", label)
        elif kind in _HOLDERS:
            for attribute in _HOLDERS[kind]:
                self.refer(getattr(value, attribute), label)
        elif isinstance(value, weakref.ref):
            self._expect(f"{name}()", value(), label)
        elif any(base.__flags__ & _IMMUTABLE_TYPE and base not in _TRANSPARENT for base in kind.__mro__):
            self._object_to(f"it uses a {kind.__name__}, whose state can't be watched", label)
        else:
            self._contents(value, label)
            self._attributes(value, label)
        return None

    def _entries(self, namespace: Any, wanted: set[str], label: str, by_any_name: bool = False) -> None:
        if self._reflects:  # it may be looking for one that isn't there yet
            self.checks.append((f"len({self.constant(namespace)}) == {len(namespace)}", f"the attributes of {label}"))
        for key, item in namespace.items():
            if key in wanted or (by_any_name and not str(key).startswith("__")):
                self._expect(f"{self.constant(namespace)}[{key!r}]", item, f"{label}.{key}")

    def _function(self, function: types.FunctionType, label: str) -> None:
        if function.__code__ not in self.ran:
            return
        if is_users(function.__globals__.get("__name__")):
            self._expect(f"{self.constant(function)}.__code__", function.__code__, label)
        for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # an empty cell
                if is_users(function.__globals__.get("__name__")):
                    self._expect(f"{self.constant(cell)}.cell_contents", cell.cell_contents, variable)
                else:
                    self.refer(cell.cell_contents, variable)
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self.refer(default, f"a default of {label}")
        self._entries(vars(function), self._named, label)

    def _class(self, kind: type) -> None:
        if issubclass(kind, Module):
            self._expect(f"{self.constant(kind)}.forward", kind.forward, f"{kind.__name__}.forward")
        for base in filter(lambda base: is_users(base.__module__), kind.__mro__):
            members = vars(base)
            executed = {key for key, item in members.items() if getattr(item, "__code__", None) in self.ran}
            wanted = (self._named_anywhere - {"__dict__", "__doc__", "__module__"}) | executed
            self.checks.append(
                (f"len({self.constant(members)}) == {len(members)}", f"the attributes of {base.__name__}")
            )
            self._entries(members, wanted, base.__name__, self._reflects)

    def _contents(self, value: Any, label: str) -> None:
        name = self.constant(value)
        if isinstance(value, set):
            self.checks.append((f"{name} == {self.constant(set(value))}", label))
        elif isinstance(value, tuple):
            for at, item in enumerate(value):
                self.refer(item, f"{label}[{at}]")
        elif isinstance(value, list | dict | collections.deque):
            is_ordered = isinstance(value, dict) and id(value) not in self._optimizer_state
            if is_ordered and all(isinstance(key, _VALUES) for key in value):
                self.checks.append((f"[*{name}] == {self.constant(list(value))}", label))
            else:
                self.checks.append((f"len({name}) == {len(value)}", label))
            for key, item in list(value.items() if isinstance(value, dict) else enumerate(value))[:MAX_CHECKS]:
                index = repr(key) if type(key) in (int, str) else self.constant(key)
                entry = f"{name}.get({index})" if isinstance(value, collections.defaultdict) else f"{name}[{index}]"
                self._expect(entry, item, f"{label}[{index if type(key) in (int, str) else '...'}]")
                self.refer(key, f"a key of {label}")

    def _attributes(self, value: Any, label: str) -> None:
        kind, name = type(value), self.constant(value)
        if kind in _TRANSPARENT and kind is not types.SimpleNamespace:
            return None
        self.refer(kind, kind.__name__)
        members = getattr(value, "__dict__", {})
        if "_guarded" in members:  # a compiled function: its cache is no part of what it does
            return self.refer(value._guarded, label)
        slots = [
            key for base in kind.__mro__ for key, item in vars(base).items() if type(item) is types.MemberDescriptorType
        ]
        is_plain = (
            is_users(kind.__module__) and not isinstance(value, Module | Optimizer) or kind is types.SimpleNamespace
        )
        wanted = {*members, *slots} if self._reflects else set(self._named if is_plain else self._named_anywhere)
        if isinstance(value, Module):
            wanted = wanted.union(*value._tg_names.values(), getattr(value, "_tg_settings", ())) - {
                "_tg_names",
                "_tg_settings",
            }
            if "training" in wanted:
                self.modules.append(value)
                wanted.remove("training")
            if len(children := value._tg_names["module"]) > 1:
                self.checks.append((f"[*{self.constant(children)}] == {list(children)}", f"the order of {label}"))
        if isinstance(value, Optimizer):
            if type(value).step is Optimizer.step and "state" not in self._named:
                self._optimizer_state.update(id(each) for own in value.state.values() for each in (own, *own.values()))
            wanted -= {"_tg_packs", "_opt_called", "defaults"} - self._named
            if "param_groups" not in self._named:  # the settings in the groups are read at each replay
                for group in value.param_groups:
                    self._seen.add(id(group))
                    self._expect(f"{self.constant(group)}['params']", group["params"], f"the parameters of {label}")
        if hasattr(value, "__dict__"):
            same = f"type({name}) is {self.constant(kind)} and {name}.__dict__ is {self.constant(members)}"
            self.checks.append(
                (f"{same} and len({self.constant(members)}) == {len(members)}", f"the attributes of {label}")
            )
        self._entries(members, wanted, label)
        for slot in wanted.intersection(slots):
            if hasattr(value, slot):
                self._expect(f"{name}.{slot}", getattr(value, slot), f"{label}.{slot}")
        return None
