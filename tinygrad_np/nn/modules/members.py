"""A Module's parameters, buffers and children. They are plain attributes, so reading one costs nothing extra."""

from __future__ import annotations

from collections.abc import ItemsView, Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .module import Module


def dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def kind_of(module: Module, name: str) -> str | None:
    """Whether `name` is a "parameter", a "buffer" or a "module". None for an ordinary attribute."""
    for kind, names in vars(module).get("_tg_names", {}).items():
        if name in names:
            return kind  # type: ignore[no-any-return]
    return None


def members(module: Module, kind: str) -> list[tuple[str, Any]]:
    attributes = vars(module)
    return [(name, attributes[name]) for name in attributes["_tg_names"][kind]]


def register(module: Module, kind: str, expected: type, name: str, value: Any, may_hide: bool = False) -> None:
    if "_tg_names" not in vars(module):
        raise AttributeError(f"cannot assign {kind} before Module.__init__() call")
    if not isinstance(name, str):
        raise TypeError(f"{kind} name should be a string, got {type(name).__name__}")
    if not name or "." in name:
        raise KeyError(f"{kind} name can't be empty or contain a dot, got {name!r}")
    if not may_hide and name not in module._tg_names[kind] and hasattr(module, name):
        raise KeyError(f"attribute {name!r} already exists")
    if value is not None and not isinstance(value, expected):
        raise TypeError(
            f"cannot assign {type(value).__name__} as {kind} {name!r} ({expected.__name__} or None expected)"
        )
    module._tg_names[kind][name], vars(module)[name] = None, value


def find_member(module: Module, name: str) -> Any:
    """PyTorch's `Module.__getattr__`."""
    if not kind_of(module, name):
        raise AttributeError(f"{type(module).__name__!r} object has no attribute {name!r}")
    return vars(module)[name]


def hide_members(module: Module, name: str) -> Any:
    """A `__getattribute__` that leaves the members to `__getattr__`, as in PyTorch."""
    if name != "__dict__" and kind_of(module, name):
        raise AttributeError(name)
    return object.__getattribute__(module, name)


class Members(MutableMapping[str, Any]):
    """A live view of the members of one kind."""

    def __init__(self, module: Module, kind: str) -> None:
        self._attributes, self._names = vars(module), module._tg_names[kind]

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._attributes[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._names[name], self._attributes[name] = None, value

    def __delitem__(self, name: str) -> None:
        del self._names[name], self._attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def items(self) -> ItemsView[str, Any]:
        return self.copy().items()  # a dict's own, which can be reversed

    def copy(self) -> dict[str, Any]:
        return dict(self)


def members_property(kind: str) -> Any:
    def replace(module: Module, new: Mapping[str, Any]) -> None:
        view, new = Members(module, kind), dict(new)
        view.clear()
        view.update(new)

    return property(lambda module: Members(module, kind), replace)
