"""The network that an estimator's parameters describe, and the loss that scikit-learn minimises."""

from __future__ import annotations

import contextlib
import itertools
import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import nn, special
from .._tensor import Tensor
from ..core import wrap
from ..core.dtypes import Values
from ..mlp import layers
from ..nn import functional as F
from ..random import default_generator
from ..train import Objective

ACTIVATIONS = layers.ACTIVATIONS | {"identity": nn.Identity, "logistic": nn.Sigmoid}
_GENERATOR_LOCK = threading.RLock()


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Lends the default generator, which layers draw from, to one thread at a time, and gives it back as it was."""
    with _GENERATOR_LOCK:
        outside = default_generator.get_state()
        default_generator.manual_seed(seed)
        try:
            yield
        finally:
            default_generator.set_state(outside)


def build(widths: list[int], activation: str, dropout: float, batch_norm: bool) -> nn.Module:
    network = nn.Sequential()
    for fan_in, fan_out in itertools.pairwise(widths[:-1]):
        network.append(nn.Linear(fan_in, fan_out))
        if batch_norm:
            network.append(nn.BatchNorm1d(fan_out))
        network.append(ACTIVATIONS[activation]())
        if dropout:
            network.append(nn.Dropout(float(dropout)))
    return network.append(nn.Linear(widths[-2], widths[-1]))


def linear_layers(network: nn.Module) -> list[Any]:
    return [each for each in network.modules() if isinstance(each, nn.Linear)]


def initialise(network: nn.Module, activation: str, random: np.random.RandomState) -> None:
    """Glorot's uniform weights and biases, drawn in the order that gives scikit-learn's for the same seed."""
    for layer in linear_layers(network):
        bound = math.sqrt((2 if activation in ("logistic", "sigmoid") else 6) / sum(layer.weight.shape))
        for values in layer.weight._array.T, layer.bias._array:
            values[...] = random.uniform(-bound, bound, values.shape)


def bind(parameter: Tensor | None, values: Values, copy: bool) -> None:
    """Makes `values` the parameter's, unless they are its own memory already."""
    if parameter is not None and not np.may_share_memory(own := parameter._array, values):
        if values.shape != own.shape:
            raise ValueError(f"coefs_ or intercepts_ has shape {values.T.shape} where {own.T.shape} belongs")
        parameter.data = wrap(np.array(values, own.dtype, order="C", copy=copy or None))


class PenalisedLoss(Objective):
    """(The rows' summed loss + alpha / 2 * the squared weights) / the number of rows.

    The targets have two more columns: how many times each row counts in that sum, and in that number.
    """

    def __init__(self, network: nn.Module, link: str, alpha: float) -> None:
        super().__init__(self.of_batch)
        self.is_opaque, self.is_padded, self.link, self.alpha = False, False, link, float(alpha)
        self.matrices = [each for each in network.parameters() if each.ndim > 1]

    def count(self, target: Tensor, weights: Values | None = None) -> float:
        """Rows of weight 0 have their share in an epoch's mean, as in scikit-learn, unless they are padding."""
        counted = int(np.count_nonzero(target._array[:, -1]))
        return counted if self.is_padded or not counted else len(target._array)

    def divisor(self, target: Tensor) -> Any:
        return target[:, -1].sum()

    def penalty(self) -> Any:
        return sum([(each * each).sum() for each in self.matrices]) * (self.alpha / 2)

    def summed(self, output: Tensor, target: Tensor) -> Any:
        truth = target[:, :-2]
        if output.shape != truth.shape:
            raise ValueError(f"the module must give {list(truth.shape)} for this batch, but gives {list(output.shape)}")
        if self.link == "softmax":
            losses = -(F.log_softmax(output, 1) * truth)
        elif self.link == "logistic":
            losses = F.binary_cross_entropy_with_logits(output, truth, reduction="none")
        elif self.link == "exp":  # half the Poisson deviance
            losses = special.xlogy(truth, truth) - truth * (output + 1) + output.exp()
        else:
            losses = F.mse_loss(output, truth, reduction="none") / 2
        return (losses * target[:, -2:-1]).sum()

    def of_batch(self, output: Tensor, target: Tensor) -> Any:
        loss = self.summed(output, target)
        if self.link == "identity" and output.shape[1] > 1:  # scikit-learn descends their sum, but reports a mean
            loss = loss - loss.detach() * (1 - 1 / output.shape[1])
        return (loss + self.penalty()) / self.divisor(target)
