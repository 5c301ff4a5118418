"""The base class of layers and models."""

from __future__ import annotations

import copy
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from ... import dtypes
from ..._tensor import Tensor, conversion_target
from ...core.hooks import RemovableHandle
from ...core.modes import no_grad
from ...devices import Device
from ...ops.arguments import public
from ...ops.creation import zeros
from ...ops.inplace import clear_grads
from ..parameter import Parameter
from .backward_hooks import BackwardHook
from .hooks import call_with_hooks
from .loading import IncompatibleKeys, load_state
from .members import Members, dotted

__all__ = ["Module"]


class Module:
    """Subclass this, assign layers and Parameters to attributes in `__init__`, and write `forward`."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {"parameter": {}, "buffer": {}, "module": {}}  # ordered sets
        self._non_persistent: set[str] = set()
        self._forward_pre_hooks: dict[object, tuple[Callable[..., Any], bool]] = {}  # hook, with_kwargs
        self._forward_hooks: dict[object, tuple[Any, bool, bool]] = {}  # hook, with_kwargs, always_call
        self.training = True

    # Calling

    def _no_forward(self, *input: Any) -> Any:
        raise NotImplementedError(f'Module [{type(self).__name__}] is missing the required "forward" function')

    forward: Callable[..., Any] = _no_forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks or self._forward_hooks:
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args)` before each forward. It may return new arguments."""
        return RemovableHandle(self._forward_pre_hooks, (hook, with_kwargs), prepend)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args, output)` after each forward. It may return a new output."""
        return RemovableHandle(self._forward_hooks, (hook, with_kwargs, always_call), prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_input, grad_output)` in each backward pass. It may return a new `grad_input`."""
        return RemovableHandle(self._forward_hooks, (BackwardHook(hook), False, False), prepend)

    # Members

    @property
    def _parameters(self) -> Members:
        return Members(vars(self), self._names["parameter"])

    @property
    def _buffers(self) -> Members:
        return Members(vars(self), self._names["buffer"])

    @property
    def _modules(self) -> Members:
        return Members(vars(self), self._names["module"])

    def _kind_of(self, name: str) -> str | None:
        return next((kind for kind, names in vars(self).get("_names", {}).items() if name in names), None)

    def _register(self, kind: str, name: str, value: Any) -> None:
        if "_names" not in vars(self):
            raise AttributeError(f"cannot assign {kind} before Module.__init__() call")
        if not isinstance(name, str):
            raise TypeError(f"{kind} name should be a string, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"{kind} name can't be empty or contain a dot, got {name!r}")
        if hasattr(self, name) and name not in self._names[kind]:
            raise KeyError(f"attribute {name!r} already exists")
        expected = {"parameter": Parameter, "buffer": Tensor, "module": Module}[kind]
        if value is not None and not isinstance(value, expected):
            raise TypeError(
                f"cannot assign {type(value).__name__} as {kind} {name!r} ({expected.__name__} or None expected)"
            )
        self._names[kind][name], vars(self)[name] = None, value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter, as assigning one to an attribute does."""
        self._register("parameter", name, param)

    def _add_parameter(
        self, name: str, shape: Any, device: Device, dtype: dtypes.dtype | None, wanted: bool = True
    ) -> None:
        self.register_parameter(name, Parameter(zeros(shape, device=device, dtype=dtype)) if wanted else None)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds state that isn't trained. A persistent buffer is part of the state dict."""
        self._register("buffer", name, tensor)
        if persistent:
            self._non_persistent.discard(name)
        else:
            self._non_persistent.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child, as assigning one to an attribute does."""
        self._register("module", name, module)

    def __setattr__(self, name: str, value: Any) -> None:
        old = self._kind_of(name)
        new = "parameter" if isinstance(value, Parameter) else None
        if isinstance(value, Module) and old != "parameter":
            new = "module"
        if new and new != old and name in vars(self):
            delattr(self, name)
        if kind := new or old:
            self._register(kind, name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if kind := self._kind_of(name):
            del self._names[kind][name]
            self._non_persistent.discard(name)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _names=copy.deepcopy(self._names), _non_persistent=set(self._non_persistent))
        return twin

    if TYPE_CHECKING:  # `register_buffer` and its like make attributes that no class declares

        def __getattr__(self, name: str) -> Any: ...

    def get_submodule(self, target: str) -> Module:
        """The module with a dotted name, such as "encoder.layers.0"."""
        module = self
        for name in target.split(".") if target else ():
            module = getattr(module, name)
            if not isinstance(module, Module):
                raise AttributeError(f"`{name}` is not an nn.Module")
        return module

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, with their dotted names."""
        memo = set() if memo is None else memo
        if self not in memo:
            if remove_duplicate:
                memo.add(self)
            yield prefix, self
            for name in self._names["module"]:
                if (child := vars(self)[name]) is not None:
                    yield from child.named_modules(memo, dotted(prefix, name), remove_duplicate)

    def _named(self, kind: str, prefix: str, recurse: bool, remove_duplicate: bool) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]:
            for name in module._names[kind]:
                if (member := vars(module)[name]) is not None and member not in seen:
                    if remove_duplicate:
                        seen.add(member)
                    yield dotted(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named("parameter", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named("buffer", prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return self._named("module", "", recurse=False, remove_duplicate=True)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    # Changing the whole tree

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switches layers such as Dropout and BatchNorm to training, or with False to evaluation."""
        if not isinstance(mode, bool):
            raise ValueError("training mode is expected to be boolean")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_grads(self.parameters(), set_to_none)

    @public
    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Converts the floating-point parameters and buffers to a dtype, in place."""
        dtype, _ = conversion_target(*args, **kwargs)
        if dtype is None:
            return self
        if dtypes.to_numpy_dtype(dtype).kind != "f":
            raise TypeError(f"nn.Module.to only accepts floating point dtypes, got {dtype}")
        for parameter in self.parameters():
            for tensor in (parameter, parameter._grad):
                if tensor is not None and tensor.is_floating_point():
                    tensor.data = tensor.data.to(dtype)
        for module in self.modules():
            for name, buffer in module._buffers.items():
                if buffer is not None and buffer.is_floating_point():
                    setattr(module, name, buffer.to(dtype))
        return self

    def cpu(self) -> Self:
        return self

    def cuda(self, device: object = None) -> Self:
        """Raises: there is only the CPU."""
        return self.to("cuda")

    def half(self) -> Self:
        return self.to(dtypes.float16)

    def float(self) -> Self:
        return self.to(dtypes.float32)

    def double(self) -> Self:
        return self.to(dtypes.float64)

    # Saving

    def _own_state(self) -> dict[str, Tensor]:
        members = {**self._parameters, **self._buffers}
        return {name: each for name, each in members.items() if each is not None and name not in self._non_persistent}

    def state_dict(self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
        """The parameters and persistent buffers by name. They share memory with the module."""
        state: dict[str, Any] = OrderedDict() if destination is None else destination
        for name, tensor in self._own_state().items():
            state[prefix + name] = tensor if keep_vars else tensor.detach()
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    @no_grad()
    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copies values in by name. If any of them doesn't fit, nothing changes."""
        return load_state(self, state_dict, strict, assign)

    # Printing

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def _describe(self, *attributes: str) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in attributes)

    def _changed(self, **defaults: Any) -> list[str]:
        found = {name: getattr(self, name, usual) for name, usual in defaults.items()}
        return [f"{name}={value}" for name, value in found.items() if value != defaults[name]]

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr(), self._child_lines()
        if not children and "\n" not in settings:
            return f"{type(self).__name__}({settings})"
        body = textwrap.indent("\n".join([*settings.splitlines(), *children]), "  ")
        return f"{type(self).__name__}(\n{body}\n)"
