"""There is no model zoo. Scripts often import it and never use it, so only a use raises."""

from typing import NoReturn


class _Missing:
    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(
            f"tinygrad_np has no model zoo, so there is no models.{self._name}: build the network from nn's layers"
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self()

    __mro_entries__ = __call__  # as a base class


def __getattr__(name: str) -> _Missing:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _Missing(name)
