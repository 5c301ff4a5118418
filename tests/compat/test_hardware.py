import pytest
from processes import python

import tinygrad_np as tg


def test_set_num_threads_limits_blas(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    code = """
import numpy as np, threadpoolctl, tinygrad_np as tg
for count in 1, np.int64(3):
    tg.set_num_threads(count)
    pools = {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}
    print(*pools | {tg.get_num_threads()})"""
    assert python(code, tmp_path).split() == ["1", "3"]


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", None])
def test_a_bad_number_of_threads_changes_nothing(count):
    before = tg.get_num_threads()
    with pytest.raises(RuntimeError, match="positive integer"):
        tg.set_num_threads(count)
    assert tg.get_num_threads() == before


@pytest.mark.parametrize("name", ["cuda", "cuda:1", "meta", "mps"])
def test_any_device_can_be_named_and_saved_but_not_used(name, tmp_path):
    place = tg.device(name)
    tg.save(place, tmp_path / "device.pt")
    assert str(place) == name and tg.load(tmp_path / "device.pt") == place != tg.get_default_device()
    for use in (
        tg.ones(1).to,
        tg.nn.Linear(1, 1).to,
        tg.Generator,
        tg.device.__enter__,
        lambda at: tg.ones(1, device=at),
    ):
        with pytest.raises(NotImplementedError, match=name):
            use(place)


@pytest.mark.parametrize("args", [("gpu",), ("cuda:-1",), ("cuda:0", 1), ("",)])
def test_a_misspelt_device(args):
    with pytest.raises(RuntimeError, match="Invalid device string"):
        tg.device(*args)


def test_jit_marks_code_and_refuses_the_rest():
    for mark in tg.jit.script, tg.jit.unused, tg.jit.ignore, tg.jit.ignore(drop=True):
        assert mark(len) is len
    with pytest.raises(NotImplementedError, match="torch.jit.trace"):
        tg.jit.trace(len, ())
