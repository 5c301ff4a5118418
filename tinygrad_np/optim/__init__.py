"""Optimizers and learning-rate schedules."""

from . import lr_scheduler as lr_scheduler
from .adam import *
from .lbfgs import LBFGS as LBFGS
from .optimizer import Optimizer as Optimizer
from .sgd import *
