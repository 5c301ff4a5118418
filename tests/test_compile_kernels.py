"""Generated code against eager mode: every op sample, random programs, and each target."""

import math
import platform
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import SAMPLES, tensors_in
from samples.not_native import EAGER, NUMPY_CALLS
from scipy import special

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.compiler.ir import Buffer, View
from tinygrad_np.compiler.passes import split
from tinygrad_np.compiler.runtime import program, threads
from tinygrad_np.compiler.trace import stand_ins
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
def test_sample_gives_the_eager_result_from_native_code(sample):
    dtype = "float32" if sum(sample.id.encode()) % 3 else "float64"
    got, compiled = outcomes(sample, dtype, tg.compile)
    assert_close(got, outcomes(sample, dtype, lambda step: step)[0], 1e-4 if dtype == "float32" else 1e-10)
    report = compiled.explain()
    if sample.id in EAGER:
        assert [each.reason for each in report.fallbacks] == ["it reads a tensor's value in Python"]
        return
    steps = [kernel.instructions[0] for _, each in report.variants for kernel in each.fusions]
    allowed = {call for call, ops in NUMPY_CALLS.items() if sample.name.removeprefix("Tensor.") in ops.split()}
    assert report.replays and {step.detail.name for step in steps if step.op == "numpy"} <= allowed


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


def assert_replays_eagerly(function, *inputs, tolerance=1e-5):
    """Checks a replay on values that were never recorded, and returns the names of the kernels."""
    compiled = tg.compile(function, fullgraph=True)
    for _ in range(3):
        compiled(*(x.flip(0) for x in inputs))
    got, report = compiled(*inputs), compiled.explain()
    assert report.replays == 1
    assert_close([each.numpy() for each in got], [each.numpy() for each in function(*inputs)], tolerance)
    return [str(kernel) for kernel in report.variants[0][1].fusions]


@pytest.mark.parametrize(
    ("count", "height", "width", "columns"), [(3, 5, 7, 19), (9, 1, 33, 70), (5, 3, 2051, 5), (7, 170, 20, 130)]
)
def test_products_read_concatenated_operands_in_place(count, height, width, columns, target):
    def kernel(left, right, *parts):
        tall, wide = np.concatenate(parts), np.concatenate([part.T for part in parts], 1)
        return np.concatenate([(a @ b).ravel() for a, b in ((tall, right), (left, tall), (wide, left.T), (wide, tall))])

    tg.manual_seed(0)
    shapes = (columns, count * height), (width, columns), (count * (height + 1), width)
    names = assert_replays_eagerly(
        lambda left, right, x: [Op("products", kernel)(left, right, *x.view(count, -1, width)[:, 1:])],
        *map(tg.randn, shapes),
    )
    assert f"native {[height, width]}: copy" not in "".join(names)


def test_a_product_reads_what_was_concatenated_and_not_what_came_later():
    def function(x, w):
        parts = [x * 2, x * 3]
        first, second = tg.cat(parts), tg.cat(parts)
        second[0] = 1
        changed = second @ w
        parts[0].add_(1)
        return changed, first @ w, parts[0]

    assert_replays_eagerly(function, tg.randn(6, 9), tg.randn(9, 5))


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


LAYERS = {
    "3x3": (lambda nn: nn.Conv2d(5, 19, 3), (5, 5, 9, 11)),
    "5x5 padded": (lambda nn: nn.Conv2d(1, 3, 5, padding=2), (3, 1, 13, 7)),
    "strided": (lambda nn: nn.Conv2d(6, 10, 3, 2, 1, groups=2), (7, 6, 12, 13)),
    "dilated and deep": (lambda nn: nn.Conv2d(130, 150, 3, padding="same", dilation=2), (3, 130, 5, 6)),
    "many images": (lambda nn: nn.Conv1d(24, 40, 4, padding=3), (11, 24, 2100)),
    "transposed": (lambda nn: nn.ConvTranspose2d(4, 6, 3, padding=1), (5, 4, 6, 7)),
    "max pool": (lambda nn: nn.MaxPool2d(2), (3, 5, 9, 38)),
    "overlapping max pool": (lambda nn: nn.MaxPool2d(3, 2, 1, ceil_mode=True), (3, 5, 10, 21)),
    "LSTM": (lambda nn: nn.LSTM(7, 48, 2), (9, 70, 7)),
    "GRU": (lambda nn: nn.GRU(7, 21, batch_first=True), (5, 6, 7)),
}


def layer_step(name):
    build, shape = LAYERS[name]
    tg.manual_seed(0)
    layer = build(tg.nn)

    def step(x):
        x = x.detach().requires_grad_()
        out = tensors_in(layer(x))[0]
        return out.detach(), *tg.autograd.grad((out * out).sum(), [x, *layer.parameters()])

    return step, tg.randn(shape)


@pytest.mark.parametrize("name", LAYERS)
def test_large_layers_compile_to_native_code_alone(name, target):
    assert not [each for each in assert_replays_eagerly(*layer_step(name), tolerance=1e-4) if "NumPy" in each]


