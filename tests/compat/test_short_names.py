"""`nn` and `optim` are only names for the real packages."""

import importlib
import importlib.util
import pkgutil

import pytest
from processes import python

import tinygrad_np


@pytest.mark.parametrize("short", ["nn", "optim"])
def test_short_names_give_the_very_same_objects(short):
    alias, real = importlib.import_module(short), getattr(tinygrad_np, short)
    assert alias is real
    for module in pkgutil.walk_packages(real.__path__, f"{short}."):
        assert importlib.import_module(module.name) is importlib.import_module(f"tinygrad_np.{module.name}")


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
