"""`tinygrad_np.nn` under a short name."""

from tinygrad_np.nn import *  # for type checkers: `resolve` puts another module in the place of this one
from tinygrad_np.short_names import resolve

resolve(__name__)
