"""Plants one wrong derivative or update rule at a time in a copy of the package. The torch-free tests must notice."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
FAULTS = [  # file, right, wrong
    ("ops/pointwise.py", "g * (1 - out * out)", "g * (1 - out)"),
    ("ops/pointwise.py", "g / (2 * out)", "g / out"),
    ("ops/pointwise.py", "-g * np.sin(x)", "g * np.sin(x)"),
    ("ops/arithmetic.py", "-g * (x / y / y)", "-g * (x / y)"),
    ("ops/arithmetic.py", "g * (1 - weight)", "g * weight"),
    ("ops/selection.py", "keep(g * 0.5, ties)", "keep(g, ties)"),
    ("ops/reduction.py", "g / count(shape, dims)", "g / math.prod(shape)"),
    ("ops/normalizers.py", "g - total_of_products(g, out, dims)", "g - total(g, dims, True)"),
    ("ops/cumulative.py", "* _products_before(x, dim) * after", "* _products_before(x, dim)"),
    ("ops/inplace.py", "put(g, 0, *key)", "put(g, 1, *key)"),
    ("nn/functional/activation.py", "6 * _ROOT_2_OVER_PI", "3 * _ROOT_2_OVER_PI"),
    ("nn/functional/normalization.py", "slope += plain * share", "slope += plain * 0"),
    ("nn/functional/loss.py", "2 * (x - y))", "(x - y))"),
    ("nn/functional/layers.py", "g / frequency[..., None]", "g * frequency[..., None]"),
    ("optim/adam.py", 'group["eps"] * math.sqrt(second)', 'group["eps"] * second * 1e4'),
    ("optim/adam.py", "exp_inf * beta2", "exp_inf * beta1"),
    ("optim/adam.py", "if length <= 5:", "if length <= 4.5:"),
    ("optim/sgd.py", "grad + momentum * momentum_buffer", "grad + momentum_buffer"),
    ("optim/sgd.py", '(counts["step"] - 1) * group["lr_decay"]', 'counts["step"] * group["lr_decay"]'),
    ("optim/pack.py", "param *= 1 - shrink", "param *= 1 + shrink"),
]


@pytest.mark.parametrize(("file", "right", "wrong"), FAULTS)
def test_the_tests_catch(file, right, wrong, tmp_path):
    for part in "tinygrad_np", "tests":
        shutil.copytree(ROOT / part, tmp_path / part)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    source = tmp_path / "tinygrad_np" / file
    assert right in source.read_text("utf-8"), "the code has changed: plant another fault"
    source.write_text(source.read_text("utf-8").replace(right, wrong, 1), "utf-8")
    files = (
        ["tests/test_optim.py"]
        if file.startswith("optim")
        else ["tests/test_samples.py", "tests/test_stability.py", "tests/test_pitfalls.py"]
    )
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", *files]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout
