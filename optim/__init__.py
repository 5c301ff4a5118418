"""`tinygrad_np.optim` under a short name."""

from tinygrad_np.compat.short_names import resolve
from tinygrad_np.optim import *  # for type checkers: `resolve` puts another module in the place of this one

resolve(__name__)
