"""Walks from a value to all that code can get from it by items and by named attributes, and adds a check for each."""

from __future__ import annotations

import collections
import contextlib
import functools
import types
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...._tensor import Size, Tensor
from ....core import Op
from ....nn import Module
from ....nn.modules.anatomy import anatomy
from ....optim import Optimizer
from ..report import MOVE_OUT, PASS_VALUES, Obstacle
from . import covered
from .covered import FIXED, VALUES, Origin, origin
from .executed_lines import Key, Watcher
from .guard import ARRAY, HOOKS, NODE, REQUIRES_GRAD, Guard, Source
from .used_names import Mentions, attributes_in, globals_in

MAX_CHECKS, MAX_ARRAY_BYTES = 20_000, 2**20
_READ_AT_REPLAY = (Optimizer.step.__code__, Optimizer.zero_grad.__code__)  # what these read of a group's settings


class Wrapper:
    """The base of an object that only calls `_function`, whatever else it holds."""

    _function: Callable[..., Any]


def _is_dunder(name: object) -> bool:
    return type(name) is str and name.startswith("__") and name.endswith("__")


def _functions_in(member: Any) -> list[types.FunctionType]:
    """The functions that a member of a class is made of."""
    parts = [getattr(member, name) for name in covered.HOLDERS.get(type(member), ())] or [member]
    return [each for each in parts if type(each) is types.FunctionType]


@functools.lru_cache(maxsize=1024)
def _members_of(kind: type) -> Mapping[str, Any]:
    """`vars` makes a new view each time, but guards are compared by the names of their constants."""
    return vars(kind)


def _is_harmless(helper: types.FunctionType) -> bool:
    """All named tuples share their methods' code, so the library's own use of it shows on the user's. So do views."""
    is_shared = helper.__code__.co_qualname.startswith(("namedtuple.", "MappingView.__init__"))
    return is_shared or covered.is_own(helper.__module__)


def _key(function: types.FunctionType) -> Key:
    return id(function.__code__), id(function.__globals__)


