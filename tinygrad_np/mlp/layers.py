"""Descriptions of layers, and the `nn.Sequential` that a list of them stands for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import nn
from .._tensor import Tensor
from ..nn import init
from ..ops.creation import zeros
from ..random import Generator
from ..train.arguments import as_count, resolve

Params = dict[str, Any] | None

ACTIVATIONS: dict[str, Callable[..., nn.Module]] = {
    "linear": lambda: nn.Identity(), "tanh": nn.Tanh, "tanhshrink": nn.Tanhshrink, "hardtanh": nn.Hardtanh,
    "sigmoid": nn.Sigmoid, "logsigmoid": nn.LogSigmoid, "hardsigmoid": nn.Hardsigmoid, "relu": nn.ReLU,
    "relu6": nn.ReLU6, "leaky_relu": nn.LeakyReLU, "elu": nn.ELU, "celu": nn.CELU, "selu": nn.SELU, "gelu": nn.GELU,
    "mish": nn.Mish, "swish": nn.SiLU, "hardswish": nn.Hardswish, "softplus": nn.Softplus, "softsign": nn.Softsign,
    "softshrink": nn.Softshrink, "hardshrink": nn.Hardshrink,
    "threshold": functools.partial(nn.Threshold, threshold=0.0, value=0.0), "softmax": lambda: nn.Softmax(dim=1),
}  # fmt: skip
INITIALISERS = "xavier_uniform xavier_normal kaiming_uniform kaiming_normal uniform normal constant zeros ones".split()
# Whose gain each activation takes, among those that `calculate_gain` knows. The others have a gain of 1.
_GAIN_OF = {name: name for name in ("tanh", "selu", "leaky_relu")} | dict.fromkeys(
    "relu relu6 elu celu gelu mish swish hardswish softplus threshold".split(), "relu"
)


@dataclass
class Input:
    """The number of features. It comes first; without it, the first `fit` takes the number from the data."""

    units: int

    def __post_init__(self) -> None:
        self.units = as_count("units", self.units)


@dataclass
class Activ:
    """An activation by name. `activation_params` are the arguments of its `nn` module."""

    activation: str
    activation_params: Params = None

    def __post_init__(self) -> None:
        self.activation = resolve("activation", self.activation, ACTIVATIONS)
        try:
            self.module()(zeros(1, 1))
        except TypeError as error:
            raise TypeError(
                f"activation_params {self.activation_params} don't suit {self.activation}: {error}"
            ) from None

    def module(self) -> nn.Module:
        return ACTIVATIONS[self.activation](**self.activation_params or {})


@dataclass
class Dense:
    """A linear layer and its activation. `init_params` are the arguments of the function in `nn.init`."""

    units: int
    activation: str | None = "linear"
    init: str = "xavier_uniform"
    init_params: Params = None
    activation_params: Params = None
    use_bias: bool = True

    def __post_init__(self) -> None:
        self.units, self.init = as_count("units", self.units), resolve("initialiser", self.init, INITIALISERS)
        self.activation = self.activ().activation
        try:
            self.initialise(zeros(1, 1), self.activ(), Generator())
        except TypeError as error:
            raise TypeError(f"init_params {self.init_params} don't suit {self.init}: {error}") from None

    def activ(self) -> Activ:
        return Activ(self.activation or "linear", self.activation_params)

    def initialise(self, weight: Tensor, following: Activ, generator: Generator | None = None) -> None:
        nonlinearity = _GAIN_OF.get(following.activation, "linear")
        slope = float((following.activation_params or {}).get("negative_slope", 0.01))
        params: dict[str, Any] = dict(self.init_params or {})
        if self.init.startswith("xavier"):
            params.setdefault("gain", init.calculate_gain(nonlinearity, slope))
        elif self.init.startswith("kaiming"):
            params = {"nonlinearity": "leaky_relu" if "a" in params else nonlinearity, "a": slope} | params
            params["mode"] = "fan_" + str(params.get("mode", "in")).removeprefix("fan_")
        if self.init.endswith(("uniform", "normal")):
            params["generator"] = generator
        getattr(init, f"{self.init}_")(weight, **params)


@dataclass
class Dropout:
    """Zeroes this share of its inputs in training."""

    dropout_rate: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.dropout_rate < 1:
            raise ValueError(f"dropout_rate must be at least 0 and below 1, got {self.dropout_rate}")


@dataclass
class BatchNorm:
    """Batch normalisation. `num_features` may be left out."""

    num_features: int | None = None
    eps: float = 1e-5
    momentum: float | None = 0.1


Layer = Input | Dense | Activ | Dropout | BatchNorm


def widths(layers: Sequence[Layer]) -> list[int]:
    """The number of features, and then the units of each Dense layer."""
    return [layer.units for layer in layers if isinstance(layer, Input | Dense)]


def lacks_input(layers: Sequence[Layer]) -> bool:
    return bool(widths(layers)) and not isinstance(layers[0], Input)


def check_next(layers: Sequence[Layer], layer: Layer) -> None:
    if not isinstance(layer, Layer):
        raise TypeError(f"a layer must be an Input, Dense, Activ, Dropout or BatchNorm, got {layer!r}")
    if isinstance(layer, Input) and layers:
        raise ValueError(f"only the first layer can be an Input, but layer {len(layers)} is {layer}")
    if (
        isinstance(layer, BatchNorm)
        and widths(layers)
        and layer.num_features not in (None, width := widths(layers)[-1])
    ):
        raise ValueError(f"layer {len(layers)} is BatchNorm({layer.num_features}), but it gets {width} features")


def build(layers: Sequence[Layer]) -> nn.Sequential:
    if not any(isinstance(layer, Dense) for layer in layers):
        raise ValueError("the model needs at least one Dense layer")
    if lacks_input(layers):
        raise RuntimeError("the number of features is not known yet: call fit() first, or begin with Input(features)")
    network, width = nn.Sequential(), widths(layers)[0]
    for at, layer in enumerate(layers):
        if isinstance(layer, Dense):
            linear, width = nn.Linear(width, layer.units, layer.use_bias), layer.units
            layer.initialise(linear.weight, _activation_after(layers, at))
            if linear.bias is not None:
                init.zeros_(linear.bias)
            network.append(linear)
            layer = layer.activ()
        if isinstance(layer, Activ) and layer.activation != "linear":
            network.append(layer.module())
        elif isinstance(layer, Dropout):
            network.append(nn.Dropout(float(layer.dropout_rate)))
        elif isinstance(layer, BatchNorm):
            network.append(nn.BatchNorm1d(width, layer.eps, layer.momentum))
    return network


def _activation_after(layers: Sequence[Any], at: int) -> Activ:
    """The activation of the Dense layer at `at`, or else an Activ that comes before the next Dense."""
    own: Activ = layers[at].activ()
    later = next((each for each in layers[at + 1 :] if isinstance(each, Activ | Dense)), None)
    return later if own.activation == "linear" and isinstance(later, Activ) else own
