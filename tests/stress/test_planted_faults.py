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
    "ops nn/functional": [
        ("ops/elementwise/unary.py", "g * (1 - out * out)", "g * (1 - out)"),
        ("ops/elementwise/unary.py", "g / (2 * out)", "g / out"),
        ("ops/elementwise/unary.py", "-g * np.sin(x)", "g * np.sin(x)"),
        ("ops/elementwise/arithmetic.py", "-g * (x / y / y)", "-g * (x / y)"),
        ("ops/elementwise/arithmetic.py", "g * (1 - weight)", "g * weight"),
        ("ops/elementwise/selection.py", "masked(g * 0.5, own == rival)", "masked(g, own == rival)"),
        ("ops/reduce/reduction.py", "g / count(shape, dims)", "g / math.prod(shape)"),
        ("ops/reduce/normalizers.py", "g - sum_of_products(g, out, dims)", "g - sum_op(g, dims, True)"),
        ("ops/reduce/cumulative.py", "* _products_before(x, dim) * after", "* _products_before(x, dim)"),
        ("ops/inplace.py", "put(g, 0, *key)", "put(g, 1, *key)"),
        ("nn/functional/activation.py", "6 * _ROOT_2_OVER_PI", "3 * _ROOT_2_OVER_PI"),
        ("nn/functional/normalization.py", "grad_x += grad_sum * factor", "grad_x += grad_sum * 0"),
        ("nn/functional/loss.py", "2 * (x - y))", "(x - y))"),
        ("nn/functional/layers.py", "g / frequency[..., None]", "g * frequency[..., None]"),
    ],
    "optim/test_optimizers.py": [
        ("optim/adam.py", 'group["eps"] * math.sqrt(second)', 'group["eps"] * second * 1e4'),
        ("optim/adam.py", "exp_inf * beta2", "exp_inf * beta1"),
        ("optim/adam.py", "if length <= 5:", "if length <= 4.5:"),
        ("optim/sgd.py", "grad + momentum * momentum_buffer", "grad + momentum_buffer"),
        ("optim/sgd.py", '(counts["step"] - 1) * group["lr_decay"]', 'counts["step"] * group["lr_decay"]'),
        ("optim/pack.py", "param *= 1 - shrink", "param *= 1 + shrink"),
    ],
    "core": [
        ("core/modes.py", "state.grad_enabled = self.previous", "state.grad_enabled = True"),
        ("core/modes.py", "class ThreadState(threading.local):", "class ThreadState:"),
        ("core/graph.py", "if counter[0] != version:", "if False:"),
        ("core/graph.py", "self.saved, self.kept = None, ()", "self.kept = ()"),
        ("core/graph.py", "if as_tensors and self.kept:", "if False:"),
        ("core/backward.py", "tensor._grad.add_(grad)", "tensor._grad.copy_(grad)"),
        ("core/accumulate.py", "operator.iadd if target in self.owned else operator.add", "operator.iadd"),
        ("core/backward.py", "tensor = new", "pass"),
        ("core/backward.py", "elif leaf._requires_grad:", "else:"),
        ("core/graph.py", 'attrgetter("order"))', 'attrgetter("order"), reverse=True)'),
        ("core/views.py", "source._version_counter, ViewInfo(", "result._version_counter, ViewInfo("),
        ("core/op.py", "arg._view.refresh(arg)", "pass"),
        ("core/backward.py", "else self.private_copy(grad)", "else wrap(grad)"),
    ],
    "compiler/test_passes.py::test_random_program_gives_the_eager_result": [
        ("compiler/passes/fuse.py", "view.place == other.place and view.buffer", "view.buffer"),
        ("compiler/passes/fuse.py", " and view.buffer not in sums", ""),
        ("compiler/passes/fuse.py", "if merged or any(writes for _, _, writes in contacts):", "if merged:"),
        ("compiler/passes/simplify.py", "set(known) if view.is_whole", "set(known) if True"),
        ("compiler/passes/memory.py", "block[2] >= at", "block[2] > at"),
        ("compiler/llvm/loops.py", "lane if lane < count else lane + f.lanes", "lane"),
    ],
    "compiler/function/test_replay.py::test_a_bad_label_raises_the_eager_error_and_leaves_what_eager_leaves": [
        ("compiler/passes/simplify.py", "if inst.may_fail or inst.draws or", "if inst.draws or"),
    ],
    "compiler/test_passes.py::test_random_program_on_several_threads": [
        ("compiler/passes/split.py", "min(start + size, length)", "min(start + size, length - 1)"),
        ("compiler/passes/split.py", "if all(view.strides[at] for view in stores)", "if True"),
    ],
    "compiler/test_llvm.py::test_matrix_products_of_awkward_shapes": [
        ("compiler/llvm/matmul.py", "k = f.at_most(k, depth - side)", "k = f.at_most(k, 0)"),
    ],
    "compiler/test_llvm.py::test_generated_functions_are_within_their_stated_ulps_across_their_range": [
        ("compiler/llvm/functions.py", "_LOG2_LOW = 1.4286068203094172321e-6", "_LOG2_LOW = 1.4286068e-6"),
    ],
    "compiler/hot/test_results.py": [
        ("compiler/hot/__init__.py", "if len(set(leaves)) < len(leaves):", "if False:"),
        ("compiler/hot/entry.py", " and not overlap(entry[0][SPANS], entry[0][REGISTERS])", ""),
        ("compiler/hot/pattern.py", "slots.dtype, slots.hooks, slots.retained:", "slots.dtype, slots.hooks:"),
        ("compiler/hot/pattern.py", "field == entry.SHAPE or array.shape[at] > 1", "field == entry.SHAPE"),
        ("compiler/hot/pattern.py", "self.load(*version), how=SAME)", "self.load(*version) * 0)"),
        ("compiler/hot/variant.py", "trace.pattern.require_writeable(array)", "pass"),
    ],
    "compiler/test_trace.py::test_sample_gives_the_eager_result_from_native_code": [
        ("compiler/trace/numpy_rules.py", "[mask, x, y], [BOOL", "[mask, y, x], [BOOL"),
        ("compiler/trace/numpy_rules.py", '"ufunc": _ufunc, ', ""),  # the right numbers, but from NumPy
    ],
}
CASES = [pytest.param(tests, *each, id=f"{each[0]}: {each[1]}") for tests in FAULTS for each in FAULTS[tests]]


@pytest.mark.parametrize(("tests", "file", "right", "wrong"), CASES)
def test_the_fault_can_be_planted(tests, file, right, wrong):
    assert right in (ROOT / "tinygrad_np" / file).read_text("utf-8"), "the code has changed: plant another fault"
    for each in tests.split():
        path, _, name = each.partition("::")
        assert (ROOT / "tests" / path).exists()
        assert not name or f"def {name}(" in (ROOT / "tests" / path).read_text("utf-8")


@pytest.mark.parametrize(("tests", "file", "right", "wrong"), CASES)
def test_the_tests_catch(tests, file, right, wrong, tmp_path):
    for part in "tinygrad_np", "tests":
        shutil.copytree(ROOT / part, tmp_path / part)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    source = tmp_path / "tinygrad_np" / file
    source.write_text(source.read_text("utf-8").replace(right, wrong, 1), "utf-8")
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", *(f"tests/{each}" for each in tests.split())]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout
