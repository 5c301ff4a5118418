"""What guards are known to cover. A step that meets any other instruction, call or object runs eagerly."""

from __future__ import annotations

import abc
import collections.abc
import enum
import functools
import pathlib
import re
import sys
import sysconfig
import types
import typing
from typing import Any

import numpy as np

from .... import _tensor, autograd, core, distributions, linalg, nn, ops, optim
from ....compat import legacy
from ....core import TensorBase, dtypes
from ....core.devices import device
from ....optim.pack import Packs
from ....random import Generator
from ..report import Place

# Code


class Origin(enum.Enum):
    PURE = enum.auto()  # depends only on its arguments, and on the few settings that every guard checks
    HELPER = enum.auto()  # the rest of Python, NumPy and this library: pure as pure code uses it, and otherwise watched
    USER = enum.auto()  # always watched


_PURE = (core, ops, linalg, legacy, _tensor, autograd, nn, optim, abc)
_PURE_PACKAGES = tuple(
    f"{name}." for name in (__name__.partition(".function.")[0], *(each.__name__ for each in (*_PURE, distributions)))
)
_PURE_NUMPY = re.compile(r"numpy\.(_core\.(?!memmap|records)|lib\._(?!npyio|format)\w+_impl|linalg|fft)|scipy\.special")
_OUR_FOLDER, _PYTHONS_FOLDER = pathlib.Path(core.__file__).parents[1], sysconfig.get_path("stdlib")


def is_own(module: object) -> bool:
    file = getattr(sys.modules.get(str(module)), "__file__", None)
    return file is not None and pathlib.Path(file).is_relative_to(_OUR_FOLDER)


@functools.lru_cache(maxsize=4096)
def origin(module: object) -> Origin:
    """Whose code a module holds, by its name."""
    name, file = str(module), getattr(sys.modules.get(str(module)), "__file__", None)
    if f"{name}.".startswith(_PURE_PACKAGES) or _PURE_NUMPY.match(name):
        return Origin.PURE
    top = name.partition(".")[0]
    is_standard = top in sys.stdlib_module_names and (not file or pathlib.Path(file).is_relative_to(_PYTHONS_FOLDER))
    is_dependency = top in ("numpy", "scipy", "threadpoolctl")
    is_helper = is_standard or is_dependency or top.startswith("namedtuple_") or is_own(name)
    return Origin.HELPER if is_helper else Origin.USER


# The instructions of Python 3.11 to 3.15 that touch only the stack, the frame, or something that they name.
INSTRUCTIONS = re.compile(
    r"(LOAD|STORE|DELETE)_(FAST\w*|GLOBAL|DEREF|ATTR|SUBSCR|SLICE)|(BINARY|UNARY|BUILD|UNPACK|FORMAT|MATCH)_\w+|"
    r"LOAD_(CONST|SMALL_INT|COMMON_CONSTANT|ASSERTION_ERROR|CLOSURE|METHOD|SUPER_ATTR|SPECIAL)|(POP_)?JUMP\w*|"
    r"(LIST|SET|MAP|DICT)_(APPEND|EXTEND|TO_TUPLE|ADD|UPDATE|MERGE)|(COMPARE|IS|CONTAINS)_OP|TO_BOOL|CONVERT_VALUE|"
    r"PRECALL|KW_NAMES|CALL(_KW|_FUNCTION_EX|_INTRINSIC_1)?|MAKE_(FUNCTION|CELL)|SET_FUNCTION_ATTRIBUTE|COPY_FREE_VARS|"
    r"GET_(ITER|LEN|YIELD_FROM_ITER)|FOR_ITER|END_(FOR|SEND)|POP_(TOP|ITER|EXCEPT)|SEND|YIELD_VALUE|CLEANUP_THROW|"
    r"RETURN_(VALUE|CONST|GENERATOR)|RAISE_VARARGS|RERAISE|PUSH_(NULL|EXC_INFO)|CHECK_EXC_MATCH|BEFORE_WITH|"
    r"WITH_EXCEPT_START|IMPORT_(NAME|FROM)|COPY|SWAP|NOP|NOT_TAKEN|RESUME|EXTENDED_ARG"
)

# Calls into C

