"""Layers, containers and losses as classes."""

from .activation import *
from .attention import *
from .container import *
from .convolution import *
from .linear import *
from .loss import *
from .module import *
from .normalization import *
from .pooling import *
from .recurrent import *
from .transformer import *
