"""Every row of the sample table: `jvp` against central differences, and `vmap` against a loop."""

import re

import pytest
from samples import DIFFERENTIABLE, SAMPLES, tensors_in

import tinygrad_np as tg
from tinygrad_np import func
from tinygrad_np.testing import assert_close

CLOSE = {"rtol": 1e-9, "atol": 1e-9, "equal_nan": True}
# These read a value or an address in Python, or write through a diagonal.
UNMAPPABLE = re.compile(r"Tensor.(to_sparse|resize_|fill_diagonal_)-|Tensor.to_dense-1|F.one_hot-0|as_strided-[12]")
MAPPED = [each for each in SAMPLES if not each.name.endswith(("equal", "allclose"))]  # those give a Python bool


def as_function(sample):
    """A function of the inputs and the parameters, and those."""
    case = sample.build(tg)
    holder, count = tg.nn.Module(), len(case.inputs)
    holder.forward, holder.layer = case.function, case.layer
    names = [name for name, _ in holder.named_parameters()]

    def function(*tensors):
        tg.manual_seed(0)
        state = dict(zip(names, tensors[count:])) | {
            name: tensors[0].new_zeros(x.shape, dtype=x.dtype) + x if x.ndim else x.clone()
            for name, x in holder.named_buffers()
        }
        return [x for x in tensors_in(func.functional_call(holder, state, tensors[:count])) if tg.is_tensor(x)]

    return function, case.inputs + case.parameters


@pytest.mark.parametrize("sample", [each for each in DIFFERENTIABLE if each.smooth], ids=repr)
def test_jvp_matches_central_differences(sample):
    function, tensors = as_function(sample)
    primals = tuple(each.detach() for each in tensors if each.requires_grad)
    tangents = tuple(tg.rand_like(each) for each in primals)

    def outputs(*moved):
        given = iter(moved)
        found = function(*(next(given) if each.requires_grad else each.clone() for each in tensors))
        return [each for each, is_kept in zip(found, kept) if is_kept]

    kept = [each.requires_grad for each in function(*(each.clone() for each in tensors))]
    above, below = (outputs(*(x + step * t for x, t in zip(primals, tangents))) for step in (1e-6, -1e-6))
    expected = [(one - other) / 2e-6 for one, other in zip(above, below)]
    assert_close(func.jvp(outputs, primals, tangents)[1], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("sample", MAPPED, ids=repr)
def test_vmap_matches_a_loop_and_so_do_its_gradients(sample):
    function, tensors = as_function(sample)
    everything = range(len(tensors))
    # The first input can't be shared by the samples if it is written to, or if running statistics follow it.
    writes = re.search(r"[^_]_$|__(i|set)", sample.name) or sample.writes or sample.build(tg).buffers
    choices = everything, () if sample.writes else everything[:1], () if writes else everything[1:]
    for mapped in filter(None, set(map(tuple, choices))):
        dims = tuple(0 if at in mapped else None for at in everything)
        args = [
            (x if dim is None else tg.stack([x, x * 0.99 if x.is_floating_point() else x, x])).detach()
            for x, dim in zip(tensors, dims)
        ]
        tracked = [x.requires_grad_() for x, given in zip(args, tensors) if given.requires_grad]
        rows = [
            function(*(x.clone() if dim is None else x[at].clone() for x, dim in zip(args, dims))) for at in range(3)
        ]
        expected = list(map(tg.stack, zip(*rows)))
        batched = func.vmap(lambda *xs: function(*(x.clone() for x in xs)), dims, randomness="same")
        if UNMAPPABLE.match(sample.id):
            with pytest.raises(RuntimeError, match="vmap|read-only"):
                batched(*args)
            return
        got = batched(*args)
        assert_close(got, expected, **CLOSE)
        if sample.differentiable:
            losses = [sum(x.sin().sum() for x in each if x.requires_grad) for each in (got, expected)]
            assert_close(*(tg.autograd.grad(loss, tracked, materialize_grads=True) for loss in losses), **CLOSE)
