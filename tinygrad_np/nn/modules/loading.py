"""A module's state dict: writing it, and loading all of one or nothing."""

from __future__ import annotations

import contextlib
import copy
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ..._tensor import Tensor
from ...core.hooks import RemovableHandle
from ...core.modes import no_grad
from ...core.overrides import overrides
from ..parameter import Parameter, UninitializedParameter
from .members import members

Hook = Callable[..., Any]
_EXTRA = "_extra_state"


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not (self.missing_keys or self.unexpected_keys):
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


class Saving:
    """The part of `Module` that saves and loads."""

    _version = 1  # goes into the state dict's `_metadata`, so that `_load_from_state_dict` can tell an old layout

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to put anything else into the state dict."""
        raise RuntimeError(f"{type(self).__name__} has no extra state")

    def set_extra_state(self, state: Any) -> None:
        """Takes back what `get_extra_state` gave."""
        raise RuntimeError(f"{type(self).__name__} has no extra state")

    def state_dict(self: Any, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
        """The parameters and persistent buffers by name. They share memory with the module."""
        state = destination
        if state is None:
            state = OrderedDict()
            vars(state)["_metadata"] = OrderedDict()
        metadata = {"version": self._version}
        getattr(state, "_metadata", {})[prefix[:-1]] = metadata
        for hook in _hooks(self, "_state_dict_pre_hooks"):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in members(self, "module"):
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in _hooks(self, "_state_dict_hooks"):
            changed = hook(self, state, prefix, metadata)
            state = state if changed is None else changed
        return state  # type: ignore[no-any-return]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in _own_state(self).items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if overrides(self, Saving, "get_extra_state"):
            destination[prefix + _EXTRA] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copies values in by name. If any of them doesn't fit, nothing changes."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"Expected state_dict to be dict-like, got {type(state_dict)}.")
        tree = list(_tree(self))
        if assign or any(map(_loads_by_itself, tree)):  # users' code must run once and see the new values
            with _undone_on_failure(tree):
                return _load(self, state_dict, strict, assign_to_params_buffers=assign)
        _load(self, state_dict, strict, only_check=True)  # needs no copy to go back to
        return _load(self, state_dict, strict, assign_to_params_buffers=False)

    def _load_from_state_dict(
        self: Any, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], strict: bool,
        missing_keys: list[str], unexpected_keys: list[str], error_msgs: list[str],
    ) -> None:  # fmt: skip
        """Loads this module's own part, and adds what is wrong to the three lists."""
        for hook, with_module in _hooks(self, "_load_state_dict_pre_hooks"):
            lists = missing_keys, unexpected_keys, error_msgs
            hook(*[self] * with_module, state_dict, prefix, local_metadata, strict, *lists)
        own = _own_state(self)
        for name, tensor in own.items():
            if (key := prefix + name) not in state_dict:
                continue
            if not isinstance(value := state_dict[key], Tensor):
                error_msgs.append(f"expected a Tensor for {key}, got {type(value).__name__}.")
                continue
            if isinstance(tensor, UninitializedParameter):
                if value.data.shape == (0,) or local_metadata.get("only_check"):  # it was saved uninitialized
                    continue
                tensor.materialize(value.shape)
            if (value.shape, tensor.shape) == ((1,), ()):  # PyTorch had no scalars before 0.4
                value = value[0]
            if value.shape != tensor.shape:
                error_msgs.append(
                    f"size mismatch for {key}: the checkpoint has {value.shape}, the model {tensor.shape}."
                )
            elif local_metadata.get("only_check"):
                continue
            elif local_metadata.get("assign_to_params_buffers"):
                if isinstance(tensor, Parameter):
                    value = value if isinstance(value, Parameter) else Parameter(value, False)
                    value.requires_grad_(tensor.requires_grad)
                setattr(self, name, value)
            else:
                with no_grad():
                    tensor.copy_(value)
        expected = [*own, *[_EXTRA] * overrides(self, Saving, "set_extra_state")]
        if _EXTRA in expected and prefix + _EXTRA in state_dict:
            self.set_extra_state(state_dict[prefix + _EXTRA])
        if strict:
            missing_keys += [prefix + name for name in expected if prefix + name not in state_dict]
            known = {*expected, *(f"{name}." for name in self._modules)}
            unexpected_keys += [
                key for key in state_dict if str(key).startswith(prefix) and _next_part(key, prefix) not in known
            ]

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, prefix, keep_vars)` before each `state_dict`."""
        return _add_hook(self, "_state_dict_pre_hooks", hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, state_dict, prefix, local_metadata)` after each `state_dict`."""
        return _add_hook(self, "_state_dict_hooks", hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook` with the module and the arguments of `_load_from_state_dict`, before it loads."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(self, hook: Hook, with_module: bool = False) -> RemovableHandle:
        return _add_hook(self, "_load_state_dict_pre_hooks", (hook, with_module))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, incompatible_keys)` once the module and its children have loaded."""
        return _add_hook(self, "_load_state_dict_post_hooks", hook)


