"""`tinygrad_np.optim` under a short name."""

from tinygrad_np.optim import *  # for type checkers: `resolve` puts another module in the place of this one
from tinygrad_np.short_names import resolve

resolve(__name__)
