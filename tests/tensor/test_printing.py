import pytest

import tinygrad_np as tg


@pytest.mark.parametrize(
    ("t", "text"),
    [
        (tg.tensor(2.0), "tensor(2.)"),
        (tg.tensor([1.5, -10.0, tg.nan]), "tensor([  1.5000, -10.0000,      nan])"),
        (tg.tensor([1e-5, 1.0]), "tensor([1.0000e-05, 1.0000e+00])"),
        (tg.tensor([[True], [False]]), "tensor([[ True],\n        [False]])"),
        (tg.arange(2000), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
        (tg.zeros(0, 3, dtype=tg.int64), "tensor([], size=(0, 3), dtype=torch.int64)"),
        (tg.ones(1, dtype=tg.float64, requires_grad=True), "tensor([1.], dtype=torch.float64, requires_grad=True)"),
        (tg.ones(1, requires_grad=True) * 2, "tensor([2.], grad_fn=<MulBackward0>)"),
    ],
)
def test_repr(t, text):
    assert repr(t) == str(t) == text


def test_a_huge_tensor_is_read_only_at_its_edges():
    assert repr(tg.ones(1).expand(10**6, 10**6)).count("1.") == 36


def test_options():
    try:
        tg.set_printoptions(profile="short", threshold=4)
        assert repr(tg.arange(5) / 4) == "tensor([0.00, 0.25,  ..., 0.75, 1.00])"
    finally:
        tg.set_printoptions(profile="default")
    with pytest.raises(ValueError, match="profile"):
        tg.set_printoptions(profile="long")
