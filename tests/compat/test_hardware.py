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