class Walk:
    """It asks objects nothing that they could answer with code of their own, so it tests `type(value)` throughout."""

    def __init__(self, watcher: Watcher, mentions: Mentions, reflection: set[str]) -> None:
        self.guard, self.watcher, self.mentions = Guard(), watcher, mentions
        self.name = self.guard.constant
        self.met = {*mentions.attributes, *["getattr"] * mentions.matches_classes}  # attributes, and callees in C
        self.reflects, self.exposes = bool(reflection), bool(reflection & covered.EXPOSING)
        self.named = {*mentions.attributes, *(mentions.strings if reflection else ())}
        self.named_anywhere = self.named | mentions.library_attributes
        self._seen: set[int] = set()
        self._queue: collections.deque[tuple[Any, Source]] = collections.deque()
        self._unreached = dict(watcher.watched)

    def _object_to(self, reason: str, source: Source, remedy: str = PASS_VALUES) -> None:
        self.guard.obstacles.append(Obstacle(f"{reason} ({source.label})", remedy, source.place))

    def _attribute(self, owner: Source, name: str) -> Source:
        return Source(f"{owner.label}.{name}", self.mentions.attributes.get(name, owner.place))

    def _global(self, namespace: dict[str, Any], name: str, attributes: Sequence[str], source: Source) -> None:
        """Of a module that is only used as `module.name`, nothing else can be read."""
        path, value = f"{self.name(namespace)}[{name!r}]", namespace.get(name)
        if name not in namespace:
            self.guard.add(f"{name!r} in {self.name(namespace)}", "not {0}", source)
        elif type(value) is types.ModuleType and attributes and attributes[0] in vars(value):
            self.guard.add(path, f"{{0}} is {self.name(value)}", source)
            self._global(vars(value), attributes[0], attributes[1:], source.called(f"{{}}.{attributes[0]}"))
        else:
            self.expect(path, value, source)

    # One value

    def expect(self, path: str, value: Any, source: Source) -> None:
        """Checks that `path` gives `value`, and that nothing inside it has changed."""
        kind = type(value)
        if kind in (list, dict, collections.OrderedDict) and not value:  # any empty one will do
            return self.guard.add(path, f"type(t := {{0}}) is {self.name(kind)} and not t", source)
        name = repr(value) if value is None or kind is bool else self.name(value)
        may_be_remade = kind in VALUES or kind in (tuple, Size)
        self.guard.add(
            path, f"({{0}} is {name} or same_value({{0}}, {name}))" if may_be_remade else f"{{0}} is {name}", source
        )
        return self.refer(value, source)

    def refer(self, value: Any, source: Source) -> None:
        """Checks that nothing inside `value` has changed."""
        if id(value) not in self._seen and type(value) not in VALUES and type(value) not in FIXED:
            self._seen.add(id(value))
            self.name(value)
            self._queue.append((value, source))

    def _follow(self, value: Any, source: Source) -> None:
        kind = type(value)
        if issubclass(kind, Tensor) and kind.is_sparse:
            self._object_to("it uses a sparse tensor", source, "compile the dense parts by themselves")
        elif issubclass(kind, Tensor):
            self._tensor(value, source)
        elif kind is np.ndarray:
            self._array(value, source)
        elif kind is types.FunctionType:
            self._function(value, source)
        elif issubclass(kind, type):
            self._class(value, source)
        elif issubclass(kind, types.ModuleType):
            self.refer(kind, source) if kind is not types.ModuleType else None
            whole = self.reflects and not covered.is_own(vars(value).get("__name__"))
            self._entries(vars(value), self.named, source, whole)
        elif kind is types.BuiltinMethodType and type(value.__self__) in (types.ModuleType, type(None)):
            self._callee_in_c(value, source)
        elif kind in covered.HOLDERS:
            self.met.add(getattr(value, "__name__", ""))
            if getattr(value, "__name__", "") in covered.BACK_DOORS:
                self._object_to("it calls a method that can't be watched", source, MOVE_OUT)
            for attribute in covered.HOLDERS[kind]:
                self.refer(getattr(value, attribute), source)
            if kind is functools.partial:
                self._entries(vars(value), self.named, source, self.reflects)
        elif kind is weakref.ref:
            self.expect(f"{self.name(value)}()", value(), source)
        elif kind is covered.CACHED_FUNCTION:
            if origin(value.__module__) is not Origin.PURE and value.__module__ != "typing":  # as in Optional[int]
                self._object_to("it calls a cached function, whose cache can't be watched", source)
        elif kind is Op:
            for kernel in (value.forward, value.joint, *value.rules.values()):
                self.refer(kernel, source)
        elif issubclass(kind, Wrapper):
            self.refer(value._function, source)
        elif any(base not in covered.PLAIN_BASES and covered.is_written_in_c(base) for base in kind.__mro__):
            self._opaque(value, source)
        else:
            self._contents(value, source)
            self._instance(value, source)

    def _opaque(self, value: Any, source: Source) -> None:
        if any("random" in str(base.__module__) for base in type(value).__mro__):
            self._object_to("it draws from another library's random generator", source, "use torch.rand() or its like")
        else:
            self._object_to(f"it uses an object of type {type(value).__name__}, whose state can't be watched", source)

    def _callee_in_c(self, callee: Any, source: Source) -> None:
        self.met.add(callee.__name__)
        if not covered.is_pure_c(callee):
            self._object_to(f"it calls {callee.__name__}(), which a replay would skip", source, MOVE_OUT)

    def _entries(self, namespace: Mapping[str, Any], wanted: Iterable[str], source: Source, whole: bool) -> None:
        """Checks the `wanted` names of a namespace, or the `whole` of it. Those that it lacks must stay absent."""
        name, wanted = self.name(namespace), set(wanted)
        test = self._same_keys(namespace) if whole else None
        absent = self.name(frozenset(wanted - namespace.keys()))
        test = test or (f"{{0}}.keys().isdisjoint({absent})" if namespace else "not {0}")
        self.guard.add(name, test, source.called("the attributes of {}"))
        self._values(namespace, wanted, source, whole)

    def _values(self, namespace: Mapping[str, Any], wanted: set[str], source: Source, whole: bool) -> None:
        for key, item in list(namespace.items()):
            if key in wanted or (whole and not _is_dunder(key)):
                self.expect(f"{self.name(namespace)}[{self._literal(key)}]", item, self._attribute(source, key))

    def _literal(self, key: Any) -> str:
        return repr(key) if type(key) is int or (type(key) is str and "{0}" not in key) else self.name(key)

    def _item(self, owner: Source, key: Any) -> Source:
        return Source(f"{owner.label}[{repr(key) if type(key) in (int, str) else '...'}]", owner.place)

    def _same_keys(self, keys: Iterable[Any]) -> str:
        if all(type(key) is str for key in keys):
            return f"[*{{0}}] == {self.name(list(keys))}"
        return f"same_value((*{{0}},), {self.name(tuple(keys))})"

    # Kinds of values

    def _tensor(self, tensor: Tensor, source: Source) -> None:
        name, kind = self.name(tensor), type(tensor)
        self._memory(tensor, source)
        self.refer(kind, Source(kind.__name__))
        self.expect(f"{name}.{REQUIRES_GRAD}", tensor._requires_grad, source.called("{}.requires_grad"))
        if tensor.requires_grad or kind is not Tensor:
            self.guard.add(f"{name}.{NODE}", f"{{0}} is {self.name(tensor._node)}", source)
            self.expect(f"{name}.{HOOKS}", tensor._hooks, source.called("the hooks of {}"))
        self._attributes(tensor, self.named, source, self.reflects)

    def _memory(self, tensor: Tensor, source: Source) -> None:
        subject = f"{self.name(tensor)}.{ARRAY}"
        if subject not in self.guard.checks:
            self.guard.tensors.append(tensor)
            self.guard.add(subject, f"{{0}} is {self.name(tensor._array)}", source.called("{}.data"))

    def _array(self, array: Any, source: Source) -> None:
        if array.nbytes > MAX_ARRAY_BYTES or array.dtype.hasobject:
            return self._object_to("it reads a NumPy array that is too large to watch", source, "make it a tensor")
        self.guard.arrays.append(array)
        content = self.name((array.shape, array.dtype, array.tobytes()))
        self.guard.add(self.name(array), f"({{0}}.shape, {{0}}.dtype, {{0}}.tobytes()) == {content}", source)
        return self.refer(array.base, source) if "base" in self.named else None

    def _function(self, function: types.FunctionType, source: Source) -> None:
        name, key, code = self.name(function), _key(function), function.__code__
        source_of_code = origin(function.__globals__.get("__name__"))
        if key in self.watcher.watched:
            self._account_for(code, function.__globals__)
            self.expect(f"{name}.__code__", code, source)
        elif key in self.watcher.trusted and source_of_code is Origin.HELPER and not _is_harmless(function):
            self._object_to(f"the library calls {code.co_qualname}() for it", source, "call that from your own code")
        elif key in self.watcher.trusted and code.co_name == "forward":  # users patch what a layer calls
            for variable, attributes in globals_in(code):
                if attributes and type(function.__globals__.get(variable)) is types.ModuleType:
                    module = vars(function.__globals__[variable])
                    self._global(module, attributes[0], attributes[1:], Source(f"{variable}.{attributes[0]}"))
        for variable, cell in zip(code.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # an empty cell, which the code can't have read
                if key in self.watcher.watched and variable in self.mentions.variables:
                    place = self.mentions.variables[variable]
                    self.expect(f"{self.name(cell)}.cell_contents", cell.cell_contents, Source(variable, place))
                elif key in self.watcher.trusted:
                    self.refer(cell.cell_contents, source)
        for setting in covered.FUNCTION_SETTINGS:
            if setting in self.named or (key in self.watcher.watched and setting.endswith("defaults__")):
                self.expect(f"{name}.{setting}", getattr(function, setting), source.called(f"{{}}.{setting}"))
        if source_of_code is Origin.USER:
            self._attributes(function, self.named, source, self.reflects)

    def _account_for(self, code: types.CodeType, namespace: dict[str, Any]) -> None:
        """Notes that a function was reached, and so those that it makes as it runs."""
        self._unreached.pop((id(code), id(namespace)), None)
        for inner in code.co_consts:
            if type(inner) is types.CodeType:
                self._account_for(inner, namespace)

    def _has_run(self, member: Any) -> bool:
        return any(
            _key(each) in self.watcher.watched or _key(each) in self.watcher.trusted for each in _functions_in(member)
        )

    def _class(self, kind: type, source: Source) -> None:
        if covered.is_written_in_c(kind):
            return self._callee_in_c(kind, source)
        source, members = Source(kind.__name__, source.place), _members_of(kind)
        self.refer(type(kind), source)
        is_pure = origin(kind.__module__) is Origin.PURE
        for base in kind.__bases__:
            if not is_pure or origin(base.__module__) is Origin.PURE:
                self.refer(base, source)
        executed = {key for key, item in members.items() if self._has_run(item)}
        if is_pure:  # of the library's methods, only those that users call or override are worth a check
            settings = {key for key in self.named_anywhere & members.keys() if not _functions_in(members[key])}
            patched = {key for key in executed if origin(_functions_in(members[key])[0].__module__) is not Origin.PURE}
            wanted = self.named | settings | patched | executed & {"forward"}
            wanted -= {"__dict__", "__class__", "__slots__", *members.get("__slots__", ())}
        else:
            implicit = {key for key, item in members.items() if _is_dunder(key) and callable(item)}
            wanted = (self.named_anywhere - {"__dict__"}) | executed | implicit
            self.guard.add(f"{self.name(kind)}.__bases__", f"{{0}} is {self.name(kind.__bases__)}", source)
        size = f"len({{0}}) == {len(members)}" if is_pure else self._same_keys(members)
        self.guard.add(self.name(members), size, source.called("the attributes of {}"))
        for key, item in members.items():
            if key in wanted or (self.reflects and not is_pure and not _is_dunder(key)):
                self.expect(f"{self.name(members)}[{key!r}]", item, self._attribute(source, key))
        return None

    def _contents(self, value: Any, source: Source) -> None:
        name, kind = self.name(value), type(value)
        base = next((each for each in (*covered.MAPPINGS, *covered.COLLECTIONS) if issubclass(kind, each)), None)
        if base is None:
            return None
        if base is collections.defaultdict:
            self.expect(f"{name}.default_factory", value.default_factory, source)
        methods: Any = base  # a subclass may have changed its own
        items = list(methods.items(value) if base in covered.MAPPINGS else enumerate(methods.__iter__(value)))
        if len(items) > MAX_CHECKS:
            return self._object_to(f"it can reach more than {MAX_CHECKS:,} Python values", source)
        if kind in (list, dict):
            self.guard.add(name, self._same_keys(value) if kind is dict else f"len({{0}}) == {len(value)}", source)
        elif base not in (tuple, frozenset):
            is_mapping = base in covered.MAPPINGS
            content = tuple(items if is_mapping else (item for _, item in items))
            subject = f"(*{self.name(base)}.{'items' if is_mapping else '__iter__'}({name}),)"
            self.guard.add(subject, f"same_value({{0}}, {self.name(content)})", source)
        for key, item in items:
            self.refer(key, source.called("a key of {}"))
            if kind in (list, dict):
                self.expect(f"{name}[{self._literal(key)}]", item, self._item(source, key))
            else:
                self.refer(item, self._item(source, key))
        return None

    def _instance(self, value: Any, source: Source) -> None:
        kind = type(value)
        self.refer(kind, source) if kind not in covered.PLAIN_BASES else None
        wanted, whole = self.named, self.reflects
        if issubclass(kind, Module):
            wanted = self._module(value, source)
        elif issubclass(kind, Optimizer):
            wanted = self._optimizer(value, source)
        elif any(origin(base.__module__) is Origin.PURE and covered.is_own(base.__module__) for base in kind.__mro__):
            whole = True  # the library may read its attributes in any way
        elif issubclass(kind, types.SimpleNamespace):
            whole |= self.mentions.compares_or_formats or not self.met.isdisjoint(("str", "repr", "index", "count"))
        if issubclass(kind, Module | Optimizer):
            whole = False
        if kind.__dictoffset__:
            self._attributes(value, wanted, source, whole)
        for base in kind.__mro__:
            for key, slot in vars(base).items():
                if type(slot) is types.MemberDescriptorType and not _is_dunder(key) and (whole or key in wanted):
                    self._slot(value, slot, self._attribute(source, key))

    def _slot(self, owner: Any, slot: Any, source: Source) -> None:
        try:
            self.expect(f"{self.name(slot)}.__get__({self.name(owner)})", slot.__get__(owner), source)
        except AttributeError:
            self.guard.add(f"hasattr({self.name(owner)}, {slot.__name__!r})", "not {0}", source)

    def _attributes(self, value: Any, wanted: set[str], source: Source, whole: bool) -> None:
        name, members = self.name(value), object.__getattribute__(value, "__dict__")
        is_ours = origin(type(value).__module__) is Origin.PURE and not self.reflects
        if not members:
            keys = "not {0}"
        else:  # on the library's objects, nobody swaps one attribute for another, so a count will do
            same = f"len({{0}}) == {len(members)}" if is_ours else self._same_keys(members)
            keys = f"{{0}} is {self.name(members)} and {same.replace('{0}', self.name(members))}"
        test = f"type({name}) is {self.name(type(value))} and {keys}"
        self.guard.add(f"{name}.__dict__", test, source.called("the attributes of {}"))
        self._values(members, wanted, source, whole)

    def _module(self, module: Module, source: Source) -> set[str]:
        """The attributes to check. Its mode is not among them."""
        looked_up, children, empty_hooks, bookkeeping = anatomy(module)
        wanted = self.named_anywhere.union(looked_up, vars(module) if self.reflects else ())
        if "training" in wanted:
            self.guard.modules.append(module)
        if len(children) > 1:
            self.guard.add(self.name(children), self._same_keys(children), source.called("the order of {}"))
        for name in empty_hooks:  # the usual case, in the shortest check
            self.guard.add(f"{self.name(module)}.{name}", "not {0}", source.called("the hooks of {}"))
        return wanted - {bookkeeping, *empty_hooks, "training"}

    def _optimizer(self, optimizer: Optimizer, source: Source) -> set[str]:
        """The attributes to check. A replay reads the groups' settings anew, unless other code may have read them."""
        name, wanted = self.name(optimizer), self.named_anywhere | (vars(optimizer).keys() if self.reflects else set())
        others = [code for code in self.watcher.trusted.values() if code not in _READ_AT_REPLAY]
        if (
            "param_groups" in self.named
            or self.exposes
            or any("param_groups" in attributes_in(each) for each in others)
        ):
            return wanted
        groups = self.name(optimizer.param_groups)
        self.guard.add(
            f"{name}.param_groups", f"{{0}} is {groups} and len({groups}) == {len(optimizer.param_groups)}", source
        )
        for at, group in enumerate(optimizer.param_groups):
            self.guard.add(f"{groups}[{at}]", f"{{0}} is {self.name(group)}", source)
            self.expect(f"{self.name(group)}['params']", group["params"], source.called("the parameters of {}"))
        if "state" in wanted and "state" not in self.named:
            self._optimizer_state(optimizer, source.called("{}.state"))
        return wanted - {"param_groups"} - ({"state", "defaults"} - self.named)

    def _optimizer_state(self, optimizer: Optimizer, source: Source) -> None:
        """Only the library's own step reads it, to which nothing matters but the tensors' memory."""
        states = self.name(optimizer.state)
        self.guard.add(
            f"{self.name(optimizer)}.state", f"{{0}} is {states} and len({states}) == {len(optimizer.state)}", source
        )
        for param, own in optimizer.state.items():
            name = self.name(own)
            self.guard.add(
                f"{states}.get({self.name(param)})", f"{{0}} is {name} and len({name}) == {len(own)}", source
            )
            for key, item in own.items():
                if issubclass(type(item), Tensor):
                    self.guard.add(f"{name}[{self._literal(key)}]", f"{{0}} is {self.name(item)}", source)
                    self._memory(item, source)
                else:
                    self.expect(f"{name}[{self._literal(key)}]", item, source)
