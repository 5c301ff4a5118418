"""`tinygrad_np.nn` under a short name."""

from tinygrad_np.compat.short_names import resolve
from tinygrad_np.nn import *  # for type checkers: `resolve` puts another module in the place of this one

resolve(__name__)
