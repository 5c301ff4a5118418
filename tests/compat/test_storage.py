import pytest

import tinygrad_np as tg


def test_views_share_their_bases_storage():
    base = tg.arange(6).view(2, 3)
    column = base.T[1]
    assert column.untyped_storage().data_ptr() == base.data_ptr() != base.clone().untyped_storage().data_ptr()
    assert (column.storage().tolist(), column.storage_offset()) == ([0, 1, 2, 3, 4, 5], 1)
    column.storage()[4] = 9
    assert column.tolist() == [1, 9]


def test_sizes_of_storages():
    tensors = tg.tensor(1.0), tg.zeros(0, 3), tg.ones(2).expand(5, 2), tg.ones(3, requires_grad=True)
    assert [each.untyped_storage().nbytes() for each in tensors] == [4, 0, 8, 12]


def test_asarray_and_a_view_as_a_dtype_share_memory():
    one = tg.ones(1)
    bits = tg.asarray(one.untyped_storage(), dtype=tg.uint8).view(tg.int32)
    assert bits.tolist() == [0x3F800000]
    tg.asarray(one, copy=True).zero_()
    bits += 1 << 23
    assert one.item() == 2
    with pytest.raises(ValueError, match="can't alias"):
        tg.asarray([1.0], copy=False)
