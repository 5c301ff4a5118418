"""Reads a pickle of plain data. Python's own reader is no use here: with `find_class` restricted, a file can still
make it set attributes on whatever is allowed, allocate gigabytes for its memo, or hash a key for ever.
"""

from __future__ import annotations

import pickletools
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_LITERALS = frozenset(
    "NONE INT BININT BININT1 BININT2 LONG1 LONG4 BINFLOAT BINUNICODE SHORT_BINUNICODE BINUNICODE8 "
    "BINBYTES SHORT_BINBYTES BINBYTES8 BYTEARRAY8".split()
)
_CONSTANTS: dict[str, Callable[[], Any]] = {
    "EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_TUPLE": tuple, "EMPTY_SET": set,
    "NEWTRUE": lambda: True, "NEWFALSE": lambda: False,
}  # fmt: skip
_OPERANDS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}  # the others take all since the mark
_MAX_KEY_PARTS = 1000


def expect(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"it has a {type(value).__name__} where a {kinds[0].__name__} belongs")
    return value


def _keys(keys: Iterable[Any]) -> Iterable[Any]:
    for key in keys:
        parts = [key]
        for part in parts:
            if isinstance(part, tuple | frozenset):
                parts.extend(part)
                if len(parts) > _MAX_KEY_PARTS:
                    raise ValueError(f"it has a key of more than {_MAX_KEY_PARTS} parts")
        yield key


def _ordered_dict(pairs: Any = ()) -> OrderedDict[Any, Any]:
    return OrderedDict(zip(_keys(key for key, _ in expect(pairs, list, tuple)), (value for _, value in pairs)))


# How pickle spells the plain types that have no opcode, with arguments held to what it writes.
PLAIN_TYPES: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": _ordered_dict,
    "collections.Counter": lambda counts: Counter(expect(counts, dict)),
    "builtins.set": lambda items: set(_keys(expect(items, list))),
    "builtins.frozenset": lambda items: frozenset(_keys(expect(items, list))),
    "builtins.complex": lambda real, imaginary: complex(real, imaginary),
    "builtins.bytes": lambda: b"",
    "builtins.bytearray": lambda data=b"": bytearray(expect(data, bytes)),
    "_codecs.encode": lambda text, _latin1: expect(text, str).encode("latin1"),
}


def loads(
    data: bytes,
    find: Callable[[str, str], Any],
    persistent_load: Callable[[Any], Any],
    encoding: str,
    allowed: Sequence[Any] = (),
) -> Any:
    """Runs the pickle's stack machine. Only what `find` returns can be called, and only `allowed` classes get state."""
    stack: list[Any] = []
    below_marks: list[list[Any]] = []
    memo: dict[int, Any] = {}
    copies_left = 8 * len(data)  # a call may copy its arguments, and the memo lets a small file repeat a large one
    arg: Any
    for opcode, arg, _ in pickletools.genops(data):
        name = opcode.name
        if name in _LITERALS:
            stack.append(arg)
        elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if arg is None else arg] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[arg])
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name]())
        elif name == "MARK":
            below_marks.append(stack)
            stack = []
        elif name in _OPERANDS:
            _collect(name, [stack.pop() for _ in range(_OPERANDS[name])][::-1], stack, allowed)
        elif name in ("TUPLE", "APPENDS", "SETITEMS", "ADDITEMS", "FROZENSET"):
            items, stack = stack, below_marks.pop()
            _collect(name, items, stack, allowed)
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            attribute, module = arg.split(" ", 1)[::-1] if arg else (stack.pop(), stack.pop())
            stack.append(find(expect(module, str), expect(attribute, str)))
        elif name in ("REDUCE", "NEWOBJ"):
            args = expect(stack.pop(), tuple)
            copies_left -= sum(len(each) for each in args if isinstance(each, (tuple, list, dict, str, bytes)))
            if copies_left < 0:
                raise ValueError("it would grow to many times its size")
            maker = stack.pop()
            stack.append(
                maker.__new__(maker, *args) if name == "NEWOBJ" and _is_among(maker, allowed) else maker(*args)
            )
        elif name in ("SHORT_BINSTRING", "BINSTRING"):  # Python 2's text, which `genops` has read as Latin-1
            stack.append(arg.encode("latin1").decode(encoding))
        elif name == "BINPERSID":
            stack.append(persistent_load(stack.pop()))
        elif name == "BUILD" and type(stack[-2]) in allowed:
            _set_state(stack[-2], stack.pop())
        elif name == "BUILD":  # attributes, such as the layers' versions on PyTorch's state dicts
            state, target = expect(stack.pop(), dict), expect(stack[-1], OrderedDict)
            # An attribute that hid a method would change what the loader and its caller run.
            vars(target).update((name, each) for name, each in state.items() if not hasattr(OrderedDict, name))
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise ValueError(f"it has the pickle opcode {name}, which plain data doesn't need")
    (result,) = stack
    return result


def _is_among(value: Any, allowed: Sequence[Any]) -> bool:
    return any(value is each for each in allowed)  # `in` would run the value's own `==`


def _set_state(target: Any, state: Any) -> None:
    if hasattr(target, "__setstate__"):
        target.__setstate__(state)
        return
    for attributes in state if isinstance(state, tuple) else [state]:  # a pair, if the class has slots
        for name, value in expect(attributes or {}, dict).items():
            object.__setattr__(target, name, value)


def _collect(opcode: str, items: list[Any], stack: list[Any], allowed: Sequence[Any]) -> None:
    """Makes a container of `items`, or adds them to the one on top of the stack."""
    if opcode.startswith("TUPLE"):
        stack.append(tuple(items))
    elif opcode.startswith("APPEND"):
        expect(stack[-1], list, *allowed).extend(items)
    elif opcode.startswith("SETITEM"):
        expect(stack[-1], dict, OrderedDict, *allowed).update(zip(_keys(items[::2]), items[1::2], strict=True))
    elif opcode == "ADDITEMS":
        expect(stack[-1], set).update(_keys(items))
    else:
        stack.append(frozenset(_keys(items)))
