"""There is one device, the CPU. This keeps PyTorch's device boilerplate working."""

from __future__ import annotations


class device:
    """The CPU. Naming any other device is an error."""

    type = "cpu"
    index = None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        if str(type).partition(":")[0] != "cpu":
            raise NotImplementedError(f"device {type!r} is not available: tinygrad_np runs on the CPU only")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device)

    def __hash__(self) -> int:
        return hash(self.type)

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return "device(type='cpu')"


Device = device | str | int | None
CPU = device("cpu")


def require_cpu(requested: Device) -> None:
    """Refuses a `device=` argument that isn't the CPU."""
    if requested is not None:
        device(requested)
