"""The base class of layers and models."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from ..._tensor import Tensor, conversion_target
from ...core import dtypes
from ...core.hooks import RemovableHandle
from ...core.modes import no_grad
from ...core.overrides import refuses_overrides
from ...ops.arguments import public
from ...ops.inplace import clear_grads
from ..parameter import Parameter
from .hooks import add_backward_hook, call_with_hooks
from .loading import Saving
from .members import dotted, find_member, hide_members, kind_of, members, members_property, register
from .pickling import restoring

__all__ = ["Module"]


def _no_forward(self: Module, *input: Any) -> Any:
    raise NotImplementedError(f'Module [{type(self).__name__}] is missing the required "forward" function')


@refuses_overrides("_call_impl", "_get_backward_hooks", "_get_backward_pre_hooks")
class Module(Saving):
    """Subclass this, assign layers and Parameters to attributes in `__init__`, and write `forward`."""

    call_super_init = False  # whether `__init__` goes on to the next base class
    training: bool
    _tg_names: dict[str, dict[str, None]]  # of the members of each kind, as ordered sets
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: dict[object, Any]
    _forward_hooks: dict[object, Any]
    _backward_hooks: dict[object, Any]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}.__init__() passed arguments to Module.__init__(), which takes none")
        vars(self).update(
            training=True, _tg_names={"parameter": {}, "buffer": {}, "module": {}}, _non_persistent_buffers_set=set(),
            _forward_pre_hooks={}, _forward_hooks={}, _backward_hooks={},
        )  # fmt: skip
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__setstate__" in vars(cls):
            setattr(cls, "__setstate__", restoring(cls.__setstate__))  # noqa: B010
        # A `__getattr__` slows down every attribute read, so Module has none until a subclass's turns to it.
        lookups = [vars(base).get("__getattr__") for base in cls.__mro__]
        if any("__getattr__" in each.__code__.co_names for each in lookups if hasattr(each, "__code__")):  # type: ignore[union-attr]
            setattr(Module, "__getattr__", find_member)  # noqa: B010
            if cls.__getattribute__ is object.__getattribute__:
                setattr(cls, "__getattribute__", hide_members)  # noqa: B010

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if plain := state.pop("_tg_plain_forward", None):
            state["forward"] = plain
            if getattr(plain, "__func__", None) is type(self).forward:
                del state["forward"]
        return state

    @restoring
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    # Calling

    forward: Callable[..., Any] = _no_forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks or self._forward_hooks or self._backward_hooks:
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    _call_impl = __call__

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args)` before each forward. It may return new arguments."""
        return RemovableHandle(self._forward_pre_hooks, (hook, True) if with_kwargs else hook, prepend)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args, output)` after each forward. It may return a new output."""
        entry = (hook, with_kwargs, always_call) if with_kwargs or always_call else hook
        return RemovableHandle(self._forward_hooks, entry, prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_input, grad_output)` in each backward pass. It may return a new `grad_input`."""
        return add_backward_hook(self, hook, "full", prepend)

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_output)` in each backward pass. It may return a new `grad_output`."""
        return add_backward_hook(self, hook, "pre", prepend)

    def register_backward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """The old form of `register_full_backward_hook`, whose gradients are those of the module's last op."""
        return add_backward_hook(self, hook, "last op", False)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Compiles this module's forward in place, with the arguments of `compile`. A copy is not compiled."""
        from ...compiler import compile

        forward = vars(self).get("_tg_plain_forward", self.forward)
        vars(self).update(forward=compile(forward, *args, **kwargs), _tg_plain_forward=forward)

    # Members

    _parameters, _buffers, _modules = map(members_property, ("parameter", "buffer", "module"))

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter, as assigning one to an attribute does."""
        register(self, "parameter", Parameter, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds state that isn't trained. A persistent buffer is part of the state dict."""
        register(self, "buffer", Tensor, name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child, as assigning one to an attribute does."""
        register(self, "module", Module, name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """The same as `add_module`."""
        self.add_module(name, module)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = old = kind_of(self, name)
        if isinstance(value, Parameter):
            kind = "parameter"
        elif isinstance(value, Module) and old != "parameter":
            kind = "module"
        if kind != old and name in vars(self):
            Module.__delattr__(self, name)
        if kind == "parameter":
            self.register_parameter(name, value)
        elif kind == "module":
            register(self, kind, Module, name, value, may_hide=True)
        elif kind == "buffer":  # an override may know nothing of `persistent`
            self.register_buffer(name, value, *[False] * (name in self._non_persistent_buffers_set))
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if kind := kind_of(self, name):
            del self._tg_names[kind][name]
            self._non_persistent_buffers_set.discard(name)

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

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with a dotted name."""
        return self.__get_member("parameter", target)  # type: ignore[no-any-return]

    def get_buffer(self, target: str) -> Tensor:
        """The buffer with a dotted name."""
        return self.__get_member("buffer", target)  # type: ignore[no-any-return]

    def __get_member(self, kind: str, target: str) -> Any:
        path, _, name = target.rpartition(".")
        if kind_of(module := self.get_submodule(path), name) != kind:
            raise AttributeError(f"{module._get_name()} has no {kind} `{name}`")
        return getattr(module, name)

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, with their dotted names."""
        memo = set() if memo is None else memo
        if self not in memo:
            if remove_duplicate:
                memo.add(self)
            yield prefix, self
            for name in self._tg_names["module"]:
                if (child := vars(self)[name]) is not None:
                    yield from child.named_modules(memo, dotted(prefix, name), remove_duplicate)

    def _named_members(
        self, get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]], prefix: str = "", recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:  # fmt: skip
        seen = set()
        tree = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, self)]
        for path, module in tree:
            for name, member in get_members_fn(module):
                if member is not None and member not in seen:
                    if remove_duplicate:
                        seen.add(member)
                    yield dotted(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_members(lambda each: members(each, "parameter"), prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_members(lambda each: members(each, "buffer"), prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return Module._named_members(self, lambda each: members(each, "module"), recurse=False)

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

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Puts each parameter, gradient and buffer through `fn`. All conversions come here."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        with no_grad():
            for _, parameter in members(self, "parameter"):
                for tensor in () if parameter is None else (parameter, parameter._grad):
                    if tensor is not None:
                        tensor.data = fn(tensor)
        vars(self).update({name: fn(each) for name, each in members(self, "buffer") if each is not None})
        return self

    @public
    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Converts the floating-point parameters and buffers to a dtype, in place."""
        dtype, _ = conversion_target(*args, **kwargs)
        if dtype is not None and dtypes.to_numpy_dtype(dtype).kind != "f":
            raise TypeError(f"nn.Module.to only accepts floating point dtypes, got {dtype}")
        return self._apply(lambda each: each.to(dtype=dtype) if each.is_floating_point() else each)

    def cpu(self) -> Self:
        return Module.to(self)

    def cuda(self, device: object = None) -> Self:
        """Raises: there is only the CPU."""
        return Module.to(self, "cuda")

    def share_memory(self) -> Self:
        """Raises: processes can't share a tensor."""
        return self._apply(lambda each: each.share_memory_())

    def half(self) -> Self:
        return Module.to(self, dtypes.float16)

    def float(self) -> Self:
        return Module.to(self, dtypes.float32)

    def double(self) -> Self:
        return Module.to(self, dtypes.float64)

    # Printing

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def _get_name(self) -> str:
        return type(self).__name__

    def _tg_child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in members(self, "module")]

    def __repr__(self) -> str:
        settings, children = self.extra_repr(), self._tg_child_lines()
        if not children and "\n" not in settings:
            return f"{self._get_name()}({settings})"
        body = textwrap.indent("\n".join([*settings.splitlines(), *children]), "  ")
        return f"{self._get_name()}(\n{body}\n)"
