"""Reads the instructions that ran in a watched call, for the names by which they can reach state."""

from __future__ import annotations

import dis
import functools
import importlib.util
import itertools
import sys
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from ....random import Generator
from ..report import Obstacle, Place
from .covered import BACK_DOORS, INSTRUCTIONS
from .executed_lines import Visit, Watcher

_LOADS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_NAMES_ATTRIBUTE = (*_LOADS_ATTRIBUTE, "STORE_ATTR", "DELETE_ATTR", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_FLAG_BITS = {"LOAD_ATTR": 1, "LOAD_SUPER_ATTR": 2} if sys.version_info >= (3, 12) else {}  # below the name's number
_SEEDING = {getattr(each, "__code__", None) for each in vars(Generator).values()}


class Global(NamedTuple):
    visit: Visit
    name: str
    attributes: tuple[str, ...]  # those that are read straight from it: ("nn", "ReLU") for `torch.nn.ReLU`
    place: Place


@functools.lru_cache(maxsize=2048)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


@functools.lru_cache(maxsize=2048)
def attributes_in(code: CodeType) -> frozenset[str]:
    """Straight from the bytes: a step runs so much library code that `dis` would add a fifth to compiling it."""
    names, extension, bytecode = set(), 0, code.co_code
    for opcode, argument in zip(bytecode[::2], bytecode[1::2]):
        if (kind := dis.opname[opcode]) in _NAMES_ATTRIBUTE:
            names.add(code.co_names[(extension | argument) >> _FLAG_BITS.get(kind, 0)])
        extension = (extension | argument) << 8 if kind == "EXTENDED_ARG" else 0
    return frozenset(names)


def globals_in(code: CodeType) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each global that the code reads, with the attributes that it reads straight from it."""
    bytecode = _instructions(code)
    return ((each.argval, _chain(bytecode, at)) for at, each in enumerate(bytecode) if each.opname == "LOAD_GLOBAL")


def _chain(bytecode: list[dis.Instruction], at: int) -> tuple[str, ...]:
    following = map(bytecode.__getitem__, range(at + 1, len(bytecode)))
    loads = itertools.takewhile(lambda each: each.opname in _LOADS_ATTRIBUTE, following)
    return tuple(each.argval for each in loads) if bytecode[at].opname == "LOAD_GLOBAL" else ()


class Mentions:
    def __init__(self, watcher: Watcher) -> None:
        self.attributes: dict[str, Place] = {}
        self.variables: dict[str, Place] = {}  # of closures
        self.modules: dict[str, Place] = {}  # that are imported
        self.strings: set[str] = set()  # any of which getattr() may take as a name
        self.globals: list[Global] = []
        self.matches_classes = False  # which reads attributes by position
        self.compares_or_formats = False  # which reads all of a SimpleNamespace
        self.obstacles: list[Obstacle] = []
        self.library_attributes = frozenset[str]().union(*map(attributes_in, watcher.trusted.values()))
        for visit in watcher.watched.values():
            if visit.code in _SEEDING:
                self.obstacles.append(Obstacle("it seeds, saves or creates a random generator", place=visit.caller))
                continue
            bytecode = _instructions(visit.code)
            for at, each in enumerate(bytecode):
                line = each.positions and each.positions.lineno
                if visit.lines is None or line in visit.lines:
                    place = visit.caller or Place(visit.code.co_filename, line or visit.code.co_firstlineno)
                    self._read(visit, bytecode, at, place)

    def _read(self, visit: Visit, bytecode: list[dis.Instruction], at: int, place: Place) -> None:
        kind, value = bytecode[at].opname, bytecode[at].argval
        if not INSTRUCTIONS.fullmatch(kind):
            self.obstacles.append(Obstacle(f"it uses Python's instruction {kind}", place=place))
        elif kind in _NAMES_ATTRIBUTE:
            self.attributes.setdefault(value, place)
            if value in BACK_DOORS:
                self.obstacles.append(Obstacle(f"it uses .{value}, which can't be watched", place=place))
        elif kind.endswith("_GLOBAL"):
            self.globals.append(Global(visit, value, _chain(bytecode, at), place))
        elif kind.endswith("_DEREF"):
            self.variables.setdefault(value, place)
        elif kind == "IMPORT_NAME":  # the level of a relative import is two constants back
            name = importlib.util.resolve_name("." * bytecode[at - 2].argval + value, visit.globals.get("__package__"))
            self.modules.update(dict.fromkeys(itertools.accumulate(name.split("."), "{}.{}".format), place))
        elif kind == "LOAD_CONST" and type(value) is str:
            self.strings.add(value)
        elif kind == "MATCH_CLASS":
            self.matches_classes = True
        elif kind.startswith(("FORMAT_", "COMPARE_OP", "CONTAINS_OP", "CONVERT_VALUE")) or bytecode[at].argrepr == "%":
            self.compares_or_formats = True
