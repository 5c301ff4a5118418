"""What `grad_fn` checks. tests/parity compares its values and hooks with PyTorch's."""

import pytest

import tinygrad_np as tg


def test_saved_values_are_checked():
    x = tg.ones(2, requires_grad=True)
    out = x.exp()
    out.sum().backward()
    with pytest.raises(RuntimeError, match="freed"):
        out.grad_fn._saved_result  # noqa: B018
    node = (out := x.exp()).grad_fn
    out.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        node._saved_result  # noqa: B018
    assert not hasattr(node, "_saved_self")


@pytest.mark.parametrize("result", [tg.ones(2), (), (tg.ones(3),), (tg.ones(2).double(),), (1,)])
def test_a_hook_must_return_fitting_gradients(result):
    out = tg.ones(2, requires_grad=True).exp()
    out.grad_fn.register_hook(lambda *_: result)
    with pytest.raises((RuntimeError, TypeError), match="hook|gradient"):
        out.sum().backward()


def test_calling_accumulate_grad():
    x = tg.ones(2, requires_grad=True)
    leaf, grad = x.exp().grad_fn.next_functions[0][0], tg.ones(2)
    leaf(grad), leaf(grad)
    assert (x.grad.tolist(), grad.tolist()) == ([2, 2], [1, 1])
