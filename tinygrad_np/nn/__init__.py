"""Neural network layers."""

from . import functional as functional
from . import init as init
from . import parallel as parallel
from . import utils as utils
from .modules import *
from .parameter import Parameter as Parameter
from .parameter import UninitializedParameter as UninitializedParameter
