"""Layers, containers and losses as classes."""

from .activation import *
from .attention import *
from .container import *
from .convolution import *
from .linear import *
from .loss import *
from .module import *
from .normalization import *
from .padding import *
from .pooling import *
from .recurrent import *
from .transformer import *

# Private in PyTorch too, but scripts subclass them and test for them.
from .convolution import _ConvNd as _ConvNd  # isort: skip
from .loss import _Loss as _Loss  # isort: skip
from .normalization import _BatchNorm as _BatchNorm  # isort: skip
