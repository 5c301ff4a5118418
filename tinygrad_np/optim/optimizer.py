"""The bookkeeping that all optimizers share: parameter groups, state, and the step itself."""

from __future__ import annotations

import copy
import inspect
import types
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from .._tensor import Tensor
from ..core import Array, run, wrap
from ..core.hooks import RemovableHandle
from ..core.modes import enable_grad
from ..core.overrides import refuses_overrides
from ..ops.arguments import refuse
from ..ops.creation import tensor
from ..ops.inplace import clear_grads
from .pack import Pack, Packs

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]] | None
Counts = dict[str, float]
# The settings that old state dicts lack, with the values that give the old behaviour.
_ADDED_LATER = {"momentum": 0, "foreach": None, "fused": None} | dict.fromkeys(
    ("nesterov", "centered", "amsgrad", "maximize", "capturable", "differentiable", "decoupled_weight_decay"), False
)
_MAY_START_LATE = {"momentum_buffer", "grad_avg", "max_exp_avg_sq"}
_HOOKS = ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks")
_RULE = {"buffers": ["self", "group"], "coefficients": ["self", "group", "counts"], "update": ["grad"]}


def defaults_from(arguments: dict[str, Any]) -> Group:
    """The `locals()` of an optimizer's constructor, checked, as its defaults."""
    settings = {name: value for name, value in arguments.items() if name not in ("self", "params", "__class__")}
    unsupported = {name: settings.get(name) for name in ("capturable", "differentiable")}
    refuse(type(arguments["self"]).__name__, **unsupported)
    for name, value in settings.items():
        if name == "betas":
            if len(value) != 2 or not all(0 <= beta < 1 for beta in value):
                raise ValueError(f"Invalid betas: {value}; expected two numbers in [0, 1)")
        elif value is not None and name != "dampening" and not 0 <= value <= (1 if name == "rho" else float("inf")):
            raise ValueError(f"Invalid {name}: {value}")
    return settings


