"""The routes that only large inputs take give what plain NumPy gives."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_np as tg

ALL = slice(None)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def indices(high, *shape, low=0, dtype=np.int64):
    return np.random.default_rng(high).integers(low, high, shape, dtype)


def test_float32_erf_is_within_its_stated_bound():
    x = np.concatenate([np.linspace(-6, 6, 100_001), np.geomspace(1e-30, 1e38, 10_001), [np.inf, -np.inf, np.nan]])
    x = x.astype(np.float32)
    found = tg.tensor(x).erf().numpy()
    assert_allclose(found, list(map(math.erf, x.tolist())), rtol=4e-7, atol=0)
    assert np.nanmax(abs(found)) == 1


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((70_001,), (0,)), ((9001, 3), (0,)), ((3, 9001), (1,)), ((5, 3001, 2), (1,)), ((40, 30, 20), (2,)),
        ((8, 3, 30, 31), (0, 2, 3)), ((8, 3, 30, 31), (1,)), ((8, 3, 30, 31), (0, 1)), ((200, 1, 100), (0, 1, 2)),
        ((9001, 3), (1,)), ((2560, 8), (0,)),
    ],
)  # fmt: skip
@pytest.mark.parametrize("keepdim", [False, True])
def test_reductions(shape, dims, keepdim):
    x = normal(*shape) + 3
    wide, options = x.astype(np.float64), {"axis": dims, "keepdims": keepdim}
    expected = {"sum": wide.sum(**options), "var": wide.var(ddof=1, **options), "amax": wide.max(**options)}
    for name, values in (expected | {"norm": np.sqrt((wide * wide).sum(**options))}).items():
        found = getattr(tg.tensor(x), name)(dim=dims, keepdim=keepdim)
        assert found.is_contiguous()
        assert_allclose(found.numpy(), values.astype(np.float32), rtol=3e-6, atol=1e-6, strict=True)


@pytest.mark.parametrize(("shape", "dim"), [((600, 4), 1), ((40, 300), 0), ((20, 5, 30), 1), ((300, 40), 1)])
def test_running_sums_and_products(shape, dim):
    x = normal(*shape, dtype=np.float64)
    assert_array_equal(tg.tensor(x).cumsum(dim).numpy(), x.cumsum(dim))
    assert_array_equal(tg.tensor(x).cumprod(dim).numpy(), x.cumprod(dim))
    assert_allclose(tg.tensor(x).prod(dim).numpy(), x.prod(dim), rtol=1e-12)


@pytest.mark.parametrize(
    ("shape", "key"),
    [
        ((50, 256), (indices(40, 40, 30),)), ((5000, 256), (indices(5000, 1100, dtype=np.int32),)),
        ((50, 3), (indices(50, 2000),)), ((50, 64), (indices(50, 2000, low=-50),)), ((9,), (indices(9, 2000),)),
        ((7, 50, 3), (ALL, indices(50, 20, 4))), ((30, 40), (indices(30, 60, 1), indices(40, 60, 50))),
        ((4, 30, 40, 2), (ALL, indices(30, 1500), indices(40, 1500))), ((30, 4, 40), (indices(30, 1500), ALL, [3])),
    ],
)  # fmt: skip
def test_picking_by_index_and_its_gradient(shape, key):
    array = normal(*shape, dtype=np.float64)
    x = tg.tensor(array, requires_grad=True)
    picked = x[key]
    assert_array_equal(picked.detach().numpy(), array[key], strict=True)
    seed, expected = normal(*picked.shape, dtype=np.float64), np.zeros(shape)
    np.add.at(expected, key, seed)
    picked.backward(tg.tensor(seed))
    assert_allclose(x.grad.numpy(), expected, atol=1e-12)


def test_an_index_out_of_range_in_a_large_key_is_refused():
    with pytest.raises(IndexError, match="out of bounds"):
        tg.zeros(30, 40)[indices(30, 2000), indices(41, 2000)]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int64, np.bool_])
def test_where_copies_every_bit(dtype):
    x, mask = normal(60, 50, dtype=dtype), normal(50, 60).T > 0
    y = np.resize([np.nan, np.inf, -0.0], 50).astype(dtype) if "float" in dtype.__name__ else x[0]
    found = tg.where(tg.tensor(mask), tg.tensor(x), tg.tensor(y)).numpy()
    assert found.tobytes() == np.where(mask, x, y).tobytes()
    assert_array_equal(tg.tensor(x).masked_fill(tg.tensor(mask), 1).numpy(), np.where(mask, dtype(1), x), strict=True)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dim", [0, 1])
def test_sorting_is_stable_with_nan_last(dim, descending):
    x = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -1.5, -2], np.float32)[indices(9, 70, 90)]
    ranks = np.nan_to_num(x.astype(np.float64), nan=1e9, posinf=1e8, neginf=-1e8)
    expected = np.argsort(-ranks if descending else ranks, dim, kind="stable")
    assert_array_equal(tg.tensor(x).argsort(dim, descending).numpy(), expected, strict=True)
    best = tg.tensor(x).topk(3, dim, descending)
    assert_array_equal(best.values.numpy(), np.take_along_axis(x, expected.take(range(3), dim), dim))


def test_large_transposes():
    x = normal(300, 500)
    assert_array_equal(tg.tensor(x).T.contiguous().numpy(), x.T)
    assert_array_equal(tg.tensor(x).argmax(0, True).numpy(), x.argmax(0, keepdims=True))


@pytest.mark.parametrize("n", [0, 1, 2, 3, 17, 5000])
def test_randperm_equals_the_swaps_done_one_by_one(n):
    order = list(range(n))
    for here, word in enumerate(tg.Generator().manual_seed(n).words(max(n - 1, 0)).tolist()):
        there = here + word % (n - here)
        order[here], order[there] = order[there], order[here]
    assert tg.randperm(n, generator=tg.Generator().manual_seed(n)).tolist() == order


def test_topk_of_masked_rows_lists_each_place_once():
    x = tg.full((2, 100), -math.inf)
    x[:, 7] = 1
    assert [(row[0], len(set(row))) for row in x.topk(3).indices.tolist()] == [(7, 3), (7, 3)]


@pytest.mark.parametrize("layer", [tg.nn.GELU(), tg.nn.GELU("tanh"), tg.nn.SiLU(), tg.nn.Mish()])
@pytest.mark.parametrize("transposed", [False, True])
def test_large_gated_activations_equal_their_small_parts(layer, transposed):
    def derivatives(x):
        x = tg.tensor(x).requires_grad_()
        out = layer(x.T).T if transposed else layer(x)
        (first,) = tg.autograd.grad(out, x, x.detach().cos(), retain_graph=True)
        (second,) = tg.autograd.grad(tg.autograd.grad(out.sum(), x, create_graph=True)[0].sum(), x)
        return tg.stack([out.detach(), first, second]).numpy()

    x = 3 * normal(601, 500)
    assert_allclose(derivatives(x), np.hstack(list(map(derivatives, np.array_split(x, 3)))), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("weighted", [False, True])
def test_gradient_of_the_likelihood_among_many_classes(reduction, weighted):
    x, labels = tg.tensor(normal(5, 70, dtype=np.float64), requires_grad=True), tg.tensor([3, 69, -100, 3, 0])
    weight = tg.rand(70, dtype=tg.float64) if weighted else None
    loss = tg.nn.NLLLoss(weight, reduction=reduction)
    assert tg.autograd.gradcheck(loss, (x, labels)) and tg.autograd.gradcheck(loss, (x, labels.clamp(min=1)))


def test_rows_that_are_all_ignored_give_no_gradient_among_many_classes():
    x = tg.zeros(2, 70, requires_grad=True)
    tg.nn.functional.nll_loss(x, tg.tensor([-100, -100])).backward()
    assert not x.grad.any()


def test_gradient_through_a_transposed_right_factor():
    x, weight = (tg.tensor(normal(*shape, dtype=np.float64), requires_grad=True) for shape in [(2, 3, 4), (5, 4)])
    assert tg.autograd.gradcheck(lambda x, weight: x @ weight.T, (x, weight))
    assert tg.autograd.gradgradcheck(lambda x, weight: x @ weight.T, (x, weight))


def test_row_extremes_find_nan():
    x = normal(40, 100)
    x[3, 50], x[4] = np.nan, -np.inf
    assert_array_equal(tg.tensor(x).amax(1).numpy(), x.max(1))
    assert_array_equal(tg.tensor(x).amin(1, True).numpy(), x.min(1, keepdims=True))


@pytest.mark.parametrize(("name", "clean_row"), [("amax", [0, 0.5, 0.5]), ("amin", [1, 0, 0])])
def test_nan_reaches_the_gradient_of_its_row(name, clean_row):
    x = tg.tensor([[1, math.nan, 2], [1, 2, 2]], requires_grad=True)
    getattr(x, name)(1).sum().backward()
    assert_array_equal(x.grad.numpy(), [[math.nan] * 3, clean_row])