def _add_hook(module: Saving, table: str, hook: Any) -> RemovableHandle:
    return RemovableHandle(vars(module).setdefault(table, {}), hook)  # few modules ever need these tables


def _hooks(module: Saving, table: str) -> list[Any]:
    return list(vars(module).get(table, {}).values())


def _loads_by_itself(module: Saving) -> bool:
    is_ours = getattr(module._load_from_state_dict, "__module__", "").startswith(f"{__package__}.")
    has_hooks = _hooks(module, "_load_state_dict_pre_hooks") or _hooks(module, "_load_state_dict_post_hooks")
    return not is_ours or bool(has_hooks) or overrides(module, Saving, "set_extra_state")


def _tree(module: Any) -> Iterator[Any]:
    yield module
    for _, child in members(module, "module"):
        yield from () if child is None else _tree(child)


def _own_state(module: Any) -> dict[str, Tensor]:
    held, left_out = members(module, "parameter") + members(module, "buffer"), module._non_persistent_buffers_set
    return {name: each for name, each in held if each is not None and name not in left_out}


def _next_part(key: object, prefix: str) -> str:
    """The name that follows `prefix`, with its dot if it is a child's."""
    return "".join(str(key)[len(prefix) :].partition(".")[:2])


def _load(model: Saving, state: Mapping[str, Any], strict: bool, **options: bool) -> IncompatibleKeys:
    keys, problems, metadata = IncompatibleKeys([], []), list[str](), getattr(state, "_metadata", None) or {}

    def visit(module: Any, part: dict[str, Any], prefix: str) -> None:
        local = {**metadata.get(prefix[:-1], {}), **options}
        module._load_from_state_dict(part, prefix, local, True, *keys, problems)
        parts = defaultdict[str, dict[str, Any]](dict)
        for key, value in part.items():
            if str(key).startswith(prefix):
                parts[_next_part(key, prefix)][key] = value
        for name, child in members(module, "module"):
            if child is not None:
                visit(child, parts[f"{name}."], f"{prefix}{name}.")
        for hook in _hooks(module, "_load_state_dict_post_hooks"):
            hook(module, keys)

    whole = OrderedDict(state)
    vars(whole)["_metadata"] = metadata
    visit(model, whole, "")
    problems[:0] = [
        f"{what} key(s) in state_dict: {', '.join(map(repr, found))}."
        for what, found in zip(("Missing", "Unexpected"), keys)
        if found and strict
    ]
    if problems:
        raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {type(model).__name__}:", *problems]))
    return keys


@contextlib.contextmanager
def _undone_on_failure(tree: list[Any]) -> Iterator[None]:
    attributes = [vars(each) | {"_tg_names": copy.deepcopy(each._tg_names)} for each in tree]
    tensors = {each for held in attributes for each in held.values() if isinstance(each, Tensor)}
    values = [(each, type(each), each.data, each.data.clone()) for each in tensors]
    extras = []
    for module in tree:
        with contextlib.suppress(Exception):  # it has none, or none before its first load
            extras.append((module, copy.deepcopy(module.get_extra_state())))
    try:
        yield
    except BaseException:
        for module, extra in extras:
            with contextlib.suppress(Exception):  # the first error is the one to show
                module.set_extra_state(extra)
        for module, held in zip(tree, attributes):
            vars(module).clear()
            vars(module).update(held)
        for tensor, kind, memory, value in values:
            tensor.__class__ = kind  # a lazy parameter is uninitialized again
            tensor.data = memory if memory.equal(value) else memory.copy_(value)
        raise
