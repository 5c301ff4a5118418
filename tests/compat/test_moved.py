"""The names that release c07ae4e wrote into pickles lead to the same things today."""

import json
import pickle
from pathlib import Path

import pytest
from pickled_names import find

import tinygrad_np as tg

RELEASE = json.loads((Path(__file__).parents[1] / "fixtures/pickled_names.json").read_text())


def saved(name):
    return pickle.loads(bytes.fromhex(RELEASE["values"][name]))


@pytest.mark.parametrize(("name", "path"), RELEASE["names"].items(), ids=RELEASE["names"].values())
def test_a_class_or_function_unpickles_as_itself(name, path):
    module, attribute = name.encode().split()
    found = pickle.loads(pickle.PROTO + b"\x04" + pickle.GLOBAL + b"%b\n%b\n." % (module, attribute))
    if "." in path.partition(":")[2]:  # a method, which a subclass may have overridden since
        owner, _, method = path.rpartition(".")
        assert found in [getattr(base, method, None) for base in find(owner).__mro__]
    else:
        assert found is find(path)


def test_dtypes_a_device_and_a_size():
    assert saved("dtypes") == [tg.float16, tg.float32, tg.int64, tg.bool]
    assert saved("device") == tg.device("cpu") and saved("size").numel() == 4


def test_named_results():
    x = tg.tensor([[2.0, 1.0], [1.0, 3.0]])
    today = [x.max(0), x.sort(), x.topk(1), x.median(0), x.slogdet(), tg.linalg.svd(x)]
    for old, new in zip(saved("named results"), today, strict=True):
        assert all(tg.allclose(getattr(old, name).abs(), getattr(new, name).abs()) for name in old._fields)


@pytest.mark.filterwarnings("ignore::tinygrad_np.compiler.CompileWarning")
def test_a_compiled_function_and_its_report():
    assert saved("compiled function")(tg.zeros(1)).item() == 0
    (obstacle,) = saved("compile report").fallbacks
    assert obstacle.place.file == "<stdin>" and isinstance(obstacle.remedy, str)


def test_reports_and_a_distribution():
    assert saved("gradcheck report") and "All 3 gradients agree" in repr(saved("gradcheck report"))
    assert "Total params: 3" in str(saved("summary"))
    assert saved("distribution").mean.tolist() == [[2, 1], [1, 3]]
