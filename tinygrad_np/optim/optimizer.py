"""The bookkeeping that all optimizers share: parameter groups, state, and the step itself."""

from __future__ import annotations

import copy
import itertools
import operator
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from .._tensor import Tensor
from ..core import Array, run, wrap
from ..core.modes import enable_grad
from ..ops.arguments import refuse
from ..ops.creation import tensor
from ..ops.inplace import clear_grads
from .pack import Pack

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]] | None
Counts = dict[str, float]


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


class Optimizer:
    """Define `buffers`, `coefficients` and `update`, or override `step` as you would in PyTorch.

    The groups' `maximize`, `weight_decay` and `decoupled_weight_decay` are applied here, around `update`.
    """

    counters: ClassVar[Counts] = {"step": 0.0}  # the numbers kept for each parameter, with their first values

    def __init__(self, params: Params, defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise TypeError(
                "params argument given to the optimizer should be an iterable of Tensors or dicts, not a Tensor"
            )
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self._packs: dict[int, tuple[list[Any], list[Pack]]] = {}
        self._has_stepped = False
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
    update: ClassVar[Callable[..., Array]]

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
        self._has_stepped = True
        for position, group in enumerate(self.param_groups):
            for pack in self._packed(position, group):
                run(step_pack, self, group, pack)
                for param in pack.params:
                    param._counter[0] += 1
        return loss

    def _advance(self, group: Group, counts: Counts) -> tuple[float, ...]:
        """Counts a step, and returns the settings of `descend` for it."""
        counts["step"] += 1
        decay, shrink = float(group.get("weight_decay", 0)), 0.0
        if group.get("decoupled_weight_decay"):
            decay, shrink = 0.0, decay * float(group["lr"])
        return group.get("maximize", False), decay, shrink, *map(float, self.coefficients(group, counts))

    def _packed(self, position: int, group: Group) -> Iterable[Pack]:
        """The group's parameters that have gradients, in packs. They are repacked whenever anything has changed."""
        params, buffers = [param for param in group["params"] if param._grad is not None], self.buffers(group)
        layout, packs = self._packs.get(position, ([], []))
        current = self._layout(params, buffers)
        if (
            len(current) == len(layout)
            and all(map(operator.is_, current, layout))
            and all(map(Pack.read_counts, packs))
        ):
            return packs
        uses = Counter(params)
        if len(uses) < len(params):  # as in PyTorch, one that is listed twice takes two steps, one after the other
            rounds = ([param for param in uses if uses[param] > done] for done in range(max(uses.values())))
            return (pack for members in rounds for pack in self._pack(members, buffers))
        packs = self._pack(params, buffers)
        self._packs[position] = self._layout(params, buffers), packs
        return packs

    def _pack(self, params: list[Tensor], buffers: dict[str, float]) -> list[Pack]:
        alike: defaultdict[tuple[Any, ...], list[Tensor]] = defaultdict(list)
        for param in params:
            is_new = self._fill_state(param, buffers)
            counts = [self.state[param][name]._array.item() for name in self.counters]
            arrays = [self.state[param][name]._array for name in buffers]
            # What is flat already stays put. New state is read-only, and has no home yet.
            homes = [each.flags.writeable and id(each.base) for each in arrays]
            alike[is_new, param.dtype, *counts, *homes].append(param)
        packs = []
        for (is_new, *_), members in alike.items():
            packs.append(Pack(members, [self.state.get(each, {}) for each in members], [*buffers], [*self.counters]))
            packs[-1].counts.setdefault("step", 0 if is_new else 1)  # with no counter, this much is still known
        return packs

    def _layout(self, params: list[Tensor], buffers: dict[str, float]) -> list[Any]:
        """The objects that the packs were made from."""
        states = map(self.state.__getitem__, params) if buffers or self.counters else ()
        values = [*params, *itertools.chain.from_iterable(map(dict.values, states))]
        return [*buffers, *params, *map(getattr, values, itertools.repeat("_array"), values)]

    def _fill_state(self, param: Tensor, buffers: dict[str, float]) -> bool:
        """Creates whatever state `param` lacks, and says whether a buffer was among it."""
        for name, start in self.counters.items():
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
        params = dict.fromkeys(param for group in self.param_groups for param in group["params"])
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
            ours.update(theirs, params=ours["params"])
        self.state = defaultdict(dict, {params.get(key, key): value for key, value in saved["state"].items()})
        for param in params.values():
            for name, value in self.state.get(param, {}).items():
                if name != "step" and isinstance(value, Tensor) and value.is_floating_point():
                    self.state[param][name] = value if name in self.counters else value.to(param.dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_packs": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        groups = [
            f"\nParameter Group {position}\n"
            + "".join(f"    {name}: {group[name]}\n" for name in sorted(group) if name != "params")
            for position, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} ({''.join(groups)})"


def step_pack(optimizer: Optimizer, group: Group, pack: Pack) -> None:
    pack.step(type(optimizer).update, optimizer._advance(group, pack.counts))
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
