"""Imports point down the layers, and load no heavy library."""

import ast
import importlib
import importlib.util
from pathlib import Path

import pytest
from processes import python

import tinygrad_np

LAYERS = [
    "core", "random", "ops", "linalg special", "compat", "_tensor sparse", "autograd distributed func nn optim utils",
    "serialization distributions testing", "compiler viz", "train mlp datasets vision", "estimators",
    "__init__", "__main__",
]  # fmt: skip


LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


# PyTorch makes these a method of Module, and an option of `grad`.
UPWARD = {("module.py", "tinygrad_np.compiler.compile"), ("differentiate.py", "tinygrad_np.func.vmap")}
ROOT = Path(tinygrad_np.__file__).parent


def runtime_imports(node, package):
    """The full names that `node` imports, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from runtime_imports(child, package)


@pytest.mark.parametrize("path", sorted(path.relative_to(ROOT) for path in ROOT.rglob("*.py")), ids=str)
def test_imports_point_down(path):
    level = LEVEL["__main__" if "standin" in path.parts else path.parts[0].removesuffix(".py")]  # the runner's
    level = LEVEL["train"] if path.name == "tensorboard.py" else level  # it only has PyTorch's place in `utils`
    tree = ast.parse((ROOT / path).read_text(encoding="utf-8"))
    for name in runtime_imports(tree, ".".join(["tinygrad_np", *path.parts[:-1]])):
        if (path.name, name) in UPWARD:
            continue
        top, part, *_ = [*name.split("."), "__init__"]
        assert top not in ("nn", "optim", "torch"), name
        assert top != "tinygrad_np" or LEVEL.get(part, LEVEL["__init__"]) <= level, name


def test_importing_loads_no_heavy_library(tmp_path):
    loaded = python("import sys, tinygrad_np; print(*sys.modules)", tmp_path).split()
    assert "numpy" in loaded
    assert not {"scipy", "threadpoolctl", "graphviz", "pygraphviz", "matplotlib", "llvmlite", "torch"} & set(loaded)
    assert not {"PIL", "mpi4py", "tinygrad_np.vision"} & set(loaded)
