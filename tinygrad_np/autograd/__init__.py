"""Differentiation: backward passes, custom functions, Jacobians, and finding wrong gradients and NaNs."""

from ..compat.legacy import Variable
from ..core.differentiate import backward, grad
from ..core.modes import enable_grad, no_grad, set_grad_enabled
from . import functional
from .anomaly import detect_anomaly, is_anomaly_enabled, set_detect_anomaly
from .function import Function
from .gradcheck import GradcheckError, GradcheckReport, gradcheck, gradgradcheck
from .gradcheck.numerical import numerical_gradient

__all__ = [
    "Function", "GradcheckError", "GradcheckReport", "Variable", "backward", "detect_anomaly", "enable_grad",
    "functional", "grad", "gradcheck", "gradgradcheck", "is_anomaly_enabled", "no_grad", "numerical_gradient",
    "set_detect_anomaly", "set_grad_enabled",
]  # fmt: skip
