"""Layers, containers and losses as classes."""

from .activation import *
from .container import *
from .linear import *
from .loss import *
from .module import *
from .normalization import *
