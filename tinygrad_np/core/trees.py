"""Nested tuples, lists and dicts."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """Applies `function` to the leaves. A named tuple counts as one if its class has the attribute `is_atom`."""
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([tree_map(function, item) for item in tree])
    if kind is dict or kind is OrderedDict:
        return kind({key: tree_map(function, item) for key, item in tree.items()})
    if issubclass(kind, tuple) and hasattr(kind, "_fields") and not hasattr(kind, "is_atom"):
        return kind(*[tree_map(function, item) for item in tree])
    return function(tree)


def leaves(tree: Any) -> Iterator[Any]:
    found: list[Any] = []
    tree_map(found.append, tree)
    return iter(found)


def with_leaves(tree: Any, new: Iterable[Any]) -> Any:
    """A tree of the same form with other leaves."""
    remaining = iter(new)
    return tree_map(lambda _: next(remaining), tree)
