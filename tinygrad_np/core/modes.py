"""Per-thread state: whether gradients are recorded, and where array code runs."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import itertools
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, Self, TypeVar, cast

import numpy as np

from .dispatch import is_eager

Function = TypeVar("Function", bound=Callable[..., Any])

# Overflow and 0/0 give inf and NaN without a warning, as in PyTorch. NumPy keeps that setting in a context
# variable, and entering a prepared context is far cheaper than `np.errstate`.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")


class ThreadState(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True
        self.listeners: tuple[Callable[..., None], ...] = ()  # each gets (op, args, result) for every op applied
        self.runner: Callable[[], Any] = QUIET.copy  # its result's `run` calls a kernel; the compiler swaps it


state = ThreadState()


def run(kernel: Callable[..., Any], *args: Any) -> Any:
    """Calls a function of NumPy arrays. Whatever the compiler has to see goes through here."""
    return state.runner().run(kernel, *args)


@contextlib.contextmanager
def kernels_in(context: Any) -> Iterator[None]:
    """Within this block, `context.run` calls the kernels."""
    previous, state.runner = state.runner, itertools.repeat(context).__next__
    try:
        yield
    finally:
        state.runner = previous


def keep_eager(reason: str) -> None:
    """Tells `compile`, if it is watching, that a replay would miss something."""
    getattr(state.runner(), "hand_over", str)(reason)


INNER_KERNELS: set[Callable[..., Any]] = set()


def inner(kernel: Function) -> Function:
    """For a kernel that another calls in a loop. It can turn native by itself, whatever the length of the loop.

    Its first argument must be an array.
    """
    INNER_KERNELS.add(kernel)
    return cast(Function, lambda *args: state.runner().run(kernel, *args) if is_eager(args[0]) else kernel(*args))


def is_grad_enabled() -> bool:
    """Whether this thread records ops for backward."""
    return state.grad_enabled


class _GradMode:
    """Sets the grad mode within a `with` block or a decorated function."""

    mode: bool

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if args and callable(args[0]):  # a decorator without parentheses
            return cast(Self, cls()(args[0]))
        return super().__new__(cls)

    def __enter__(self) -> None:
        self.previous, state.grad_enabled = state.grad_enabled, self.mode

    def __exit__(self, *exception: object) -> None:
        state.grad_enabled = self.previous

    def clone(self) -> Self:
        """A context of its own for each call, so that recursion and threads each restore their own mode."""
        twin = object.__new__(type(self))
        twin.mode = self.mode
        return twin

    def __call__(self, function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self.clone():
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            resume, message = generator.send, None
            while True:
                try:
                    with self.clone():
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = generator.send, (yield item)
                except BaseException as error:
                    resume, message = generator.throw, error

        return cast(Function, functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call))


class no_grad(_GradMode):
    """Records nothing: results don't require a gradient."""

    mode = False


class enable_grad(_GradMode):
    """Records again, inside `no_grad`."""

    mode = True


class inference_mode(_GradMode):
    """The same as `no_grad`, or as `enable_grad` when `mode` is False."""

    def __init__(self, mode: bool = True) -> None:
        self.mode = not mode


class set_grad_enabled(_GradMode):
    """Sets the grad mode at once. As a context or a decorator, it puts the old mode back afterwards."""

    def __init__(self, mode: bool) -> None:
        self.mode = mode
        super().__enter__()

    def __enter__(self) -> None:
        state.grad_enabled = self.mode

    def clone(self) -> Self:
        return type(self)(self.mode)

    def __call__(self, function: Function) -> Function:
        self.__exit__()
        return super().__call__(function)
