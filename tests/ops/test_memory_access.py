"""Ops that address memory, or share it with other libraries."""

import numpy as np
import pytest

import tinygrad_np as tg


def test_as_strided_counts_from_the_start_of_the_storage():
    x = tg.arange(12.0).view(3, 4)
    assert x[1].as_strided((2,), (4,)).tolist() == [4, 8]
    assert x[1].as_strided((2,), (4,), 1).tolist() == [1, 5]
    assert x.t().as_strided((3,), (1,)).tolist() == x.t().clone().as_strided((3,), (1,)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("args", [((3,), (2,)), ((2,), (1,), 3), ((2,), (-1,), 2), ((1,), (1,), -1), ((2,), (1, 1))])
def test_as_strided_stays_inside_the_memory(args):
    with pytest.raises(RuntimeError, match="as_strided"):
        tg.ones(4).as_strided(*args)


def test_as_strided_refuses_a_storage_that_it_cannot_see():
    with pytest.raises(NotImplementedError, match="detached"):
        tg.ones(4)[1:].detach().as_strided((1,), (1,), 0)
    with pytest.raises(NotImplementedError, match="gaps"):
        tg.from_numpy(np.ones(4)[::2]).as_strided((2,), (1,))


def test_a_write_through_as_strided_reaches_the_base_and_its_gradient():
    x = tg.ones(2, 3, requires_grad=True)
    y = x.t().clone()  # column by column
    y.as_strided((2,), (1,), 1).mul_(5)
    y.sum().backward()
    assert y.t().tolist() == x.grad.tolist() == [[1, 5, 5], [1, 1, 1]]


def test_resize_keeps_the_memory_in_order():
    x = tg.arange(6)
    assert x.resize_(2, 2) is x
    assert x.tolist() == [[0, 1], [2, 3]]
    assert x.resize_(5).tolist() == [0, 1, 2, 3, 4]
    assert x.resize_(2, 4).tolist() == [[0, 1, 2, 3], [4, 5, 0, 0]]
    assert tg.tensor([]).resize_(2).fill_(1).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="require grad"):
        tg.ones(2, requires_grad=True).resize_(1)


def test_buffers_and_dlpack_share_memory():
    data = bytearray([1, 2, 3, 4])
    x = tg.frombuffer(data, dtype=tg.uint8, count=2, offset=1)
    shared = tg.from_dlpack(np.from_dlpack(x))  # which NumPy 2.1 makes read-only
    x.add_(5)
    assert list(data) == [1, 7, 8, 4] and shared.tolist() == [7, 8]
    assert (x.nbytes, x.layout, tg.zeros(1, layout=x.layout).tolist()) == (2, tg.strided, [0])
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(tg.ones(1, requires_grad=True))
