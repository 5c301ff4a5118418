"""Importing the optional dependencies, on first use."""

import importlib
from types import ModuleType

# For each package, the extra in pyproject.toml that installs it.
EXTRAS = {
    "llvmlite": "jit",
    "pygraphviz": "viz",
    "matplotlib": "viz",
    "tqdm": "train",
    "safetensors": "io",
    "pooch": "io",
    "tensorboardX": "tensorboard",
    "PIL": "vision",
    "sklearn": "estimators",
    "mpi4py": "distributed",
}


def require(module_name: str) -> ModuleType:
    """The module, such as `matplotlib.pyplot`, or an ImportError that says how to install it."""
    package = module_name.partition(".")[0]
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        remedy = f'run `pip install ".[{EXTRAS[package]}]"` in your clone of tinygrad_np'
        raise ImportError(f"This needs {package}, which can't be imported ({error}): {remedy}", name=package) from error
