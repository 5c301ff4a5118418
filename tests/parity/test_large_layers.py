"""What the sample table is too small for: random geometries, work split into blocks, hooks, packing and errors."""

import numpy as np
import pytest
import torch
from samples.sequences import flat

import tinygrad_np as tg
from tinygrad_np.nn.functional import attention, convolution_kernels, recurrent


def agree(program, *shapes):
    """Compares the results of program(lib, *inputs), and the gradients for its inputs."""

    def observe(lib):
        rng = np.random.default_rng(0)
        inputs = [lib.tensor(rng.standard_normal(shape), requires_grad=True) for shape in shapes]
        lib.manual_seed(0)
        outputs = flat(program(lib, *inputs))
        loss = sum((out * lib.tensor(rng.standard_normal(out.shape))).sum() for out in outputs if out.requires_grad)
        return [each.numpy(force=True) for each in (*outputs, *lib.autograd.grad(loss, inputs))]

    for got, expected in zip(observe(tg), observe(torch), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-10, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_random_convolutions_in_blocks(seed, monkeypatch):
    monkeypatch.setattr(convolution_kernels, "_COLUMN_ELEMENTS", 1)
    monkeypatch.setattr(convolution_kernels, "_LEAST_COLUMNS", [7, 150, 10**6][seed % 3])
    rng, dims = np.random.default_rng(seed), 1 + seed % 2
    kernel, stride, padding, dilation = (rng.integers(low, 4, dims).tolist() for low in (1, 1, 0, 1))
    groups, inputs, outputs = rng.integers(1, 4, 3).tolist()
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    images = (3, groups * inputs, *rng.integers(7, 11, dims))
    forward, backward = f"conv{dims}d", f"conv_transpose{dims}d"

    def program(lib, x, weight, bias, y):
        extra = [step - 1 for step in stride]
        return (
            getattr(lib.nn.functional, forward)(x, weight, bias, **options),
            getattr(lib.nn.functional, backward)(y, weight, output_padding=extra, **options),
        )

    agree(program, images, (groups * outputs, inputs, *kernel), groups * outputs, (3, groups * outputs, *images[2:]))


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d", "adaptive_max_pool2d", "adaptive_avg_pool2d"])
@pytest.mark.parametrize("shape", [(9, 31, 23, 24), (1, 2, 300, 301)])
def test_pooling_in_blocks(name, shape):
    agree(lambda lib, x: getattr(lib.nn.functional, name)(x, (3, 2)), shape)


def test_max_pooling_of_nan_and_minus_infinity():
    values = [[[-np.inf, -np.inf, 1, np.nan], [-np.inf, -np.inf, 3, 2]]]
    ours, theirs = (lib.nn.MaxPool2d(2, 1, 1, return_indices=True)(lib.tensor(values)) for lib in (tg, torch))
    np.testing.assert_equal([each.tolist() for each in ours], [each.tolist() for each in theirs])


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(7, 7), (8, 5), (5, 8)])
@pytest.mark.parametrize("kept", [1, 10**6])
def test_attention_in_blocks(kept, queries, keys, is_causal, monkeypatch):
    monkeypatch.setattr(attention, "_KEPT_SCORES", kept)
    monkeypatch.setattr(attention, "CACHE_ELEMENTS", 1)
    monkeypatch.setattr(attention, "_LEAST_QUERIES", 3)

    def program(lib, q, k, v, mask):
        attend = lib.nn.functional.scaled_dot_product_attention
        out = attend(q, k, v, is_causal=is_causal) + attend(q, k, v, mask) + attend(q, k, v, mask[:1] > 0)
        return out, *lib.autograd.grad(out.square().sum(), (q, k, v), create_graph=True)

    agree(program, (2, queries, 3), (2, keys, 3), (2, keys, 4), (queries, keys))


@pytest.mark.parametrize("need_weights", [False, True])
def test_multihead_attention_adds_float_masks(need_weights):
    def program(lib, x, padding, mask):
        return lib.nn.MultiheadAttention(4, 2, dtype=lib.float64)(x, x, x, padding, need_weights, mask)

    agree(program, (3, 2, 4), (2, 3), (4, 3, 3))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("name", "options"), [("RNN", {}), ("GRU", {}), ("LSTM", {}), ("LSTM", {"proj_size": 2})])
