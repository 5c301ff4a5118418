"""A small autograd framework on NumPy that behaves as PyTorch does."""

import importlib
from math import e, inf, nan, pi
from typing import TYPE_CHECKING, Any

from . import autograd, linalg, nn, optim, random, utils
from ._tensor import Size, Tensor
from .compat.hardware import *
from .compat.legacy import *
from .core import is_tensor
from .core.modes import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from .devices import device
from .dtypes import (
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
    set_default_dtype,
    uint8,
    uint16,
    uint32,
)  # fmt: skip
from .dtypes import bool_ as bool
from .ops.arithmetic import *
from .ops.comparison import *
from .ops.contraction import *
from .ops.creation import *
from .ops.cumulative import *
from .ops.indexing import *
from .ops.matrices import *
from .ops.normalizers import *
from .ops.pointwise import *
from .ops.products import *
from .ops.rearrange import *
from .ops.reduction import *
from .ops.sampling import *
from .ops.scattering import *
from .ops.searching import *
from .ops.selection import *
from .ops.shape import *
from .ops.sorting import *
from .ops.statistics import *
from .printing import set_printoptions
from .random import *

__version__ = "0.1.0"

half, float, double, short, int, long = float16, float32, float64, int16, int32, int64
newaxis = None

# What most programs don't need is imported on first use.
_LAZY_MODULES = ("compiler", "datasets", "distributions", "mlp", "serialization", "testing", "train", "viz")
_LAZY_FUNCTIONS = {"compile": "compiler", "load": "serialization", "save": "serialization"}

if TYPE_CHECKING:
    from . import datasets as datasets
    from . import distributions as distributions
    from . import mlp as mlp
    from . import testing as testing
    from . import train as train
    from . import viz as viz
    from .compiler import compile as compile
    from .serialization import load as load
    from .serialization import save as save
else:

    def __getattr__(name: str) -> Any:
        if name in _LAZY_MODULES:
            return importlib.import_module(f".{name}", __name__)
        if name in _LAZY_FUNCTIONS:
            return getattr(__getattr__(_LAZY_FUNCTIONS[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}: it has only a part of PyTorch's names")
