"""The layers and losses as functions."""

from .activation import *
from .layers import *
from .loss import *
from .normalization import *