def test_deep_recurrent_nets_in_blocks(name, options, packed, monkeypatch):
    monkeypatch.setattr(recurrent, "_LEAST_COLUMNS", 1)
    monkeypatch.setattr("tinygrad_np.nn.modules.recurrent._LEAST_WIDTH", 1)

    def program(lib, x):
        module = getattr(lib.nn, name)(3, 4, 2, batch_first=True, bidirectional=True, dtype=lib.float64, **options)
        out, state = module(lib.nn.utils.rnn.pack_padded_sequence(x, [9, 2, 13, 8], True, False) if packed else x)
        return (
            tuple(out) if packed else out,
            state,
            *lib.autograd.grad(out.data.sum() if packed else out.sum(), list(module.parameters()), retain_graph=True),
        )

    agree(program, (4, 13, 3))


@pytest.mark.parametrize(("name", "options"), [("RNN", {"nonlinearity": "relu"}), ("GRU", {}), ("LSTM", {})])
def test_many_packed_sequences_from_a_given_state(name, options):
    lengths = np.random.default_rng(0).integers(1, 12, 37).tolist()

    def program(lib, x, h, c):
        module = getattr(lib.nn, name)(3, 4, 2, bidirectional=True, dtype=lib.float64, **options)
        packed = lib.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        out, state = module(packed, (h, c) if name == "LSTM" else h + c)
        out = lib.nn.utils.rnn.pad_packed_sequence(out)[0]  # PyTorch packs equally long sequences in no set order
        return out, state, *lib.autograd.grad(out.sum(), list(module.parameters()), retain_graph=True)

    agree(program, (11, 37, 3), (4, 37, 4), (4, 37, 4))


@pytest.mark.parametrize("batch_first", [False, True])
def test_padding_and_packing(batch_first):
    def program(lib, *sequences):
        rnn = lib.nn.utils.rnn
        packed = rnn.pack_sequence(sequences, enforce_sorted=False)
        padded = [rnn.pad_sequence(sequences, batch_first, -1, side) for side in ("left", "right")]
        return *padded, tuple(packed), rnn.pad_packed_sequence(rnn.PackedSequence(*packed[:3]), batch_first, 2, 5)

    agree(program, (2, 3), (4, 3), (1, 3), (2, 3))


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("tracked", [False, True])
def test_full_backward_hooks(tracked):
    def observe(lib):
        class Pair(lib.nn.Module):
            def forward(self, x, number, y):
                return x * weight * number + y, y * weight, "text"

        def note(module, *grads):
            seen.append([[g if g is None else g.tolist() for g in each] for each in grads])

        seen, module, weight = [], Pair(), lib.tensor(3.0, requires_grad=True)
        x = lib.tensor([1.0, 2.0], requires_grad=tracked)
        module.register_full_backward_hook(note)
        double = module.register_full_backward_hook(lambda _, g, __: (g[0] * 2, *g[1:]) if tracked else None, True)
        for _ in range(2):
            module(module(x, 2, x)[0] if tracked else x, 5, x)[0].sum().backward()
            double.remove()
        return seen, weight.grad.item(), tracked and x.grad.tolist()

    assert observe(tg) == observe(torch)


