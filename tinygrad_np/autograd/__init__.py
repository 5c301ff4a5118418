from ..engine import backward, grad
