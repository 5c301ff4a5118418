"""Guards: one generated expression that holds while everything that a step's Python code can read is unchanged."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...._tensor import Size, Tensor
from ....core import TensorBase, dtypes, state
from ....core.dtypes import Values
from ....nn import Module
from ..report import PASS_TENSOR, Obstacle, Place
from .covered import VALUES

_fields: Any = TensorBase  # generated code spells these out, and this way it follows a rename
ARRAY, GRAD, NODE, HOOKS = (each.__name__ for each in (_fields._array, _fields._grad, _fields._node, _fields._hooks))
REQUIRES_GRAD = _fields._requires_grad.__name__

Test = Callable[[Any, Any], "list[Tensor] | None"]  # from (args, kwargs) to the tensors to copy in, or None


class Source(NamedTuple):
    """What the user calls a value, where their code names it, and what to do if it keeps changing."""

    label: str
    place: Place | None = None
    remedy: str = PASS_TENSOR

    def called(self, template: str) -> Source:
        return self._replace(label=template.replace("{}", self.label, 1))


def same_value(new: Any, old: Any) -> bool:
    """Equal in type too, and down to the sign of a zero."""
    if type(new) is not type(old):
        return False
    if type(old) in (tuple, Size):
        return len(new) == len(old) and all(a is b or same_value(a, b) for a, b in zip(new, old))
    return type(old) in VALUES and repr(new) == repr(old)


class Guard:
    """`roots.py` and `walk.py` fill it in."""

    holds: Test

    def __init__(self) -> None:
        self.checks: dict[str, tuple[str, Source]] = {}  # by the expression that each is about
        self.arguments: dict[str, Source] = {}  # the expressions of the tensors that are copied in
        self.tensors: list[Tensor] = []  # those that are used by reference
        self.arrays: list[Values] = []
        self.modules: list[Module] = []  # those whose mode matters; each variant checks that, and may set it
        self.reads_grads = False  # of tensors that need none, too
        self.obstacles: list[Obstacle] = []
        self._names: dict[str, Any] = {"same_value": same_value, "state": state, "dtypes": dtypes, "Tensor": Tensor}

    def constant(self, value: Any) -> str:
        """The name that generated code has for an object. That keeps it alive, and so its id unique."""
        name = f"c{id(value)}"
        self._names[name] = value
        return name

    def knows(self, value: Any) -> bool:
        return f"c{id(value)}" in self._names

    def add(self, subject: str, test: str, source: Source) -> None:
        """`test` is an expression with `{0}` for the subject."""
        self.checks.setdefault(subject, (test.replace("{0}", subject), source))

    def covers(self, other: Guard) -> bool:
        return other.checks.keys() <= self.checks.keys()

    def include(self, other: Guard) -> None:
        """Adds the checks of a guard on the same call and state, which was made for another path through the code."""
        for subject, (check, source) in other.checks.items():
            own, _ = self.checks.setdefault(subject, (check, source))
            if own != check:
                self.checks.setdefault(check, (check, source))
        self.tensors = list(dict.fromkeys(self.tensors + other.tensors))
        self.arrays += other.arrays
        self.modules += other.modules
        self.reads_grads |= other.reads_grads
        self._names |= other._names
        self.holds = self.compiled()

    def compiled(self, *more: str) -> Test:
        condition = "\n        and ".join([*(check for check, _ in self.checks.values()), *more])
        source = (
            f"def guard(args, kwargs):\n  try:\n    if ({condition}):\n      return [{', '.join(self.arguments)}]\n"
            "  except Exception:\n    pass"
        )
        exec(source, self._names)
        return self._names.pop("guard")  # type: ignore[no-any-return]

    def changes(self, args: Any, kwargs: Any) -> Iterator[Source]:
        """What each check that fails is about."""
        for check, source in self.checks.values():
            try:
                holds = bool(eval(check, self._names, {"args": args, "kwargs": kwargs}))
            except Exception:
                holds = False
            if not holds:
                yield source
