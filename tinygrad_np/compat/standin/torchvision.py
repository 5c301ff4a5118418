"""With this folder on the path, `torchvision` and its submodules are the very modules of tinygrad_np.vision."""

import sys

from tinygrad_np import vision

for _name, _module in list(sys.modules.items()):  # the package imports all its modules
    if f"{_name}.".startswith(f"{vision.__name__}."):
        sys.modules[_name.replace(vision.__name__, __name__)] = _module
for _family in "alexnet densenet inception mobilenet resnet vgg".split():
    sys.modules[f"{__name__}.models.{_family}"] = vision.models
