"""Differentiation: backward passes, custom functions, Jacobians, and checks against numerical derivatives."""

from ..core.modes import enable_grad, no_grad, set_grad_enabled
from ..engine import backward, grad
from . import functional
from .function import Function
from .gradcheck import GradcheckError, gradcheck, gradgradcheck, numerical_gradient

__all__ = [
    "Function", "GradcheckError", "backward", "enable_grad", "functional", "grad", "gradcheck", "gradgradcheck",
    "no_grad", "numerical_gradient", "set_grad_enabled",
]  # fmt: skip
