"""Generated code against eager mode: every op sample, random programs, and each target."""

import math
import platform
import random

import numpy as np
import pytest
from samples import SAMPLES, tensors_in
from scipy import special

import tinygrad_np as tg
from tinygrad_np.compiler import program, split
from tinygrad_np.compiler.ir import Buffer, View
from tinygrad_np.core import Op

native = pytest.importorskip("tinygrad_np.compiler.native")
pytestmark = pytest.mark.extras

AVX2, SSE2 = ("haswell", "+avx,+avx2,+fma"), ("x86-64", "+sse2")


@pytest.fixture(params=[None, AVX2, SSE2], ids=["host", "avx2", "sse2"])
def target(request, monkeypatch):
    if request.param:
        if platform.machine() != "x86_64" or not set(request.param[1].split(",")) <= set(
            native.target.features.split(",")
        ):
            pytest.skip("this processor lacks those features")
        monkeypatch.setattr(native, "target", native.Target(native.target.triple, *request.param))


def replayed(function, *inputs):
    """The result of the first call that is a replay."""
    compiled = tg.compile(function, fullgraph=True)
    results = [compiled(*inputs) for _ in range(4)]
    assert compiled.explain().replays == 1
    return results[-1]


def assert_close(got, expected, tolerance):
    for ours, theirs in zip(got, expected, strict=True):
        scale = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * scale, strict=True)


def outcomes(sample, dtype, wrap):
    """Results, gradients and buffers at the last of several calls, the last on inputs that were never recorded."""
    case = sample.build(tg, dtype)
    tg.manual_seed(0)

    def step():
        inputs = [x.clone() if at in sample.writes else x for at, x in enumerate(case.inputs)]
        outputs = [each for each in tensors_in(case.function(*inputs)) if tg.is_tensor(each)]
        tracked = [out for out in outputs if out.requires_grad]
        seeds = [tg.linspace(1, 2, out.numel(), dtype=out.dtype).reshape(out.shape) for out in tracked]
        grads = tg.autograd.grad(tracked, case.tracked, seeds, materialize_grads=True) if tracked else ()
        return [each.detach() for each in (*outputs, *grads)]

    function = wrap(step)
    for _ in range(3):
        function()
    for x in case.inputs + case.parameters:
        if x.is_floating_point():
            x.detach().mul_(0.97)
    return [each.numpy() for each in (*function(), *case.buffers)], function


@pytest.mark.filterwarnings("ignore::tinygrad_np.compiler.CompileWarning")
@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_sample_gives_the_eager_result(sample):
    dtype = "float32" if sum(sample.id.encode()) % 3 else "float64"
    got, compiled = outcomes(sample, dtype, tg.compile)
    assert_close(got, outcomes(sample, dtype, lambda step: step)[0], 1e-4 if dtype == "float32" else 1e-10)
    report = compiled.explain()
    assert report.variants or [each.reason for each in report.fallbacks] == ["it reads a tensor's value in Python"]


def random_step(kind, x, y, cut):
    """Writes to a part of x, or makes a new matrix. Returns the new ones."""
    rows, columns = min(len(x), len(y)), min(x.shape[1], y.shape[1])
    x_part, y_part = x[:rows, :columns], y[-rows:, -columns:]
    result = [
        lambda: x_part.add_(y_part.tanh()),
        lambda: x_part.copy_(y_part),
        lambda: x_part.sub_(y_part[:1].clone()),
        lambda: x_part[::2].copy_(y_part[::2]),
        lambda: x_part * y_part,
        lambda: x_part.where(x_part > y_part + 0.01, y_part[:1]),
        lambda: x[:, :columns] @ y[:, :columns].T / columns,
        lambda: x[:rows].T @ y[:rows] / rows,
        lambda: x - x.mean(cut % 2, keepdim=True),
        lambda: x.amax(cut % 2, keepdim=True),
        lambda: x.softmax(cut % 2),
        lambda: x.T,
        lambda: x[cut % len(x) :, :: 1 + cut % 3],
        lambda: x.reshape(-1, len(x)),
        lambda: tg.cat([x_part, y_part], cut % 2).flip(0),
        lambda: x[tg.arange(cut % 5 + 1) % len(x) - 1].sigmoid(),
        lambda: (x.double() * 3).to(x.dtype).clamp(-1, 1) + (x > 0.013).sum(),
    ][kind]()
    return [] if kind < 4 else [result]


def random_program(seed):
    """A function of two matrices that mixes arithmetic, products, reductions, views and writes through them."""

    def function(a, b):
        pool = [a.clone(), b.clone()]
        for kind, first, second, cut in choices:
            pool += random_step(kind, pool[first % len(pool)], pool[second % len(pool)], cut)
        return pool

    rng = random.Random(seed)
    choices = [(rng.randrange(17), rng.randrange(99), rng.randrange(99), rng.randrange(99)) for _ in range(14)]
    return function, [(rng.choice([1, 3, 16, 17, 40]), rng.choice([1, 2, 8, 33, 64])) for _ in range(2)]


