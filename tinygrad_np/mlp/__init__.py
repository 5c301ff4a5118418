"""A multilayer perceptron in the style of Keras, over `nn`, `optim` and `train`."""

from ..train import Callback, EarlyStopping, ModelCheckpoint
from .layers import Activ, BatchNorm, Dense, Dropout, Input
from .model import MultilayerPerceptron
from .plots import plot_decision_boundary

__all__ = [
    "Activ", "BatchNorm", "Callback", "Dense", "Dropout", "EarlyStopping", "Input", "ModelCheckpoint",
    "MultilayerPerceptron", "plot_decision_boundary",
]  # fmt: skip
