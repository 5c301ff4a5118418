"""What release c07ae4e pickled or saved opens, gives the same outputs, and trains on as it did there."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from saved_objects import ramp, use

import tinygrad_np as tg

ARCHIVE = zipfile.ZipFile(io.BytesIO((Path(__file__).parents[1] / "fixtures/objects.zip").read_bytes()))
RESULTS = json.loads(ARCHIVE.read("results.json"))
OPEN = {"pickle": pickle.loads, "pt": lambda content: tg.load(io.BytesIO(content), weights_only=False)}


def assert_same(found, recorded):
    if isinstance(found, tg.Tensor):
        np.testing.assert_allclose(found.tolist(), recorded, rtol=1e-4, atol=1e-5)
    elif isinstance(found, list):
        for pair in zip(found, recorded, strict=True):
            assert_same(*pair)
    else:
        assert found == recorded


@pytest.mark.filterwarnings("ignore::tinygrad_np.compiler.CompileWarning")
@pytest.mark.parametrize("format", OPEN)
@pytest.mark.parametrize("name", RESULTS)
def test_opens_and_goes_on(name, format):
    assert_same(use(name, OPEN[format](ARCHIVE.read(f"{name}.{format}"))), RESULTS[name])


def test_a_saved_handle_still_removes_its_hook():
    layer, _ = pickle.loads(ARCHIVE.read("use_module/hooked.pickle"))
    layer.handle.remove()
    layer(x := ramp(4).requires_grad_()).sum().backward()
    assert tg.allclose(x.grad, 3 * layer.weight.sum(0))
