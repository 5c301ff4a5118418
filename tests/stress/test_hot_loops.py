"""The sweeps that tests/compiler/hot takes a part of."""

import pytest
from hot_changes import CHANGES, check_change
from hot_loops import WARM_UP, check_random_program, check_sample
from samples import SAMPLES
from samples.not_native import IN_SCIPY, NUMPY_CALLS

import tinygrad_np as tg

pytest.importorskip("llvmlite")

PARTLY_IN_NUMPY = {op for ops in NUMPY_CALLS.values() for op in ops.split()}
KEEP_A_NUMPY_SCALAR = "F.celu-1 F.elu-1 F.gelu-1 F.selu-1 F.mish-1 F.silu-1 F.layer_norm-2".split()


@pytest.mark.parametrize(("dtype", "hooked"), [("float32", False), ("float64", False), ("float32", True)])
@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_sample(sample, dtype, hooked):
    is_native = check_sample(sample, dtype, hooked)["backward"]
    if hooked:
        assert not is_native
    elif all(x.numel() for x in sample.build(tg).inputs) and sample.id not in {*KEEP_A_NUMPY_SCALAR, *IN_SCIPY}:
        assert is_native or sample.name.removeprefix("Tensor.") in PARTLY_IN_NUMPY


@pytest.mark.parametrize("seed", range(5, 60))
def test_random_program(seed):
    assert check_random_program(seed).total() > 20


@pytest.mark.parametrize("at", [0, WARM_UP - 1, WARM_UP + 2])
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_before_during_and_after_tracing(name, at):
    assert check_change(name, at, steps=12)
