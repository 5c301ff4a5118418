"""The package's structure: imports point down, and the short names are only names."""

import ast
import importlib
import importlib.util
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_np

LAYERS = [
    "core", "random", "ops", "linalg", "compat", "_tensor", "autograd nn optim utils",
    "serialization distributions testing", "compiler viz", "train mlp datasets", "__init__", "__main__",
]  # fmt: skip
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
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
    tree = ast.parse((ROOT / path).read_text(encoding="utf-8"))
    for name in runtime_imports(tree, ".".join(["tinygrad_np", *path.parts[:-1]])):
        top, part, *_ = [*name.split("."), "__init__"]
        assert top not in ("nn", "optim", "torch"), name
        assert top != "tinygrad_np" or LEVEL.get(part, LEVEL["__init__"]) <= level, name


@pytest.mark.parametrize("short", ["nn", "optim"])
def test_short_names_give_the_very_same_objects(short):
    alias, real = importlib.import_module(short), getattr(tinygrad_np, short)
    assert alias is real
    for module in pkgutil.walk_packages(real.__path__, f"{short}."):
        assert importlib.import_module(module.name) is importlib.import_module(f"tinygrad_np.{module.name}")


def python(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_short_names_work_as_the_first_import(tmp_path):
    code = """
from optim.lr_scheduler import StepLR
import nn.functional as F
import nn, tinygrad_np as t
print(F is t.nn.functional, StepLR is t.optim.lr_scheduler.StepLR, nn.Linear is t.nn.Linear)"""
    assert python(code, tmp_path) == "True True True"


def test_a_users_own_nn_and_optim_files_do_no_harm(tmp_path):
    for name in ("nn", "optim"):
        (tmp_path / f"{name}.py").write_text("MINE = True\n")
    code = """
import pickle, tinygrad_np as t
model = pickle.loads(pickle.dumps(t.nn.Linear(2, 1)))
model(t.ones(2)).backward()
t.optim.Adam(model.parameters()).step()
import nn, optim
print(nn.MINE, optim.MINE)"""
    assert python(code, tmp_path) == "True True"


@pytest.mark.parametrize("first", ["", "import tinygrad_np"])
@pytest.mark.parametrize(("folder", "path"), [(".", ""), ("lib", "sys.path.append('lib')")])
def test_a_users_own_folders_need_no_init_file(first, folder, path, tmp_path):
    for file in "nn/functional.py", "optim/deep/rules.py":
        (tmp_path / folder / file).parent.mkdir(parents=True)
        (tmp_path / folder / file).write_text("MINE = True\n")
    code = f"""
import sys
{first}
{path}
from nn import functional
import nn, optim.deep.rules, tinygrad_np as t
print(functional.MINE, optim.deep.rules.MINE, hasattr(nn, "Linear"), hasattr(t.nn.functional, "relu"))"""
    assert python(code, tmp_path) == "True True False True"


def test_a_folder_without_code_does_not_hide_the_short_names(tmp_path):
    (tmp_path / "nn").mkdir()
    (tmp_path / "nn" / "best.pt").touch()
    (tmp_path / "optim").touch()
    assert python("import nn, optim, tinygrad_np as t; print(nn is t.nn, optim is t.optim)", tmp_path) == "True True"


def test_importing_loads_no_heavy_library(tmp_path):
    loaded = python("import sys, tinygrad_np; print(*sys.modules)", tmp_path).split()
    assert "numpy" in loaded
    assert not {"scipy", "graphviz", "pygraphviz", "matplotlib", "llvmlite", "torch"} & set(loaded)
