"""The order in which einsum multiplies its operands."""

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np.ops import matmul

CASES = {
    "ij,jk,k->i": [(4, 5), (5, 6), (6,)],
    "ab,cd,bc,de": [(2, 7), (3, 6), (7, 3), (6, 2)],
    "i,j,k->kij": [(2,), (3,), (4,)],
    "ij,ij,ij,ij->ij": [(2, 3), (1, 3), (2, 1), (2, 3)],
    "ij,jk,jl->il": [(2, 1), (1, 3), (4, 5)],
    "...ij,...jk,...k->...i": [(2, 1, 3, 4), (5, 4, 2), (2,)],
    "ii,ij,jkk->j": [(3, 3), (3, 2), (2, 4, 4)],
    ",i,->i": [(), (3,), ()],
    "ij,jk,kl->il": [(2, 0), (0, 3), (3, 2)],
    "ij,kl,mn->": [(2, 3), (3, 2), (2, 2)],
}


@pytest.mark.parametrize("equation", CASES)
def test_many_operands_give_numpys_values_and_the_right_gradients(equation):
    arrays = list(map(np.random.default_rng(0).standard_normal, CASES[equation]))
    operands = [tg.tensor(each, requires_grad=True) for each in arrays]
    found = tg.einsum(equation, *operands).detach().numpy()
    np.testing.assert_allclose(found, np.einsum(equation, *arrays), atol=1e-12, strict=True)
    assert tg.autograd.gradcheck(lambda *each: tg.einsum(equation, *each), operands)


@pytest.mark.parametrize(
    ("equation", "shapes", "least"),
    [
        ("ij,jk,k->i", [(50, 50), (50, 50), (50,)], 2 * 50**2),
        ("i,ij,jk->k", [(50,), (50, 50), (50, 50)], 2 * 50**2),
        ("ij,jk,kl->il", [(50, 2), (2, 50), (50, 2)], 2 * 200),
        ("ij,jk,kl->il", [(2, 50), (50, 2), (2, 50)], 2 * 200),
    ],
)
def test_the_order_takes_the_fewest_multiplications(equation, shapes, least, monkeypatch):
    counts, real = [], matmul.matmul
    monkeypatch.setattr(matmul, "matmul", lambda x, y: counts.append(x.numel() * y.shape[-1]) or real(x, y))
    tg.einsum(equation, *map(tg.ones, shapes))
    assert sum(counts) == least


def test_sizes_that_disagree_are_named():
    with pytest.raises(RuntimeError, match="subscript k has size 4 and also size 5"):
        tg.einsum("ij,jk,k->i", tg.ones(2, 3), tg.ones(3, 4), tg.ones(5))
