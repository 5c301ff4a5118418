"""The layers and losses as functions."""

from .activation import *
from .attention import *
from .convolution import *
from .layers import *
from .loss import *
from .normalization import *
from .pooling import *
from .resampling import *