_PURE_C_MODULES = set("math cmath operator _operator itertools functools _functools collections _collections".split())
_PURE_C_MODULES |= set("_abc _bisect _heapq _struct types typing _typing weakref _weakref".split())
_PURE_BUILTINS = set(
    "abs all any ascii bin callable chr delattr dir divmod format getattr hasattr hash hex isinstance issubclass iter "
    "len locals max min next oct ord pow repr round setattr sorted sum vars".split()
)
_NUMPY_INPUT = {"fromfile", "datetime64"}  # the one reads a file, and the other can read the clock


def is_pure_c(callee: Any) -> bool:
    """Whether a function or a class that is written in C depends on its arguments alone."""
    module, name = str(callee.__module__), callee.__name__
    if module == "builtins":
        return isinstance(callee, type) or name in _PURE_BUILTINS
    is_numpys = (module == "numpy" or _PURE_NUMPY.match(module)) and name not in _NUMPY_INPUT
    return module in _PURE_C_MODULES or bool(is_numpys)


def is_written_in_c(kind: type) -> bool:
    """Whether a class may keep state that is neither in `__dict__` nor in slots."""
    is_immutable = kind.__flags__ & 1 << 8
    in_c = (types.WrapperDescriptorType, types.MethodDescriptorType, types.BuiltinMethodType)
    return bool(is_immutable) or any(
        type(each) in in_c and getattr(each, "__objclass__", getattr(each, "__self__", None)) is kind
        for each in vars(kind).values()
    )


# Attributes

# With one of these, code reaches attributes that it never names. The first kind hands out all of them at once.
EXPOSING = {"vars", "__dict__", "__reduce__", "__reduce_ex__", "__getstate__"}
REFLECTING = EXPOSING | set("getattr setattr hasattr delattr dir attrgetter methodcaller format format_map".split())
REFLECTING |= {"__getattribute__", "__getattr__", "__setattr__", "__delattr__"}
FUNCTION_SETTINGS = ("__defaults__", "__kwdefaults__", *functools.WRAPPER_ASSIGNMENTS)  # none is in `__dict__`
_fields: Any = TensorBase
_COMMON_FIELDS = _fields._grad, _fields._hooks, _fields._view
# These lead from any object to the interpreter's state, to a file, or to a tensor's memory and history.
BACK_DOORS = {
    *"__globals__ __builtins__ __closure__ __code__ __subclasses__ __traceback__ gi_frame tofile dump ctypes".split(),
    *"__array_interface__ data_ptr grad_fn _version".split(),
    *TensorBase.__slots__,
} - {each.__name__ for each in _COMMON_FIELDS}  # users' own objects have such names, and guards check them on tensors

# Objects

_NUMPY_SCALARS = {kind for kind in np.sctypeDict.values() if kind not in (np.void, np.object_)}
_NUMPY_DTYPES = {type(np.dtype(kind)) for kind in _NUMPY_SCALARS}
# An equal one will do for these. A subclass may hold more, so it is not among them.
VALUES = {int, float, complex, str, bytes, range, device, type(pathlib.Path()), *_NUMPY_SCALARS, *_NUMPY_DTYPES}
# These have no state that could change.
FIXED = {
    object, bool, type(None), type(...), type(NotImplemented), re.Pattern, np.ufunc, type(np.sum), dtypes.dtype,
    types.CodeType, types.GetSetDescriptorType, types.MemberDescriptorType, types.GenericAlias, types.UnionType,
    typing.TypeVar, type(vars(Place)["line"]), type(vars(abc.ABC)["_abc_impl"]),
    Generator, Packs,  # a replay draws from the one, and the other is only a cache
}  # fmt: skip
# These have no state but the attributes that are listed, which can't be set.
HOLDERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    types.MethodDescriptorType: ("__objclass__",),
    types.ClassMethodDescriptorType: ("__objclass__",),
    types.WrapperDescriptorType: ("__objclass__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    functools.cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}
# Subclasses come before their bases.
MAPPINGS = (collections.OrderedDict, collections.defaultdict, dict, types.MappingProxyType)
COLLECTIONS = (list, tuple, set, frozenset, collections.deque)
# An instance of a class in Python may have these bases in C.
PLAIN_BASES = {object, int, float, str, types.SimpleNamespace, typing.Generic, *MAPPINGS, *COLLECTIONS}
# The library's mappings hand these out, so their code runs although nothing leads to them by name.
VIEWS = (collections.abc.KeysView, collections.abc.ValuesView, collections.abc.ItemsView)
FILLS_PROPERTY = functools.cached_property.__get__.__code__  # it only calls `func`, and sets the attribute
CACHED_FUNCTION = type(functools.cache(len))
