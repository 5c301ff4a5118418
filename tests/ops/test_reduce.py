import pickle

import pytest

import tinygrad_np as tg


def test_norm_and_std_have_zero_gradient_where_they_are_zero():
    x = tg.tensor([[0.0, 0.0], [3.0, 4.0]], requires_grad=True)
    x.norm(dim=1).sum().backward()
    assert x.grad.flatten().tolist() == pytest.approx([0.0, 0.0, 0.6, 0.8])
    flat = tg.tensor([5.0, 5.0, 5.0], requires_grad=True)
    flat.std().backward()
    assert flat.grad.tolist() == [0.0, 0.0, 0.0]


def test_products_containing_zeros_have_exact_gradients():
    x = tg.tensor([[4.0, 0.0, 5.0], [0.0, 0.0, 5.0]], requires_grad=True)
    x.prod(dim=1).sum().backward()
    assert x.grad.tolist() == [[0.0, 20.0, 0.0], [0.0, 0.0, 0.0]]
    y = tg.tensor([4.0, 0.0, 5.0], requires_grad=True)
    y.cumprod(dim=0).sum().backward()
    assert y.grad.tolist() == [1.0, 24.0, 0.0]


def test_named_results_print_unpack_and_pickle():
    result = tg.tensor([2, 1]).sort()
    assert repr(result) == "torch.return_types.sort(\nvalues=tensor([1, 2]),\nindices=tensor([1, 0]))"
    assert pickle.loads(pickle.dumps(result)).indices.tolist() == [1, 0]
