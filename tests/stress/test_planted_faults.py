"""Plants one fault at a time in a copy of the package. The torch-free tests must notice."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
# The tests to run, and the faults that they must catch: file, right, wrong.
FAULTS = {
    "test_samples.py test_stability.py test_pitfalls.py": [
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
    ],
    "test_optim.py": [
        ("optim/adam.py", 'group["eps"] * math.sqrt(second)', 'group["eps"] * second * 1e4'),
        ("optim/adam.py", "exp_inf * beta2", "exp_inf * beta1"),
        ("optim/adam.py", "if length <= 5:", "if length <= 4.5:"),
        ("optim/sgd.py", "grad + momentum * momentum_buffer", "grad + momentum_buffer"),
        ("optim/sgd.py", '(counts["step"] - 1) * group["lr_decay"]', 'counts["step"] * group["lr_decay"]'),
        ("optim/pack.py", "param *= 1 - shrink", "param *= 1 + shrink"),
    ],
    "test_autograd.py": [
        ("core/modes.py", "state.grad_enabled = self.previous", "state.grad_enabled = True"),
        ("core/modes.py", "class ThreadState(threading.local):", "class ThreadState:"),
        ("core/node.py", "if counter[0] != version:", "if False:"),
        ("core/node.py", "self.saved, self.kept = None, ()", "self.kept = ()"),
        ("core/node.py", "if self.kept and engine.create_graph:", "if False:"),
        ("engine.py", "tensor._grad.add_(grad)", "tensor._grad.copy_(grad)"),
        ("engine.py", "self.run(operator.add, so_far, grad)", "self.run(operator.iadd, so_far, grad)"),
        ("engine.py", "tensor = replacement", "pass"),
        ("engine.py", "elif leaf._requires_grad:", "else:"),
        ("engine.py", "key=lambda node: -node.order", "key=lambda node: node.order"),
    ],
    "test_pitfalls.py": [
        ("core/op.py", "args[0]._counter, View(", "result._counter, View("),
        ("core/op.py", "arg._view.refresh(arg)", "pass"),
        ("engine.py", "else self.private_copy(grad)", "else wrap(grad)"),
    ],
    "test_compile_kernels.py::test_random_program_gives_the_eager_result": [
        ("compiler/fuse.py", "view.place == other.place and view.buffer", "view.buffer"),
        ("compiler/fuse.py", " and view.buffer not in sums", ""),
        ("compiler/fuse.py", "if merged or any(writes for _, _, writes in contacts):", "if merged:"),
        ("compiler/simplify.py", "set(known) if view.is_whole", "set(known) if True"),
        ("compiler/memory.py", "block[2] >= at", "block[2] > at"),
        ("compiler/lower/loops.py", "lane if lane < count else lane + f.lanes", "lane"),
    ],
    "test_compile.py::test_a_bad_label_raises_the_eager_error_and_leaves_what_eager_leaves": [
        ("compiler/simplify.py", "if step.may_fail or step.draws or", "if step.draws or"),
    ],
    "test_compile_kernels.py::test_random_program_on_several_threads": [
        ("compiler/split.py", "min(start + step, length)", "min(start + step, length - 1)"),
        ("compiler/split.py", "if all(view.strides[at] for view in stores)", "if True"),
    ],
    "test_compile_kernels.py::test_matrix_products_of_awkward_shapes": [
        ("compiler/lower/products.py", "k = f.at_most(k, depth - side)", "k = f.at_most(k, 0)"),
    ],
    "test_compile_kernels.py::test_generated_functions_are_within_their_stated_ulps_across_their_range": [
        ("compiler/lower/functions.py", "_LOG2_LOW = 1.4286068203094172321e-6", "_LOG2_LOW = 1.4286068e-6"),
    ],
    "test_compile_kernels.py::test_sample_gives_the_eager_result_from_native_code": [
        ("compiler/translate.py", "[mask, x, y], [BOOL", "[mask, y, x], [BOOL"),
        ("compiler/translate.py", '"ufunc": _ufunc, ', ""),  # the right numbers, but from NumPy
    ],
}
CASES = [pytest.param(tests, *each, id=f"{each[0]}: {each[1]}") for tests in FAULTS for each in FAULTS[tests]]


@pytest.mark.parametrize(("tests", "file", "right", "wrong"), CASES)
def test_the_tests_catch(tests, file, right, wrong, tmp_path):
    for part in "tinygrad_np", "tests":
        shutil.copytree(ROOT / part, tmp_path / part)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    source = tmp_path / "tinygrad_np" / file
    assert right in source.read_text("utf-8"), "the code has changed: plant another fault"
    source.write_text(source.read_text("utf-8").replace(right, wrong, 1), "utf-8")
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", *(f"tests/{each}" for each in tests.split())]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout
