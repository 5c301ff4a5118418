"""Samples for the special functions, triangular systems and matrix decompositions."""

from .more_ops import COMPOSITE, STABLE, in_place, linalg, positive_definite, well_conditioned
from .ops import PLAIN
from .table import T, both, op, positive, unit

FAR = T(3, low=12, high=20)  # nearer to 0, PyTorch's trigamma has only nine digits
SPECIAL = [
    both("lgamma erfc", T(2, 3)), both("digamma", FAR), both("erfinv", T(4, low=-0.9, high=0.9)),
    op("polygamma", 0, FAR), op("polygamma", 1, FAR), op("polygamma", 2, T(values=[-1.3, 0.6, 4])),
    op("Tensor.polygamma", positive(3), 3), both("xlogy", T(2, 1), positive(3)),
    op("xlogy", 2, positive(3), **COMPOSITE), op("xlogy", T(3), 0.3, **COMPOSITE),
    op("xlogy", T(values=[0, 0, 1]), positive(3)),
    op(in_place("lgamma erfc erfinv"), unit(3)), op(in_place("digamma"), FAR), op(in_place("xlogy"), T(2), positive(2)),
]  # fmt: skip


def with_factor(name, b, factor, upper=False):
    def call(lib, b, x):
        x = well_conditioned(lib, x)
        solve = lib.Tensor.cholesky_solve if name.startswith("Tensor.") else lib.cholesky_solve
        return solve(b, x.triu() if upper else x.tril(), upper)

    return op(name, b, factor, call=call)


def unsigned(result):
    return result.eigenvalues, result.eigenvectors.square()


def symmetric(lib, x):
    return x + x.mT


MATRICES = [
    *[
        linalg("solve_triangular", T(*a), T(*b), upper=upper, unitriangular=unit, **STABLE)
        for a, b in [((3, 3), (3, 2)), ((2, 2), (2, 2, 2)), ((3, 1, 2, 2), (2, 2, 1)), ((2, 3, 3), (3, 1))]
        for upper, unit in [(False, False), (True, False), (True, True)]
    ],
    linalg("solve_triangular", T(2, 2), T(3, 2), upper=False, left=False, **STABLE, **COMPOSITE),
    with_factor("cholesky_solve", T(2, 3, 1), T(3, 3)), with_factor("cholesky_solve", T(2, 2), T(3, 2, 2), True),
    with_factor("Tensor.cholesky_solve", T(2, 1), T(2, 2)),
    linalg("eigh", T(2, 3, 3), prepare=symmetric, finish=unsigned),
    linalg("eigh", T(2, 2), "U", prepare=symmetric, finish=unsigned),
    linalg("eigvalsh", T(2, 2, 2), prepare=positive_definite), linalg("eigvalsh", T(3, 3), "U", **PLAIN),
    *[linalg("qr", T(*shape), **STABLE) for shape in [(3, 2), (2, 2, 2), (2, 3)]],
    linalg("qr", T(2, 3), "complete", **STABLE),
    *[linalg("qr", T(2, 3, 2, grad=False), how, **PLAIN) for how in ("complete", "r")],
    linalg("matrix_exp", T(2, 2, 2)), both("matrix_exp", T(3, 3, low=-1, high=1)),
]  # fmt: skip

SAMPLES = SPECIAL + MATRICES
