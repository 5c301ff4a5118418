"""A lazy layer before its first call."""

import io

import pytest

import tinygrad_np as tg
from tinygrad_np import nn


def saved_and_loaded(thing):
    tg.save(thing, file := io.BytesIO())
    file.seek(0)
    return tg.load(file, weights_only=False)


def test_it_can_be_saved():
    layer = saved_and_loaded(nn.LazyLinear(3))
    layer.load_state_dict(saved_and_loaded(layer.state_dict()))
    assert layer.has_uninitialized_params()
    assert layer(tg.ones(2, 4)).shape == (2, 3) and type(layer) is nn.Linear


@pytest.mark.parametrize("assign", [False, True])
def test_a_failed_load_leaves_it_uninitialized(assign):
    layer = nn.LazyLinear(3)
    with pytest.raises(RuntimeError, match="Missing"):
        layer.load_state_dict({"weight": tg.ones(3, 4)}, assign=assign)
    assert layer(tg.ones(5)).shape == (3,)


def test_a_loaded_weight_is_kept():
    layer = nn.LazyLinear(3)
    layer.load_state_dict({"weight": tg.ones(3, 4)}, strict=False)
    tg.testing.assert_close(layer(tg.ones(4)), 4 + layer.bias)


def test_initializing_it_too_early_is_refused():
    with pytest.raises((ValueError, RuntimeError), match="uninitialized"):
        nn.init.normal_(nn.LazyLinear(3).weight)
