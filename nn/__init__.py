"""`tinygrad_np.nn` under a short name: the very same modules."""

import sys

from tinygrad_np.nn import *

for name, module in list(sys.modules.items()):
    if name.split(".")[:2] == ["tinygrad_np", "nn"]:
        sys.modules[name.removeprefix("tinygrad_np.")] = module
