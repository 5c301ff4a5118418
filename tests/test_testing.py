import math

import pytest

import tinygrad_np as tg


def test_assert_close():
    close, one = tg.testing.assert_close, tg.ones(2)
    close({"a": [one, 1.0]}, {"a": (one + 1e-6, 1)})
    close(one * math.nan, one.double() * math.nan, equal_nan=True, check_dtype=False)
    pairs = [(one, one + 1e-4), (one, one.double()), (one, one[:1]), ([one], []), (one * math.nan,) * 2]
    for pair in [*pairs, (tg.tensor(2**60), tg.tensor(2**60 + 1))]:
        with pytest.raises(AssertionError):
            close(*pair)
    with pytest.raises(AssertionError, match=r"1 / 2\n.* 0.5 at index \(1,\)"):
        close(one, tg.tensor([1, 1.5]), rtol=0, atol=0.1)
