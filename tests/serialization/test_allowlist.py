import argparse
import collections
import fractions
import pickle

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import serialization


@pytest.mark.parametrize(
    ("value", "needed"),
    [
        (argparse.Namespace(lr=0.1), [argparse.Namespace]),
        (fractions.Fraction(1, 3), [(fractions.Fraction, "fractions.Fraction")]),
        (collections.defaultdict(list, a=[1]), [collections.defaultdict, list]),
        (np.float64(0.5), [np._core.multiarray.scalar, np.dtype, np.dtypes.Float64DType]),
    ],
)
def test_an_allowed_class_loads_within_the_block_only(tmp_path, value, needed):
    tg.save({"value": value}, tmp_path / "saved.pt")
    with serialization.safe_globals(needed):
        assert tg.load(tmp_path / "saved.pt") == {"value": value}
    with pytest.raises(pickle.UnpicklingError, match="add_safe_globals"):
        tg.load(tmp_path / "saved.pt")


def test_allowing_one_class_allows_no_other(tmp_path, request):
    request.addfinalizer(serialization.clear_safe_globals)
    serialization.add_safe_globals([argparse.Namespace])
    with serialization.safe_globals([argparse.Namespace]):
        pass
    assert serialization.get_safe_globals() == [argparse.Namespace]
    tg.save(argparse.Namespace(share=fractions.Fraction(1, 3)), tmp_path / "saved.pt")
    with pytest.raises(pickle.UnpicklingError, match="Fraction"):
        tg.load(tmp_path / "saved.pt")
