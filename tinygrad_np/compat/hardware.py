"""PyTorch's questions about hardware, answered for a machine that has only a CPU, and its speed hints."""

from __future__ import annotations

import contextlib
import numbers
import os
import sys
from types import ModuleType
from typing import Any

from ..core.devices import CPU, device, require_cpu
from ..ops.arguments import refuse

__all__ = [
    "accelerator", "amp", "autocast", "backends", "cuda", "get_default_device", "get_num_threads", "mps",
    "set_default_device", "set_float32_matmul_precision", "set_num_threads", "version",
]  # fmt: skip

_threads: int | None = None


def _module(name: str, **members: Any) -> ModuleType:
    """A module that can be imported by its name, as in `import torch.backends.cudnn as cudnn`."""
    module = sys.modules[f"tinygrad_np.{name}"] = ModuleType(f"tinygrad_np.{name}")
    vars(module).update(members, __path__=[])
    return module


def _ignore(*args: Any, **kwargs: Any) -> None:
    """Does nothing: there is no GPU."""


def _no() -> bool:
    return False


def _needs_gpu(*args: Any, **kwargs: Any) -> None:
    raise NotImplementedError("device 'cuda' is not available: tinygrad_np runs on the CPU only")


def usable_cores() -> set[int]:
    return os.sched_getaffinity(0) if sys.platform == "linux" else set(range(os.cpu_count() or 1))


def get_num_threads() -> int:
    """The most threads that a matrix product or a compiled step uses: by default, one for each core."""
    limits = (_threads, *(os.environ.get(name) for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")))
    return next((int(each) for each in limits if each and str(each).isdigit() and int(each)), len(usable_cores()))


def set_num_threads(count: int, /) -> None:
    """Limits the threads of matrix products and linear algebra, and of steps that are compiled afterwards."""
    import threadpoolctl

    global _threads
    if not isinstance(count, numbers.Integral) or count < 1:
        raise RuntimeError(f"set_num_threads expects a positive integer, got {count!r}")
    _threads = int(count)
    threadpoolctl.threadpool_limits(_threads, "blas")


def set_float32_matmul_precision(precision: str) -> None:
    """Has no effect: products always have full precision."""


def get_default_device() -> device:
    """The CPU."""
    return CPU


def set_default_device(device: Any) -> None:
    """Accepts the CPU."""
    require_cpu(device)


class autocast(contextlib.ContextDecorator, contextlib.nullcontext[None]):
    """Has no effect when disabled or meant for a GPU, as in PyTorch without one. Enabled for the CPU, it raises."""

    def __init__(self, device_type: str, dtype: Any = None, enabled: bool = True, cache_enabled: Any = None) -> None:
        super().__init__()
        if enabled and device_type == "cpu":
            raise NotImplementedError("autocast on the CPU is not supported; pass enabled=False")


class GradScaler:
    """A disabled loss scaler, which is what PyTorch's becomes without a GPU."""

    def __init__(self, device: str = "cuda", *args: Any, enabled: bool = True, **kwargs: Any) -> None:
        refuse("GradScaler", enabled=enabled and device == "cpu")

    def scale(self, outputs: Any) -> Any:
        return outputs

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        return optimizer.step(*args, **kwargs)

    def state_dict(self) -> dict[str, Any]:
        return {}

    unscale_ = update = load_state_dict = _ignore


_ABSENT: dict[str, Any] = {
    "is_available": _no, "device_count": lambda: 0, "empty_cache": _ignore, "synchronize": _ignore,
    "manual_seed": _ignore, "manual_seed_all": _ignore,
}  # fmt: skip

amp = _module("amp", autocast=autocast, GradScaler=GradScaler)
cuda = _module(
    "cuda",
    **_ABSENT,
    is_bf16_supported=_no,
    set_device=lambda device: require_cpu("cuda"),
    **dict.fromkeys(["current_device", "get_device_name", "FloatTensor", "LongTensor"], _needs_gpu),
    amp=_module("cuda.amp", autocast=lambda *args, **kwargs: autocast("cuda"), GradScaler=GradScaler),
)
mps = _module("mps", **_ABSENT)
accelerator = _module("accelerator", **_ABSENT, current_accelerator=lambda check_available=False: None)
backends = _module(
    "backends",
    cudnn=_module(
        "backends.cudnn",
        is_available=_no,
        version=_ignore,
        enabled=True,
        benchmark=False,
        deterministic=False,
        allow_tf32=True,
    ),
    mkldnn=_module("backends.mkldnn", is_available=_no, enabled=True, allow_tf32=None),
    cuda=_module("backends.cuda", is_built=_no, matmul=_module("backends.cuda.matmul", allow_tf32=False)),
    mps=_module("backends.mps", is_available=_no, is_built=_no),
)
version = _module("version", cuda=None, hip=None)