@refuses_overrides("_optimizer_step_code", "_patch_step_function", "profile_hook_step")
class Optimizer:
    """Define `buffers`, `coefficients` and `update`, or override `step` as you would in PyTorch.

    The groups' `maximize`, `weight_decay` and `decoupled_weight_decay` are applied here, around `update`.
    """

    counters: ClassVar[Counts] = {"step": 0.0}  # the numbers kept for each parameter, with their first values

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Keeps the class's rule under names of our own, which leaves `update` and the rest free for other uses.

        Once there is a rule, only a method with the same parameters replaces a part of it.
        """
        super().__init_subclass__(**kwargs)
        is_first = cls._tg_update is Optimizer._tg_update
        parts = [name for name in _RULE if hasattr(cls, name) and (is_first or _has_parameters_of_rule(cls, name))]
        if isinstance(cls.counters, dict) and (is_first or not vars(cls).keys().isdisjoint(parts)):
            parts.append("counters")
        for name in parts:
            setattr(cls, f"_tg_{name}", inspect.getattr_static(cls, name))

    def __init__(self, params: Params, defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise TypeError(
                "params argument given to the optimizer should be an iterable of Tensors or dicts, not a Tensor"
            )
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self._tg_packs = Packs()
        self._opt_called = False  # whether it has taken a step
        listed: list[Any] = list(params or ())
        if params is not None and not listed:
            raise ValueError("optimizer got an empty parameter list")
        for group in listed if listed and isinstance(listed[0], dict) else [{"params": listed}]:
            self.add_param_group(group)

    def buffers(self, group: Group) -> dict[str, float]:
        """The arrays kept for each parameter, by name, with the value that they start from."""
        return {}

    def coefficients(self, group: Group, counts: Counts) -> tuple[float, ...]:
        """The step size, and then the numbers that `update` needs. `counts["step"]` is 1 at the first step."""
        return (group["lr"],)

    # update(grad, *coefficients, **buffers) advances the buffers in place, and returns the direction to step
    # against. It must work element by element: it gets many parameters at once, or a part of one.
    @staticmethod
    def _tg_update(*args: Any, **kwargs: Any) -> Array:
        raise NotImplementedError("an optimizer must define step() or update()")

    _tg_buffers, _tg_coefficients, _tg_counters = buffers, coefficients, counters
    _tg_decouples = True  # whether `decoupled_weight_decay` means anything to it

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. `closure` recomputes the loss, which is then returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        if not any(group["params"] for group in self.param_groups):
            raise RuntimeError(
                f"this optimizer has no parameters: create it as {type(self).__name__}(model.parameters())"
            )
        self._opt_called = True
        for group in self.param_groups:
            for pack in self.__packs_of(group):
                run(step_pack, self, group, pack)
                for param in pack.params:
                    param._version_counter[0] += 1
        return loss

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` before each step. It may return new `(args, kwargs)`."""
        return RemovableHandle(self.__hook_tables()[0], hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` after each step."""
        return RemovableHandle(self.__hook_tables()[1], hook)

    def __hook_tables(self) -> list[dict[object, Any]]:
        """The first hook wraps this optimizer's `step`, whichever class defines it. Other optimizers pay nothing."""
        if _HOOKS[0] not in vars(self):
            vars(self).update({name: {} for name in _HOOKS}, step=types.MethodType(_with_hooks(self.step), self))
        return [vars(self)[name] for name in _HOOKS]

    def __packs_of(self, group: Group) -> Iterable[Pack]:
        """The group's parameters that have gradients, in packs."""
        params, buffers = [param for param in group["params"] if param._grad is not None], self._tg_buffers(group)
        sizes = Counter(map(self._tg_packs.get, params))
        whole = (pack for pack, size in sizes.items() if pack and size == len(pack.params))
        packs = [pack for pack in whole if pack.is_current(self.state, buffers)]
        if len(packs) < len(sizes) or len(set(params)) < len(params):
            return self.__repacked(Counter(params), packs, buffers)
        return packs

    def __repacked(self, uses: Counter[Tensor], intact: list[Pack], buffers: dict[str, float]) -> Iterator[Pack]:
        """Only new state is laid out anew. Old state stays put, since users may hold views of it."""
        intact = [pack for pack in intact if all(uses[param] == 1 for param in pack.params)]
        packed = {param for pack in intact for param in pack.params}
        loose = [param for param in uses if param not in packed]
        old = {param: None for param in loose if self.state.get(param) or uses[param] > 1}
        yield from intact + self._tg_pack([param for param in loose if param not in old], buffers)
        for param in old:
            starts = not self._tg_counters and self.state.get(param, {}).get("momentum_buffer") is None
            for _ in range(uses[param]):  # as in PyTorch, a parameter that is listed twice takes two steps
                if starts and "momentum_buffer" in buffers:  # and SGD's first momentum starts in both
                    self.state[param]["momentum_buffer"] = None
                yield from self._tg_pack([param], buffers)

    def _tg_pack(self, params: list[Tensor], buffers: dict[str, float]) -> list[Pack]:
        """Gives the parameters any state that they lack, and lays it out in a pack for each dtype and step count."""
        alike: defaultdict[tuple[Any, ...], list[Tensor]] = defaultdict(list)
        for param in params:
            is_new = self._tg_fill_state(param, buffers)
            counts = [self.state[param][name]._array.item() for name in self._tg_counters]
            alike[is_new, param.dtype, *counts].append(param)
        packs = []
        for (is_new, *_), members in alike.items():
            pack = Pack(members, [self.state.get(each, {}) for each in members], [*buffers], [*self._tg_counters])
            pack.counts.setdefault("step", 0 if is_new else 1)  # with no counter, this much is still known
            self._tg_packs.update(dict.fromkeys(members, pack))
            packs.append(pack)
        return packs

    def _tg_fill_state(self, param: Tensor, buffers: dict[str, float]) -> bool:
        """Creates whatever state `param` lacks, and says whether a buffer was among it."""
        for name, start in self._tg_counters.items():
            if not isinstance(count := self.state[param].get(name, start), Tensor):
                self.state[param][name] = tensor(float(count))
        missing = [name for name in buffers if self.state[param].get(name) is None]
        for name in missing:
            # One number stands for all, until the pack gives it memory.
            self.state[param][name] = wrap(np.broadcast_to(param._array.dtype.type(buffers[name]), param.shape))
        for name in buffers:
            if (shape := self.state[param][name].shape) != param.shape:
                raise RuntimeError(f"the optimizer's {name} has {shape}, but its parameter has {param.shape}")
        return bool(missing)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forgets the gradients, or with `set_to_none=False` fills them with zeros."""
        for group in self.param_groups:
            clear_grads(group["params"], set_to_none)

    def add_param_group(self, param_group: Group) -> None:
        """Adds parameters with settings of their own. What the group leaves out comes from the defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, but got {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("optimizer parameters need to be in an ordered collection, not a set")
        params = [given] if isinstance(given, Tensor) else list(given)
        if params and all(isinstance(each, tuple) for each in params):
            param_group["param_names"], params = map(list, zip(*params))
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"optimizer can only optimize Tensors, but one of the params is {type(param).__name__}")
            if not param.is_leaf:
                raise ValueError("can't optimize a non-leaf Tensor")
        if len(set(params)) < len(params):
            warnings.warn("optimizer contains a parameter group with duplicate parameters", stacklevel=3)
        if not set(params).isdisjoint(param for group in self.param_groups for param in group["params"]):
            raise ValueError("some parameters appear in more than one parameter group")
        param_group["params"] = params
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with numbers in place of parameters. The tensors are shared, not copied."""
        params = [param for group in self.param_groups for param in group["params"]]
        numbers = {param: number for number, param in enumerate(params)}
        return {
            "state": {numbers.get(key, key): value for key, value in self.state.items()},
            "param_groups": [
                {name: value for name, value in group.items() if name != "params"}
                | {"params": [numbers[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Goes on from a copy of `state_dict`."""
        saved = copy.deepcopy(state_dict)
        sizes = [[len(group["params"]) for group in groups] for groups in (saved["param_groups"], self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(f"the state dict has parameter groups of sizes {sizes[0]}, and the optimizer {sizes[1]}")
        params: dict[Any, Tensor] = {}
        for theirs, ours in zip(saved["param_groups"], self.param_groups):
            params.update(zip(theirs["params"], ours["params"]))
            theirs["params"] = ours["params"]
            if "param_names" in ours:
                theirs.setdefault("param_names", ours["param_names"])
        state = defaultdict[Any, Any](dict)
        for key, value in saved["state"].items():
            state[params.get(key, key)] = (
                _cast(value, params[key], {"step", *self._tg_counters}) if key in params else value
            )
        self.__setstate__({"state": state, "param_groups": list(saved["param_groups"])})

    def __getstate__(self) -> dict[str, Any]:
        left_out = (*_HOOKS, "step") if _HOOKS[0] in vars(self) else ()  # as in PyTorch, a copy has no hooks
        return {name: value for name, value in vars(self).items() if name not in left_out} | {"_tg_packs": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _tg_packs=Packs())
        vars(self).setdefault("_opt_called", False)
        if state.get("_has_stepped") is not None and state.get("_packs") == {}:  # pickled by release 0.1.0
            self._opt_called, _ = vars(self).pop("_has_stepped"), vars(self).pop("_packs")

    def __repr__(self) -> str:
        groups = [
            f"\nParameter Group {position}\n"
            + "".join(f"    {name}: {group[name]}\n" for name in sorted(group) if name != "params")
            for position, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} ({''.join(groups)})"


@refuses_overrides("_init_group")
class Standard(Optimizer):
    """The optimizers that PyTorch has too. They read its state dicts, old ones included."""

    _tg_decouples = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            group.update(
                {name: off for name, off in _ADDED_LATER.items() if name in self.defaults and name not in group}
            )
            for own in filter(None, map(self.state.get, group["params"])):
                counts = {name: own[name] for name in self._tg_counters if name in own}
                own.update({name: tensor(float(each)) for name, each in counts.items() if not isinstance(each, Tensor)})
            buffers = self._tg_buffers(group)  # loaded state is laid out at once, before anyone can take a view of it
            self._tg_pack([param for param in dict.fromkeys(group["params"]) if self.__fits(param, buffers)], buffers)

    def __fits(self, param: Tensor, buffers: dict[str, float]) -> bool:
        own = self.state.get(param, {})
        shapes = [getattr(own.get(name), "shape", None) for name in (*buffers, *self._tg_counters)]
        return shapes == [param.shape] * len(buffers) + [()] * len(self._tg_counters)

    def _tg_fill_state(self, param: Tensor, buffers: dict[str, float]) -> bool:
        needed = {*self._tg_counters, *buffers} - _MAY_START_LATE
        missing = needed - self.state.get(param, {}).keys()
        if missing and missing != needed:
            raise KeyError(f"the state of {type(self).__name__} lacks {sorted(missing)}: is it another optimizer's?")
        return super()._tg_fill_state(param, buffers)


def _with_hooks(plain_step: Callable[..., Any]) -> Callable[..., Any]:
    def step(*args: Any, **kwargs: Any) -> Any:
        optimizer = args[0]  # the hooks find it among `args` too
        for hook in list(optimizer._optimizer_step_pre_hooks.values()):
            if (changed := hook(optimizer, args, kwargs)) is not None:
                if not isinstance(changed, tuple) or len(changed) != 2:
                    raise RuntimeError(f"a step pre-hook must return None or (args, kwargs), but got {changed}")
                args, kwargs = changed
        loss = plain_step(*args[1:], **kwargs)
        for hook in list(optimizer._optimizer_step_post_hooks.values()):
            hook(optimizer, args, kwargs)
        return loss

    return step


def _has_parameters_of_rule(cls: type, name: str) -> bool:
    code = getattr(getattr(cls, name), "__code__", None)
    return code is not None and list(code.co_varnames[: code.co_argcount][: len(_RULE[name])]) == _RULE[name]


def _cast(value: Any, param: Tensor, counters: set[str]) -> Any:
    """Saved state, with its tensors in the parameter's dtype."""
    if isinstance(value, dict):
        return {key: each if key in counters else _cast(each, param, counters) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_cast(each, param, counters) for each in value)
    return value.to(param.dtype) if isinstance(value, Tensor) and param.is_floating_point() else value


def advance(optimizer: Optimizer, group: Group, pack: Pack) -> tuple[float, ...]:
    """Counts a step, and returns the settings of `descend` for it."""
    pack.counts["step"] += 1
    decay, shrink = float(group.get("weight_decay", 0)), 0.0
    if group.get("decoupled_weight_decay") and optimizer._tg_decouples:
        decay, shrink = 0.0, decay * float(group["lr"])
    return group.get("maximize", False), decay, shrink, *map(float, optimizer._tg_coefficients(group, pack.counts))


def update_rule(optimizer: Optimizer) -> Callable[..., Array]:
    return type(optimizer)._tg_update


def is_ready(optimizer: Optimizer, group: Group, pack: Pack) -> bool:
    """Whether a pack whose memory is known to be unchanged can take a step."""
    return optimizer._tg_buffers(group).keys() == pack.buffers.keys() and pack.read_counts()


def step_pack(optimizer: Optimizer, group: Group, pack: Pack) -> None:
    pack.step(update_rule(optimizer), advance(optimizer, group, pack))
    pack.store_counts()


def blend(average: Array, value: Array, beta: float) -> None:
    """Moves an exponential moving average towards `value`, in place."""
    change = value - average
    change *= 1 - beta
    average += change


def blend_square(average: Array, value: Array, beta: float) -> None:
    """`blend` of value², in a form that stays infinite after an overflow and doesn't turn NaN."""
    square = value * value
    square *= 1 - beta
    average *= beta
    average += square


def over_root(value: Array, square: Array, eps: float) -> Array:
    """value / (sqrt(square) + eps)."""
    root = np.sqrt(square)
    root += eps
    return np.divide(value, root, out=root)
