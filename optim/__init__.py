"""`tinygrad_np.optim` under a short name: the very same modules."""

import sys

from tinygrad_np.optim import *

for name, module in list(sys.modules.items()):
    if name.split(".")[:2] == ["tinygrad_np", "optim"]:
        sys.modules[name.removeprefix("tinygrad_np.")] = module
