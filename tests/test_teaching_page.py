"""The small autograd that docs/autograd.md builds gives the library's derivatives."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_np as tg

PAGE = Path(__file__).parent.parent / "docs" / "autograd.md"
FUNCTIONS = {
    "product": lambda lib, x, y: x * x * y * y,
    "every op": lambda lib, x, y: lib.exp(lib.sin(x * y) + 0.5 * x) * lib.cos(y + 1),
    "shared": lambda lib, x, y: (h := lib.sin(x + y)) * lib.exp(h * h) + h * x,
}
SHAPES = [((), ()), ((3,), (3,)), ((2, 3), (3,)), ((2, 1), (1, 3)), ((), (2, 2)), ((2, 1, 3), (4, 1))]


@pytest.fixture(scope="module")
def page():
    names = {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", PAGE.read_text("utf-8"), re.S | re.M)), names)
    return SimpleNamespace(**names)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected.numpy(force=True), rtol=1e-11, atol=1e-13, strict=True)


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_first_and_second_derivatives_are_the_librarys(page, name, shapes):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in shapes]
    small, real = ([make(array, requires_grad=True) for array in arrays] for make in (page.Tensor, tg.tensor))
    output, expected = FUNCTIONS[name](page, *small), FUNCTIONS[name](tg, *real)
    assert_same(output.array, expected)

    for leaf, first in zip(small, tg.autograd.grad(expected.sum(), real, create_graph=True)):
        assert_same(page.grad(output, leaf), first)
        direction = rng.normal(size=leaf.shape)
        along = page.grad(output, leaf, create_graph=True) * page.Tensor(direction)
        for other, second in zip(small, tg.autograd.grad(first, real, tg.tensor(direction), retain_graph=True)):
            assert_same(page.grad(along, other), second)