MISTAKES = """
nn.Conv2d(2, 3, 3)(ones(1, 1, 5, 5)); nn.Conv2d(1, 1, 3)(ones(5, 5)); nn.Conv2d(1, 1, 3)(ones(1, 2, 2))
nn.Conv2d(1, 1, 1)(ones(1, 2, 2).double()); nn.Conv2d(3, 2, 1, groups=2); nn.Conv2d(1, 1, 3, 2, "same")
nn.Conv1d(1, 1, 1, padding_mode="wrap"); nn.Conv1d(1, 1, 1, 0)(ones(1, 3))
nn.ConvTranspose2d(1, 1, 2, 1, 0, 1)(ones(1, 2, 2)); nn.ConvTranspose2d(1, 1, 2, 2)(ones(1, 2, 2), (9, 9))
nn.MaxPool2d(3)(ones(1, 2, 2)); nn.MaxPool2d(2, 2, 2)(ones(1, 4, 4)); nn.MaxPool2d(2)(ones(4, 4))
nn.BatchNorm2d(2)(ones(2, 2, 2)); nn.GroupNorm(2, 3); nn.GroupNorm(1, 2)(ones(2, 3, 2)); nn.RMSNorm(3)(ones(2))
nn.Unflatten(0, (2, 2))(ones(3)); F.pad(ones(1, 2), (2, 0), "reflect"); F.pad(ones(2), (1,))
F.pad(ones(2), (1, 1), "replicate"); F.interpolate(ones(1, 1, 2)); F.interpolate(ones(1, 1, 2), 3, mode="bilinear")
F.interpolate(ones(1, 1, 2), 3, align_corners=True); nn.LSTM(2, 3)(ones(4, 1, 3)); nn.LSTM(2, 3)(ones(2))
nn.GRU(2, 3)(ones(4, 2, 2), ones(1, 1, 3)); nn.GRU(2, 3)(ones(0, 1, 2)); nn.GRU(2, 3, proj_size=1); nn.RNN(2, 0)
nn.RNN(2, 3, nonlinearity="gelu"); nn.GRUCell(2, 3)(ones(2, 2), ones(1, 3)); nn.LSTMCell(2, 3)(ones(1, 1, 2))
nn.MultiheadAttention(3, 2); nn.MultiheadAttention(2, 1)(*[ones(3, 4)] * 3)
nn.TransformerEncoderLayer(2, 1, activation="elu"); nn.MultiheadAttention(2, 1)(*[ones(3, 2)] * 3, attn_mask=ones(2, 2))
nn.MultiheadAttention(2, 1)(*[ones(3, 2)] * 3, is_causal=True)
F.scaled_dot_product_attention(ones(2, 3), ones(2, 4), ones(2, 4))
nn.utils.rnn.pack_padded_sequence(ones(3, 2), [1, 2]); nn.utils.rnn.pack_padded_sequence(ones(3, 2), [1, 0])
nn.utils.rnn.pad_sequence([]); nn.Linear(1, 1).get_submodule("weight")
"""


@pytest.mark.parametrize("code", MISTAKES.strip().replace("\n", "; ").split("; "))
def test_mistakes_raise_the_same_errors(code):
    def error(lib):
        with pytest.raises((RuntimeError, ValueError, AssertionError, AttributeError)) as caught:
            eval(code, {"nn": lib.nn, "F": lib.nn.functional, "ones": lib.ones})
        return caught.type

    assert error(tg) is error(torch)


def test_cuda_is_refused_and_submodules_are_found():
    model = tg.nn.Sequential(tg.nn.Sequential(tg.nn.ReLU()))
    assert model.get_submodule("0.0") is model[0][0]
    with pytest.raises(NotImplementedError, match="CPU only"):
        model.cuda()


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
@pytest.mark.parametrize("shape", [(1, 1, 3, 4), (1, 2, 4, 3), (1, 2, 4, 130)])
def test_scale_factors_that_round_to_once_or_twice_the_size(shape, mode):
    def results(lib):
        x = lib.linspace(0, 1, np.prod(shape)).reshape(shape)
        return lib.nn.functional.interpolate(x, scale_factor=(2.2, 1.005), mode=mode).numpy()

    np.testing.assert_allclose(results(tg), results(torch), atol=1e-6)


def test_unusual_spellings():
    def program(lib, x):
        F, pool = lib.nn.functional, lib.nn.AvgPool2d(np.int64(2))
        weights = lib.nn.LSTM(2, 3, 2, bidirectional=True, proj_size=1, dtype=lib.float64).all_weights
        attended = F.scaled_dot_product_attention(x, x, x, lib.tensor([True, False, True]))
        return pool(x), F.adaptive_avg_pool2d(x, (0, 2)).detach(), attended, tuple(map(tuple, weights))

    agree(program, (2, 3, 4))


@pytest.mark.parametrize("name", ["LayerNorm", "RMSNorm", "BatchNorm2d", "GroupNorm"])
def test_norms_of_wide_rows(name):
    settings = (2, 4) if name == "GroupNorm" else (4,) if name == "BatchNorm2d" else (40,)
    agree(lambda lib, x: getattr(lib.nn, name)(*settings, dtype=lib.float64)(x), (3, 4, 5, 40))


def test_attention_to_many_keys():
    agree(lambda lib, *qkv: lib.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True), *[(2, 40, 3)] * 3)
