import numpy as np
import pytest
import torch

import tinygrad_np as tg

SIZES = [0, 1, 3, 15, 16, 17, 32, 1001]
FLOATS = ["float16", "float32", "float64"]
UNIFORM = {
    "rand": lambda lib, n, dtype: lib.rand(n, dtype=dtype),
    "rand_like": lambda lib, n, dtype: lib.rand_like(lib.zeros(n, 2, dtype=dtype)),
    "rand_like transposed": lambda lib, n, dtype: lib.rand_like(lib.zeros(n, 2, dtype=dtype).T),
    "uniform_": lambda lib, n, dtype: lib.zeros(n, dtype=dtype).uniform_(-0.3, 1.7),
    "uniform_ transposed": lambda lib, n, dtype: lib.zeros(n, 3, dtype=dtype).T.uniform_(),
    "uniform_ strided": lambda lib, n, dtype: lib.zeros(n, 4, dtype=dtype)[:, ::2].uniform_(),
}
NORMAL = {
    "randn": lambda lib, n, dtype: lib.randn(n, dtype=dtype),
    "randn_like transposed": lambda lib, n, dtype: lib.randn_like(lib.zeros(n, 2, dtype=dtype).T),
    "randn_like strided": lambda lib, n, dtype: lib.randn_like(lib.zeros(n, 4, dtype=dtype)[:, ::2]),
    "randn_like expanded": lambda lib, n, dtype: lib.randn_like(lib.zeros(3, dtype=dtype).expand(n, 3)),
    "randn_like permuted": lambda lib, n, dtype: lib.randn_like(lib.zeros(n, 2, 3, dtype=dtype).permute(1, 2, 0)),
    "normal": lambda lib, n, dtype: lib.normal(1.0, 0.5, (n,), dtype=dtype),
    "normal mean": lambda lib, n, dtype: lib.normal(lib.ones(n, dtype=dtype), 0.5),
    "normal std": lambda lib, n, dtype: lib.normal(1.0, lib.ones(n, dtype=dtype) / 2),
    "normal both": lambda lib, n, dtype: lib.normal(lib.ones(n, 1, dtype=dtype), lib.ones(2, dtype=dtype)),
    "normal_": lambda lib, n, dtype: lib.zeros(n, dtype=dtype).normal_(1, 0.5),
    "normal_ transposed": lambda lib, n, dtype: lib.zeros(n, 3, dtype=dtype).T.normal_(),
}


def compare(sample, seed=5, tolerance=0):
    """Two draws in a row give the same values, and leave the stream at the same place."""
    results = []
    for lib in (tg, torch):
        lib.manual_seed(seed)
        results.append([each.numpy() for each in (sample(lib), sample(lib), lib.rand(2))])
    for ours, theirs in zip(*results):
        if tolerance:
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", [*UNIFORM, *NORMAL])
def test_real_values(name, dtype):
    # Normal values go through log, sin and cos, whose last bits differ between libraries.
    tolerance = 4 * np.finfo(dtype).eps if name in NORMAL else 0
    for n in SIZES:
        compare(lambda lib, n=n: (UNIFORM | NORMAL)[name](lib, n, getattr(lib, dtype)), tolerance=tolerance)


def test_half_precision_never_rounds_up_to_the_bound():
    compare(lambda lib: lib.rand(50000, dtype=lib.float16))
    assert tg.rand(50000, dtype=tg.float16).max() < 1


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, high, "int64") for high in (1, 10, 2**28 - 1, 2**28, 2**32 - 1, 2**32, 2**40 + 1, 2**63 - 1)]
    + [(-5, 5, "int8"), (0, 256, "uint8"), (0, 2, "bool"), (-(2**31), 2**31, "int32"), (3, 99, "float32")]
    + [(0, 2**40, "float64"), (-(2**63), 2**63 - 1, "int64"), (-(2**62), 2**62 + 9, "int64")],
)
def test_randint(low, high, dtype):
    compare(lambda lib: lib.randint(low, high, (5, 9), dtype=getattr(lib, dtype)))


@pytest.mark.parametrize("dtype", ["int64", "int32", "float32"])
@pytest.mark.parametrize("n", [0, 1, 2, 10, 40000])
def test_randperm(n, dtype):
    compare(lambda lib: lib.randperm(n, dtype=getattr(lib, dtype)))


@pytest.mark.parametrize("seed", [0, -1, 2**32 + 7, 2**64 - 1])
def test_seeds(seed):
    compare(lambda lib: lib.rand(4), seed)
    assert tg.initial_seed() == torch.initial_seed()


def test_own_generators():
    compare(lambda lib: lib.rand(4, generator=lib.Generator()))
    compare(lambda lib: lib.randperm(9, generator=lib.Generator().manual_seed(3)))


def test_state_round_trip_keeps_the_spare_normal():
    def sample(lib):
        lib.randn(1)
        state = lib.get_rng_state()
        first = lib.randn(4)
        lib.set_rng_state(state)
        return lib.cat([first, lib.randn(4)])

    compare(sample, tolerance=1e-6)
