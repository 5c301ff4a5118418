"""Generated code against eager mode, on each target."""

import importlib
import itertools
import math

import numpy as np
import pytest
from compiled_kernels import (
    assert_close,
    assert_replays_eagerly,
    replayed,
)
from scipy import special

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.compiler.llvm.functions import LARGEST_ANGLE
from tinygrad_np.core import Op

pytest.importorskip("llvmlite")
jit = importlib.import_module("tinygrad_np.compiler.llvm.jit")
pytestmark = pytest.mark.extras


@pytest.mark.parametrize("dtype", [tg.float32, tg.float64])
def test_matrix_products_of_awkward_shapes(dtype, target):
    tg.manual_seed(0)
    shapes = [
        (2, 2, 2),
        (7, 5, 3),
        (9, 33, 17),
        (33, 16, 70),
        (1, 40, 19),
        (50, 1, 20),
        (20, 31, 1),
        (6, 100, 129),
        (5, 2051, 3),
        (70, 300, 90),
    ]
    inputs = [(tg.randn(2, m, k, dtype=dtype), tg.randn(n, k, dtype=dtype)) for m, k, n in shapes]

    def products(pairs):
        return [out for a, b in pairs for out in (a[0] @ b.T, a @ a.mT, a[1].T @ a[0], b.T.contiguous() @ b)]

    assert_close(
        [each.numpy() for each in replayed(products, inputs)], [each.numpy() for each in products(inputs)], 1e-5
    )


@pytest.mark.parametrize("dtype", [tg.float32, tg.float64, tg.int16, tg.bool])
def test_small_strides_and_transposes_touch_only_their_own_elements(dtype, target):
    def function(x):
        out = [x.clone() for _ in range(4)]
        for step, each in enumerate(out, 2):
            each[:, 1 : 1 + 19 * step : step] = x[:, : 19 * step : step]
        corners = [x[:rows, :columns].T.contiguous() for rows, columns in ((4, 5), (21, 99), (16, 32), (7, 40))]
        return *out, *corners, x.view(3, 7, 9, 11).permute(2, 0, 3, 1).contiguous()

    assert_replays_eagerly(function, (tg.rand(21, 99) * 3).floor().to(dtype), tolerance=0)


def test_floats_become_integers_as_they_do_eagerly(target):
    x = tg.tensor([math.nan, 3e9, -3e9, -2.7, 2.7, 300.0] * 7)
    assert_replays_eagerly(lambda x: [x.int(), x.short(), x[3::6].long()], x, tolerance=0)


def test_compiled_max_pooling_finds_the_first_of_ties_and_any_nan(target):
    x = tg.randint(3, (4, 9, 20)).float().log()
    x[1, 3, 4] = x[2, 0, 0] = math.nan
    x[3] = -math.inf
    assert_replays_eagerly(lambda x: nn.functional.max_pool2d(x, 3, 2, 1, return_indices=True), x, tolerance=0)


def test_a_long_sum_keeps_its_precision():
    assert replayed(tg.sum, tg.full((3_000_000,), 0.1)).item() == pytest.approx(300_000, rel=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ufunc", [np.exp, np.expm1, np.log, np.log1p, np.tanh, special.erf], ids=lambda f: f.__name__)
def test_generated_functions_are_within_their_stated_ulps_across_their_range(ufunc, dtype, target):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    bound = 8 if ufunc is special.erf else 4
    unsigned = f"u{info.dtype.itemsize}"
    anywhere = rng.integers(np.iinfo(unsigned).max, size=50_000, dtype=unsigned).view(dtype)
    edge = math.log(info.max)
    near = [np.linspace(-limit, limit, 50_001) for limit in (1, 7, 1.2 * edge)]
    extremes = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.min, info.tiny, info.smallest_subnormal]
    with np.errstate(all="ignore"):
        x = np.concatenate([anywhere, *near, np.linspace(edge - 1, edge + 1, 999), extremes]).astype(dtype)
        exact = ufunc(x.astype(np.float64 if ufunc is special.erf else np.longdouble))
        assert ulps(natively(ufunc, x), exact) <= bound