@pytest.mark.parametrize("name", LAYERS)
def test_large_layers_give_the_same_bits_on_any_number_of_threads(name, tiny_parts, monkeypatch):
    results = []
    for count in 1, 2, 3:
        monkeypatch.setattr(program, "get_num_threads", lambda count=count: count)
        results.append(replayed(*layer_step(name)))
    assert all(map(tg.equal, results[0] * 2, results[1] + results[2]))


def test_the_calling_thread_does_all_parts_if_no_helper_can_start(tiny_parts, monkeypatch):
    closed = ThreadPoolExecutor(1)
    closed.shutdown()
    monkeypatch.setattr(threads, "_helpers", lambda process: closed)
    assert_replays_eagerly(*layer_step("3x3"), tolerance=1e-4)


def test_compiled_max_pooling_finds_the_first_of_ties_and_any_nan(target):
    x = tg.randint(3, (4, 9, 20)).float().log()
    x[1, 3, 4] = x[2, 0, 0] = math.nan
    x[3] = -math.inf
    assert_replays_eagerly(lambda x: nn.functional.max_pool2d(x, 3, 2, 1, return_indices=True), x, tolerance=0)


def test_a_long_kernel_is_replayed_whole_to_leave_room_for_the_rest(monkeypatch):
    monkeypatch.setattr(stand_ins, "MAX_INSTRUCTIONS", 100)
    names = assert_replays_eagerly(*layer_step("LSTM"), tolerance=1e-4)
    assert any("_scan" in each for each in names)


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
        return nn.functional.layer_norm(x, (130,)).sum((0, 1)), x.where(x > 0, x.cumsum(0))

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
    from tinygrad_np.compiler.llvm.lower import lower
    from tinygrad_np.compiler.runtime.threads import RUNTIME

    model = nn.Sequential(nn.Linear(9, 21), nn.BatchNorm1d(21), nn.ELU(), nn.Dropout(), nn.Linear(21, 5))
    optimizer = tg.optim.Adam(model.parameters())

    @tg.compile(fullgraph=True)
    def step(x, y):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    for _ in range(3):
        step(tg.randn(10, 9), tg.randint(5, (10,)))
    native.llvm.initialize_all_targets()
    native.llvm.initialize_all_asmprinters()
    arm = native.Target("aarch64-unknown-linux-gnu", "generic", "+neon")
    texts = [
        *RUNTIME,
        *(lower(each, arm.vector_bytes, arm.registers).text for each in step.explain().variants[0][1].fusions),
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


def test_any_byte_but_zero_is_true():
    mask = tg.from_numpy(np.array([0, 2, 1, 255], np.uint8).view(bool))  # as Pillow's one-bit images have them
    compiled = tg.compile(lambda mask: (~mask).int(), fullgraph=True)
    assert [compiled(mask).tolist() for _ in range(5)] == [[1, 0, 0, 0]] * 5


LARGE_ROUTES = {
    # The gradient of this bias cancels to rounding noise.
    "batch norm": ([nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten()], (16, 3, 20, 20)),
    "small images": ([nn.Conv2d(8, 16, 3, padding=1), nn.Conv2d(16, 8, 3), nn.Flatten()], (8, 8, 4, 4)),
    "many classes": ([nn.Linear(8, 600), nn.GELU(), nn.LayerNorm(600)], (512, 8)),
    "attention": ([nn.TransformerEncoderLayer(32, 4, 32, 0.0, batch_first=True), nn.Flatten()], (4, 64, 32)),
}


@pytest.mark.parametrize("name", LARGE_ROUTES)
def test_the_routes_that_large_arrays_take_stay_native(name):
    model, shape = nn.Sequential(*LARGE_ROUTES[name][0]), LARGE_ROUTES[name][1]

    @tg.compile(fullgraph=True)
    def step(x, labels):
        model.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()

    for _ in range(4):
        step(tg.randn(shape), tg.randint(10, shape[:1]))
    assert "native" in str(step.explain()) and "NumPy" not in str(step.explain())


@pytest.mark.parametrize("rebind", [lambda grad: grad * 0.5, lambda grad: grad.detach(), lambda grad: grad.flip(0)])
def test_a_step_that_adds_to_a_gradient_and_then_rebinds_it(rebind):
    def final_gradient(wrap):
        param = tg.ones(2, requires_grad=True)

        @wrap
        def step(x):
            (param * x).sum().backward()
            param.grad = rebind(param.grad)

        for _ in range(9):
            step(tg.tensor([1.0, 2.0]))
        return param.grad.tolist()

    assert final_gradient(tg.compile(fullgraph=True)) == final_gradient(lambda step: step)


def test_a_users_kernel_that_traces_differently_is_replayed_whole():
    op = Op("odd", lambda x: 1 / x if type(x) is np.ndarray else 2 / x)
    compiled = tg.compile(lambda x: op(x), fullgraph=True)
    assert [compiled(tg.tensor([128.0, 256.0])).tolist() for _ in range(5)] == [[2**-7, 2**-8]] * 5


def test_a_branch_on_equal_becomes_a_check():
    compiled, x = tg.compile(lambda x, y: x * 2 if tg.equal(x, y) else x + 0, fullgraph=True), tg.ones(2)
    assert [compiled(x, y).tolist() for y in [x + 0] * 5 + [x + 1]] == [[2, 2]] * 5 + [[1, 1]]
