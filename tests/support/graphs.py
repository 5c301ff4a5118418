import numpy as np

import tinygrad_np as tg
from tinygrad_np.autograd import Function


def leaf(*values):
    return tg.tensor(values, dtype=tg.float64, requires_grad=True)


class NanBackward(Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, g: g * np.nan)
