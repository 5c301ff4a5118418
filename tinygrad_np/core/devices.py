"""Any device can be named, and only the CPU can be used. This keeps PyTorch's device boilerplate working."""

from __future__ import annotations

import re
from typing import Self

_SPELLING = re.compile(r"(cpu|cuda|mps|xpu|meta|xla|hip|hpu|ipu|mtia|vulkan|lazy|privateuseone)(?::(0|[1-9]\d*))?")


class GPUs:
    mean_cpu = False  # in a rank of an MPI job, whose script takes it for granted that each rank has a GPU


class device:
    """The name of a device, such as "cpu" or "cuda:0". Using any but the CPU is an error."""

    type = "cpu"
    index: int | None = None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        if isinstance(type, int) and GPUs.mean_cpu:
            type = f"cuda:{type}"
        if isinstance(type, int):
            raise NotImplementedError(f"accelerator {type} is not available: tinygrad_np runs on the CPU only")
        if not isinstance(type, str | device):
            raise TypeError(f"device() expects a string such as 'cpu', got {type!r}")
        name = str(type) if index is None else f"{type}:{index}"
        if not (parts := _SPELLING.fullmatch(name)):
            raise RuntimeError(f"Invalid device string: {name!r}; expected one such as 'cpu' or 'cuda:0'")
        self.type, self.index = parts[1], int(parts[2]) if parts[2] else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __enter__(self) -> Self:
        require_cpu(self)
        return self

    def __exit__(self, *error: object) -> None:
        pass


Device = device | str | int | None
CPU = device("cpu")


def require_cpu(requested: Device) -> None:
    """Refuses a `device=` argument that isn't the CPU."""
    if requested is None:
        return
    kind = (requested if isinstance(requested, device) else device(requested)).type
    if kind != "cpu" and not (kind == "cuda" and GPUs.mean_cpu):
        raise NotImplementedError(f"device '{requested}' is not available: tinygrad_np runs on the CPU only")