def ulps(got, exact):
    """The largest error, where the rounded result is finite. Elsewhere there must be none."""
    rounded = exact.astype(got.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    return (abs(got - exact) / np.spacing(np.minimum(abs(rounded), np.finfo(got.dtype).max / 2)))[finite].max()


def natively(ufunc, *arrays):
    compiled = tg.compile(Op(ufunc.__name__, ufunc), fullgraph=True)
    results = [compiled(*map(tg.from_numpy, arrays)) for _ in range(4)]
    assert compiled.explain().replays == 1 and "NumPy" not in str(compiled.explain())
    return results[-1].numpy()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ufunc", [np.sin, np.cos], ids=lambda f: f.__name__)
def test_sine_and_cosine_are_within_their_stated_ulps_up_to_the_largest_angle(ufunc, dtype, target):
    roots = np.arange(LARGEST_ANGLE * 2 // math.pi) * (math.pi / 2)  # where the most digits cancel
    sizes = np.concatenate([roots, np.geomspace(1e-44, LARGEST_ANGLE - 1, 50_000), np.linspace(0, 7, 50_000)])
    x = np.concatenate([sizes, -sizes[::7]]).astype(dtype)
    got = natively(ufunc, x)
    assert ulps(got, ufunc(x.astype(np.longdouble))) <= 4
    np.testing.assert_array_equal(np.signbit(got), np.signbit(ufunc(x)))


def test_a_larger_angle_is_left_to_numpy():
    compiled, large = tg.compile(tg.sin), tg.tensor([1e30, math.inf])
    results = [compiled(x) for x in [tg.ones(2)] * 4 + [large]]
    assert compiled.explain().replays == 1
    np.testing.assert_array_equal(results[-1], large.sin())


def test_power_is_within_its_stated_ulps_and_has_the_special_values_of_c(target):
    rng, special = np.random.default_rng(0), [0, 1, 0.5, 2, 3, 2.5, 2**24 + 2, 1e-45, 3e38, np.inf, np.nan]
    pairs = np.array(list(itertools.product([*special, *np.negative(special)], repeat=2))).T
    wide = [np.exp(rng.uniform(-100, 88, 50_000)), rng.uniform(-3, 3, 50_000)]
    steep = [rng.uniform(0.9, 1.1, 50_000), rng.uniform(-1000, 1000, 50_000)]
    x, y = np.concatenate([pairs, wide, steep, [-steep[0], steep[1].round()]], 1).astype(np.float32)
    with np.errstate(all="ignore"):
        got, exact = natively(np.power, x, y), np.power(x.astype(float), y.astype(float))
        assert ulps(got, exact) <= 4
    assert (np.signbit(got) == np.signbit(exact))[~np.isnan(exact)].all()


def test_kernels_compile_for_aarch64_and_use_no_intrinsic_of_one_family(monkeypatch):
    from tinygrad_np.compiler.hot import entry
    from tinygrad_np.compiler.llvm.lower import lower
    from tinygrad_np.compiler.llvm.words import translate

    model = nn.Sequential(nn.Linear(9, 21), nn.BatchNorm1d(21), nn.ELU(), nn.Dropout(), nn.Linear(21, 5))
    optimizer = tg.optim.Adam(model.parameters())

    @tg.compile(fullgraph=True)
    def step(x, y):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    for _ in range(3):
        step(tg.randn(10, 9), tg.randint(5, (10,)))
    jit.llvm.initialize_all_targets()
    jit.llvm.initialize_all_asmprinters()
    arm = jit.Target("aarch64-unknown-linux-gnu", "generic", "+neon")
    kernels = [lower(each, arm.vector_bytes, arm.registers).text for each in step.explain().variants[0][1].fusions]
    text, machine = "\n".join([jit.module_text(kernels), *map(translate, entry._FUNCTIONS)]), arm.machine()
    assembly = machine.emit_assembly(jit.optimized_module(text, machine))
    assert all(each in assembly for each in ("fmla", "run_parts:", "run_kernel:"))
    assert "llvm.x86" not in text and "llvm.aarch64" not in text


def test_any_byte_but_zero_is_true():
    mask = tg.from_numpy(np.array([0, 2, 1, 255], np.uint8).view(bool))  # as Pillow's one-bit images have them
    compiled = tg.compile(lambda mask: (~mask).int(), fullgraph=True)
    assert [compiled(mask).tolist() for _ in range(5)] == [[1, 0, 0, 0]] * 5
