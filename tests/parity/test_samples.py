"""Every row of the sample table, beside PyTorch."""

import numpy as np
import pytest
import torch
from samples import DIFFERENTIABLE, SAMPLES, tensors_in

import tinygrad_np as tg

TOLERANCES = {"float32": {"rtol": 2e-5, "atol": 2e-6}, "float64": {"rtol": 1e-10, "atol": 1e-12}}


def run(lib, sample, dtype, **options):
    case = sample.build(lib, dtype, **options)
    lib.manual_seed(0)
    return case, tensors_in(case.function(*case.inputs))


def observe(lib, sample, dtype, **options):
    """The outputs, buffers and gradients as arrays, by name."""
    case, outputs = run(lib, sample, dtype, requires_grad=sample.differentiable, **options)
    found = {f"output {at}": out for at, out in enumerate(outputs)}
    found |= {f"state {at}": tensor for at, tensor in enumerate(case.inputs + case.buffers)}
    tracked = [out for out in outputs if lib.is_tensor(out) and out.requires_grad]
    if tracked:
        seeds = [lib.tensor(1 + np.arange(out.numel()) / 4).to(out.dtype).reshape(out.shape) for out in tracked]
        found |= {f"gradient {at}": g for at, g in enumerate(lib.autograd.grad(tracked, case.tracked, seeds))}
    return {name: value.numpy(force=True) if lib.is_tensor(value) else np.array(value) for name, value in found.items()}


def compare(sample, ours, theirs):
    assert list(ours) == list(theirs)
    for name, expected in theirs.items():
        assert (name, ours[name].shape, ours[name].dtype) == (name, expected.shape, expected.dtype)
        if sample.torch_stream:
            # PyTorch's hardsigmoid has the float32 value of 1/6 for its slope, in float64 too.
            single = "hardsigmoid" in sample.name.lower() and name.startswith("gradient")
            tolerance = TOLERANCES.get("float32" if single else expected.dtype.name, {})
            np.testing.assert_allclose(ours[name], expected, **tolerance, err_msg=name)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_values_gradients_and_buffers(sample, dtype):
    compare(sample, observe(tg, sample, dtype), observe(torch, sample, dtype))


@pytest.mark.parametrize("sample", [each for each in SAMPLES if not each.random], ids=repr)
def test_inputs_laid_out_by_column(sample):
    compare(sample, observe(tg, sample, "float64", transposed=True), observe(torch, sample, "float64"))


def torch_accepts(sample, dtype):
    try:
        observe(torch, sample, dtype)
    except (RuntimeError, TypeError, ValueError):
        return False
    return True


@pytest.mark.parametrize(
    ("sample", "dtype"),
    [(sample, dtype) for sample in SAMPLES for dtype in ("int64", "int32", "bool") if torch_accepts(sample, dtype)],
    ids=str,
)
def test_integers_and_booleans(sample, dtype):
    compare(sample, observe(tg, sample, dtype), observe(torch, sample, dtype))


@pytest.mark.parametrize("sample", [each for each in DIFFERENTIABLE if each.torch_name], ids=repr)
def test_grad_fn_names(sample):
    ours, theirs = (
        [out.grad_fn and out.grad_fn.name() for out in run(lib, sample, "float32")[1]] for lib in (tg, torch)
    )
    assert ours == [name and name.removeprefix("torch::autograd::") for name in theirs]


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_view_works_on_results_that_pytorch_makes_contiguous(sample):
    for transposed in (False, True):
        for ours, theirs in zip(*(run(lib, sample, "float32", transposed=transposed)[1] for lib in (tg, torch))):
            if torch.is_tensor(theirs) and theirs.is_contiguous():
                assert ours.view(ours.numel()).shape == (theirs.numel(),)
