"""What must hold for every row of the sample table."""

import inspect

import numpy as np
import pytest
from samples import DIFFERENTIABLE, SAMPLES, tensors_in

import tinygrad_np as tg
from tinygrad_np.autograd import grad, gradcheck, gradgradcheck

NOT_OPS = {
    "": "are_deterministic_algorithms_enabled get_default_device asarray "
    "is_tensor is_grad_enabled get_default_dtype set_default_dtype set_printoptions manual_seed initial_seed "
    "seed numel is_floating_point get_num_threads set_num_threads set_float32_matmul_precision set_default_device "
    "use_deterministic_algorithms get_rng_state set_rng_state result_type promote_types is_complex "
    "vmap frombuffer from_dlpack get_default_device are_deterministic_algorithms_enabled",
    "Tensor.": "storage untyped_storage storage_offset "
    "shape ndim dtype device size dim numel is_floating_point is_contiguous requires_grad requires_grad_ "
    "cuda is_cuda is_cpu is_sparse pin_memory ndimension nelement element_size stride data_ptr detach_ "
    "layout nbytes is_mps is_xpu is_complex "
    "grad grad_fn is_leaf backward retain_grad register_hook item tolist numpy to_numpy as_subclass share_memory_",
    "nn.": "DataParallel LazyLinear Module ModuleDict ModuleList ParameterDict ParameterList",
}
OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift neg pos abs invert eq ne lt le gt ge"


def public_names():
    for prefix, module in (("", tg), ("F.", tg.nn.functional)):
        yield from (prefix + name for name, _ in inspect.getmembers(module, inspect.isfunction) if name[0] != "_")
    yield from (f"linalg.{name}" for name in tg.linalg.__all__ if name.islower())
    for name, member in inspect.getmembers(tg.nn, inspect.isclass):
        if issubclass(member, tg.nn.Module):
            yield f"nn.{name}"
    operators = {f"__{form}{name}__" for name in [*OPERATORS.split(), "getitem", "setitem"] for form in ("", "r", "i")}
    yield from (f"Tensor.{name}" for name in dir(tg.Tensor) if name[0] != "_" or name in operators)


def test_every_public_op_has_samples():
    excused = {prefix + name for prefix, names in NOT_OPS.items() for name in names.split()}
    assert set(public_names()) - excused == {sample.name for sample in SAMPLES}


def outputs_of(sample, case):
    if sample.random:
        tg.manual_seed(0)
    return [out for out in tensors_in(case.function(*case.inputs)) if tg.is_tensor(out)]


def gradients(outputs, case, **options):
    outputs = [out for out in outputs if out.requires_grad]
    seeds = [tg.linspace(0.5, 1.5, out.numel(), dtype=out.dtype).reshape(out.shape) for out in outputs]
    before = [seed.clone() for seed in seeds]
    found = grad(outputs, case.tracked, seeds, **options)
    assert all(map(tg.equal, seeds, before))
    return found


@pytest.mark.parametrize("sample", [each for each in DIFFERENTIABLE if each.smooth], ids=repr)
def test_first_and_second_derivatives_match_central_differences(sample):
    case = sample.build(tg)
    for check in (gradcheck, gradgradcheck):  # they move the tracked tensors in place, parameters included
        assert check(lambda *_: tuple(outputs_of(sample, case)), case.tracked, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("sample", DIFFERENTIABLE, ids=repr)
def test_create_graph_and_a_second_pass_give_the_same_gradient(sample):
    case = sample.build(tg)
    outputs = outputs_of(sample, case)
    plain, graphed = gradients(outputs, case, retain_graph=True), gradients(outputs, case, create_graph=True)
    for first, second, third in zip(plain, graphed, gradients(outputs, case), strict=True):
        assert not first.requires_grad
        np.testing.assert_allclose(second.numpy(force=True), first.numpy(), rtol=1e-12, atol=1e-14, strict=True)
        np.testing.assert_array_equal(third.numpy(), first.numpy(), strict=True)


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_float32_stays_float32_and_inputs_are_neither_changed_nor_aliased(sample):
    case = sample.build(tg, "float32")
    held = case.inputs + case.parameters
    arrays = [tensor.numpy(force=True) for tensor in held]
    before = [array.copy() for array in arrays]
    outputs = outputs_of(sample, case)
    values = [out.numpy(force=True).copy() for out in outputs]
    grads = gradients(outputs, case) if sample.differentiable else []

    assert sample.casts or all(out.dtype == tg.float32 for out in outputs if out.is_floating_point())
    assert [(g.shape, g.dtype) for g in grads] == [(x.shape, x.dtype) for x in case.tracked[: len(grads)]]
    assert [at for at, pair in enumerate(zip(arrays, before)) if not np.array_equal(*pair)] == list(sample.writes)
    for out, value in zip(outputs, values):
        np.testing.assert_array_equal(out.numpy(force=True), value)
        if out.numel() and sample.view is not None:
            assert any(np.shares_memory(out.numpy(force=True), array) for array in arrays) == sample.view
    for g in grads:
        assert not any(np.shares_memory(g.numpy(), other.numpy(force=True)) for other in held + outputs)

    with tg.no_grad():
        for untracked, value in zip(outputs_of(sample, sample.build(tg, "float32")), values, strict=True):
            np.testing.assert_allclose(untracked.numpy(), value, rtol=1e-6, strict=True)
