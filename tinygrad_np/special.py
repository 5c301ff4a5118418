"""The special functions under the names that `torch.special` gives them."""

from .ops.elementwise.special import digamma, erfc, erfinv, lgamma, polygamma, xlogy
from .ops.elementwise.unary import erf, expm1, log1p, logit, round, sigmoid
from .ops.reduce.normalizers import log_softmax, logsumexp, softmax

__all__ = [
    "digamma", "erf", "erfc", "erfinv", "expit", "expm1", "gammaln", "log1p", "log_softmax", "logit", "logsumexp",
    "polygamma", "psi", "round", "softmax", "xlogy",
]  # fmt: skip

expit, gammaln, psi = sigmoid, lgamma, digamma
