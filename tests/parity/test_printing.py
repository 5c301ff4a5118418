import numpy as np
import pytest
import torch

import tinygrad_np as tg


@pytest.fixture(autouse=True)
def default_options():
    yield
    for lib in (tg, torch):
        lib.set_printoptions(profile="default")
        lib.set_default_dtype(lib.float32)


def random_array(rng):
    shape = rng.choice([0, 1, 2, 3, 6, 7, 19], rng.integers(4), p=[0.04] + [0.16] * 6)
    values = np.array(rng.normal(size=shape) * 10.0 ** rng.choice([-6, -3, 0, 0, 1, 3, 8, 30]))
    if rng.random() < 0.3:
        values = np.array(values.round())
    for special in (0.0, -0.0, np.nan, np.inf, -np.inf):
        values[rng.random(shape) < rng.choice([0, 0.2, 1], p=[0.8, 0.18, 0.02])] = special
    with np.errstate(all="ignore"):
        return values.astype(rng.choice(["f4", "f4", "f4", "f8", "f2", "i8", "i4", "i1", "u1", "?"]))


@pytest.mark.parametrize("seed", range(4))
def test_random_tensors_under_random_options(seed):
    rng = np.random.default_rng(seed)
    choices = {
        "precision": [0, 2, 10], "threshold": [0, 5, 100], "edgeitems": [0, 1, 4], "linewidth": [5, 40, 200],
        "profile": ["short", "full"], "sci_mode": [True, False],
    }  # fmt: skip
    for _ in range(300):
        array, history, default = random_array(rng), rng.integers(3), rng.choice(["float32", "float64"])
        options = {name: rng.choice(values).item() for name, values in choices.items() if rng.random() < 0.2}
        texts = []
        for lib in (tg, torch):
            lib.set_printoptions(**{"profile": "default", **options})
            lib.set_default_dtype(getattr(lib, default))
            t = lib.tensor(array, requires_grad=bool(history and array.dtype.kind == "f"))
            texts.append(repr(t * t if history == 2 and t.requires_grad else t))
        assert texts[0] == texts[1], options


def test_subclass_and_parameter():
    def texts(lib):
        custom = type("Custom", (lib.Tensor,), {})
        return repr(custom([[1.0], [2.5]])), repr(lib.nn.Parameter(lib.ones(2, 2)))

    assert texts(tg) == texts(torch)
