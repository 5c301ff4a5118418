"""A small autograd framework on NumPy that behaves as PyTorch does."""

import importlib
from math import e, inf, nan, pi
from typing import TYPE_CHECKING, Any

from . import autograd, distributed, linalg, nn, optim, random, special, utils
from ._tensor import Size, Tensor
from ._tensor.printing import set_printoptions
from .compat import moved as _moved
from .compat.hardware import *
from .compat.legacy import *
from .compiler.hot import are_deterministic_algorithms_enabled, use_deterministic_algorithms
from .core import is_tensor
from .core.devices import device
from .core.dtypes import (
    bfloat16,
    dtype,
    finfo,
    float16,
    float32,
    float64,
    get_default_dtype,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    layout,
    set_default_dtype,
    sparse_coo,
    strided,
    uint8,
    uint16,
    uint32,
)
from .core.dtypes import bool_ as bool
from .core.modes import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from .linalg import cholesky_solve, matrix_exp
from .linalg import old_svd as svd
from .ops.creation import *
from .ops.elementwise.arithmetic import *
from .ops.elementwise.comparison import *
from .ops.elementwise.selection import *
from .ops.elementwise.special import *
from .ops.elementwise.unary import *
from .ops.histograms import *
from .ops.matmul import *
from .ops.movement.diagonals import *
from .ops.movement.indexing import *
from .ops.movement.rearrange import *
from .ops.movement.scattering import *
from .ops.movement.shape import *
from .ops.movement.strides import *
from .ops.promotion import *
from .ops.random import *
from .ops.reduce.cumulative import *
from .ops.reduce.normalizers import *
from .ops.reduce.reduction import *
from .ops.reduce.statistics import *
from .ops.sort_search import *
from .random import *

__version__ = "0.1.0"

half, float, double, short, int, long = float16, float32, float64, int16, int32, int64
newaxis = None

# What most programs don't need is imported on first use.
_LAZY_MODULES = "compiler datasets distributions func mlp serialization sparse testing train vision viz".split()
_LAZY_MODULES += ["estimators"]
_LAZY_FUNCTIONS = {"compile": "compiler", "load": "serialization", "save": "serialization", "vmap": "func"}
_LAZY_FUNCTIONS |= {"sparse_coo_tensor": "sparse", "spmm": "sparse"}
_LAZY_COMPAT = {
    **dict.fromkeys(("hub", "jit", "onnx", "profiler"), "placeholders"),
    **dict.fromkeys(("TypedStorage", "UntypedStorage"), "storage"),
}

if TYPE_CHECKING:
    from . import datasets as datasets
    from . import distributions as distributions
    from . import estimators as estimators
    from . import func as func
    from . import mlp as mlp
    from . import sparse as sparse
    from . import testing as testing
    from . import train as train
    from . import vision as vision
    from . import viz as viz
    from .compiler import compile as compile
    from .func import vmap as vmap
    from .serialization import load as load
    from .serialization import save as save
    from .sparse import sparse_coo_tensor as sparse_coo_tensor
    from .sparse import spmm as spmm
else:

    def __getattr__(name: str) -> Any:
        if name in _LAZY_MODULES:
            return importlib.import_module(f".{name}", __name__)
        if name in _LAZY_FUNCTIONS:
            return getattr(__getattr__(_LAZY_FUNCTIONS[name]), name)
        if name in _LAZY_COMPAT:
            return getattr(importlib.import_module(f".compat.{_LAZY_COMPAT[name]}", __name__), name)
        if name in ("multiprocessing", "storage"):
            return importlib.import_module(f".compat.{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}: it has only a part of PyTorch's names")
