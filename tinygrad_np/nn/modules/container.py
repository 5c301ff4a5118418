"""Modules that hold other modules, or parameters, as a list or a dict."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, ClassVar, Self

from ..._tensor import Tensor
from ...core.overrides import refuses_overrides
from ..parameter import Parameter
from .members import Members
from .module import Module

__all__ = ["DataParallel", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


@refuses_overrides("_get_item_by_idx", "_get_abs_string_index", "_key_to_attr")
class _Container(Module):
    _tg_holds: ClassVar[str] = "module"

    def _tg_items(self) -> Members:
        return Members(self, self._tg_holds)

    def _tg_put(self, name: str, item: Any) -> None:
        if self._tg_holds == "module":
            self.add_module(name, item)
        else:
            self.register_parameter(name, Parameter(item) if type(item) is Tensor else item)

    def __len__(self) -> int:
        return len(self._tg_names[self._tg_holds])


class _List(_Container):
    def __iter__(self) -> Iterator[Any]:
        return map(vars(self).__getitem__, self._tg_names[self._tg_holds])

    def __name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range")
        return next(itertools.islice(self._tg_names[self._tg_holds], operator.index(index) % len(self), None))

    def __refill(self, items: list[Any]) -> None:
        self._tg_items().clear()
        self._tg_items().update({str(at): item for at, item in enumerate(items)})

    def __getitem__(self, index: int | slice) -> Any:
        return self._tg_slice(index) if isinstance(index, slice) else vars(self)[self.__name_at(index)]

    def _tg_slice(self, part: slice) -> Self:
        return type(self)(list(self)[part])

    def __setitem__(self, index: int, item: Any) -> None:
        self._tg_put(self.__name_at(index), item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self.__refill(items)

    def append(self, item: Any, /) -> Self:
        self._tg_put(str(len(self)), item)
        return self

    def extend(self, items: Iterable[Any], /) -> Self:
        for item in list(items):
            self.append(item)
        return self

    def insert(self, index: int, module: Any) -> Self:
        *items, item = _List.append(self, module)  # appending first checks it
        items.insert(index, item)
        self.__refill(items)
        return self

    def pop(self, key: int | slice) -> Any:
        item = self[key]
        del self[key]
        return item

    def __iadd__(self, items: Iterable[Any]) -> Self:
        return self.extend(items)


class Sequential(_List):
    """Calls its modules in order, each on the output of the one before. An OrderedDict names them."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        named = args[0].items() if len(args) == 1 and isinstance(args[0], OrderedDict) else enumerate(args)
        for name, module in named:
            self.add_module(str(name), module)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input

    def _tg_slice(self, part: slice) -> Self:
        return type(self)(OrderedDict(list(self._tg_items().items())[part]))

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other)

    def __mul__(self, times: int) -> Sequential:
        return Sequential(*list(self) * times)

    __rmul__ = __mul__


class ModuleList(_List):
    """A list whose modules are registered as children."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _tg_child_lines(self) -> list[str]:
        lines = []
        for text, run in itertools.groupby(enumerate(self), lambda pair: repr(pair[1])):
            first, *rest = (at for at, _ in run)
            lines.append(f"({first}-{rest[-1]}): {len(rest) + 1} x {text}" if rest else f"({first}): {text}")
        return lines


def _describe(key: object, kind: object, parameter: Parameter) -> str:
    return f"  ({key}): Parameter containing: [{kind} of size {'x'.join(map(str, parameter.shape))}]"


class ParameterList(_List):
    """A list whose tensors are registered as parameters."""

    _tg_holds = "parameter"

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        if values is not None:
            self.extend(values)

    def extra_repr(self) -> str:
        return "\n".join(_describe(at, each.dtype, each) for at, each in enumerate(self))


class _Dict(_Container):
    def __getitem__(self, key: str) -> Any:
        return self._tg_items()[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._tg_put(key, item)

    def __delitem__(self, key: str) -> None:
        del self._tg_items()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tg_items())

    def __contains__(self, key: str) -> bool:
        return key in self._tg_items()

    def keys(self) -> KeysView[str]:
        return self._tg_items().keys()

    def values(self) -> ValuesView[Any]:
        return self._tg_items().values()

    def items(self) -> ItemsView[str, Any]:
        return self._tg_items().items()

    def pop(self, key: str) -> Any:
        return self._tg_items().pop(key)

    def clear(self) -> None:
        self._tg_items().clear()

    def update(self, items: Any, /) -> None:
        for key, item in dict(items).items():
            self[key] = item


class ModuleDict(_Dict):
    """A dict whose modules are registered as children."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        if modules is not None:  # a subclass's `update` may not be ready yet
            self.update(modules)


class ParameterDict(_Dict):
    """A dict whose tensors are registered as parameters."""

    _tg_holds = "parameter"

    def __init__(self, parameters: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None = None) -> None:
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def get(self, key: str, default: Any = None) -> Any:
        return self._tg_items().get(key, default)

    def update(self, items: Any, /) -> None:
        """As in PyTorch, a plain dict is taken in the order of its sorted keys."""
        super().update(sorted(items.items()) if type(items) is dict else items)

    def extra_repr(self) -> str:
        return "\n".join(_describe(key, each.dtype.tensor_type, each) for key, each in self.items())


class DataParallel(Module):
    """Calls its child `module`, as PyTorch's does on a machine with no GPU, whatever devices are named."""

    def __init__(self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0) -> None:
        super().__init__()
        self.module = module
        self.device_ids: list[int] = []

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)