@pytest.mark.parametrize("seed", range(25))
def test_random_program_gives_the_eager_result(seed, target):
    function, shapes = random_program(seed)
    tg.manual_seed(seed)
    compiled = tg.compile(function, fullgraph=True)
    for _ in range(5):
        inputs = [tg.randn(shape, dtype=tg.float64 if seed % 4 == 0 else tg.float32) for shape in shapes]
        assert_close([each.numpy() for each in compiled(*inputs)], [each.numpy() for each in function(*inputs)], 1e-4)
    assert compiled.explain().replays == 2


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


@pytest.fixture
def tiny_parts(monkeypatch):
    monkeypatch.setattr(split, "WORTH_SPLITTING", 1)
    monkeypatch.setattr(program, "WORTH_THREADS", 1)
    monkeypatch.setattr(program, "get_num_threads", lambda: 3)


@pytest.mark.parametrize("seed", range(25, 45))
def test_random_program_on_several_threads(seed, tiny_parts):
    test_random_program_gives_the_eager_result(seed, None)


def test_the_number_of_threads_changes_no_bit_and_a_failed_check_stops_them_all(monkeypatch):
    def train(threads):
        monkeypatch.setattr(program, "get_num_threads", lambda: threads)
        tg.manual_seed(0)
        nn = tg.nn
        model = nn.Sequential(
            nn.Embedding(50, 250), nn.Linear(250, 333), nn.LayerNorm(333), nn.GELU(), nn.Linear(333, 50)
        )
        optimizer = tg.optim.AdamW(model.parameters())

        @tg.compile(fullgraph=True)
        def step(x, y):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()

        for _ in range(6):
            step(tg.randint(50, (200,)), tg.randint(50, (200,)))
        with pytest.raises(IndexError):
            step(tg.randint(50, (200,)), tg.full((200,), 50))
        compiled = step.explain().variants[0][1]
        assert max(map(len, compiled.source.values())) == threads
        return nn.utils.parameters_to_vector(model.parameters())

    assert tg.equal(train(1), train(2)) and tg.equal(train(1), train(3))


def test_a_recorded_call_is_an_eager_call_to_the_last_bit():
    def function(x):
        return tg.nn.functional.layer_norm(x, (130,)).sum((0, 1)), x.where(x > 0, x.cumsum(0))

    compiled, x = tg.compile(function, fullgraph=True), tg.randn(20, 30, 130)
    for _ in range(5):
        assert all(map(tg.equal, compiled.rehearse(x), function(x)))
    assert [calls for calls, _ in compiled.explain().variants] == [0]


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
        rounded = exact.astype(dtype)
        op = Op(ufunc.__name__, ufunc)
        got = replayed(op, tg.from_numpy(x)).numpy()
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        assert (abs(got - exact) / np.spacing(np.minimum(abs(rounded), info.max / 2)))[finite].max() <= bound


def test_kernels_compile_for_aarch64_and_use_no_intrinsic_of_one_family(monkeypatch):
    from tinygrad_np.compiler.lower.kernels import lower
    from tinygrad_np.compiler.team import RUNTIME

    model = tg.nn.Sequential(
        tg.nn.Linear(9, 21), tg.nn.BatchNorm1d(21), tg.nn.ELU(), tg.nn.Dropout(), tg.nn.Linear(21, 5)
    )
    optimizer = tg.optim.Adam(model.parameters())

    @tg.compile(fullgraph=True)
    def step(x, y):
        optimizer.zero_grad()
        tg.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    for _ in range(3):
        step(tg.randn(10, 9), tg.randint(5, (10,)))
    arm = native.Target("aarch64-unknown-linux-gnu", "generic", "+neon")
    texts = [
        *RUNTIME,
        *(lower(each, arm.vector_bytes, arm.registers).text() for each in step.explain().variants[0][1].kernels),
    ]
    machine = arm.machine()
    assert "fmla" in machine.emit_assembly(native.optimized_module(texts, machine))
    assert not any(family in text for text in texts for family in ("llvm.x86", "llvm.aarch64"))


def test_views_overlap_and_reshape_as_numpy_says():
    rng, base = random.Random(0), np.arange(360.0).reshape(6, 6, 10)
    buffer = Buffer(base.nbytes, memory=base.reshape(-1).view(np.uint8))

    def pick():
        starts = [rng.randrange(size) for size in base.shape]
        array = base[tuple(slice(at, at + rng.randint(1, 9), rng.choice([1, 1, 2])) for at in starts)]
        array = array.transpose(rng.sample(range(3), 3))[:: rng.choice([1, -1])]
        return array, View(buffer, array.ctypes.data - base.ctypes.data, array.shape, array.strides, array.dtype)

    for _ in range(3000):
        (array, view), (other_array, other) = pick(), pick()
        assert view.overlaps(other) or not np.shares_memory(array, other_array)
        shape = (rng.choice([size for size in range(1, 7) if array.size % size == 0]), 1, -1)
        expected = array.reshape(shape)
        reshaped = view.reshaped(expected.shape)
        assert (reshaped is not None) == np.shares_memory(expected, base)
        assert reshaped is None or np.array_equal(reshaped.array(), expected)
