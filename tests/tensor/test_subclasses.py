import pytest

import tinygrad_np as tg
from tinygrad_np import nn


def test_a_tensor_subclass_may_not_overwrite_what_a_tensor_holds():
    with pytest.raises(NotImplementedError, match="_version_counter"):

        class Counting(nn.Parameter):
            def __init__(self, data):
                self._version_counter = 0


def test_ways_to_make_an_instance_of_a_tensor_subclass():
    class Own(tg.Tensor):
        _number = None

    x = tg.ones(1, requires_grad=True)
    made = [Own(x), x.as_subclass(Own), tg.Tensor._make_subclass(Own, x), Own([1.0])]
    assert [(type(each), float(each), each.requires_grad) for each in made] == [(Own, 1, n < 2) for n in range(4)]
