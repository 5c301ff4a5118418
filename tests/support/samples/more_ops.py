"""Samples for sorting, searching, scattering, statistics, linear algebra and the old spellings."""

import numpy as np

from .ops import BITS, INDEX, MASK, PLAIN, SHIFTS, TIES, ZEROS, methods
from .table import Dtype, Fixed, T, both, op, positive, unit

PICKS, DISTINCT = Fixed([[2, 2], [0, 1]]), Fixed([[2, 0], [0, 1]])
COMPOSITE, RANDOM = {"torch_name": False}, {"random": True, **PLAIN}


def in_place(names):
    return methods(" ".join(f"{name}_" for name in names.split()))


POINTWISE = [
    both("asin acos atanh", unit(2, 2)), both("atan sinh cosh asinh trunc nan_to_num", T(2, 2)),
    op("arcsin arccos arctan", unit(2)), both("acosh", T(3, low=1.5, high=3)), both("logit", unit(3), **COMPOSITE),
    op("logit", unit(4), 0.3, **COMPOSITE), both("atan2 logaddexp", T(2, 1), T(3)), both("fmod", T(4), positive(4)),
    op("fmod", T(4), 0.7), both("addcmul addcdiv", T(2, 2), T(2), positive(2, 1)),
    op("addcmul addcdiv", T(2), T(2), positive(2), value=3), *[op("pow", T(4), exponent) for exponent in (5, 6, -3.0)],
    both("multiply subtract divide true_divide", T(2), positive(2)),
    both("clamp_min clamp_max", T(4), 0.1, **COMPOSITE), both("logical_xor", ZEROS, T(values=[1, 0, 0]), **PLAIN),
    both("bitwise_and bitwise_or bitwise_xor", BITS, SHIFTS, **PLAIN), both("bitwise_not", BITS, **PLAIN),
    op(in_place("abs neg sign square exp tanh sigmoid relu floor ceil round nan_to_num tril triu"), T(2, 2)),
    op(in_place("reciprocal log sqrt rsqrt"), positive(3)), op(in_place("pow clip"), positive(3), 2),
    op(in_place("clamp_min clamp_max"), T(4), 0.1, **COMPOSITE), op(in_place("lerp"), T(2), T(2), 0.7),
    op(in_place("addcmul addcdiv"), T(2), T(2), positive(2), value=2), op(in_place("addmm"), *[T(2, 2)] * 3),
    both("nextafter", T(2, 1), T(3)), op(in_place("remainder fmod"), T(4), positive(4)),
]  # fmt: skip

SORTING = [
    both("sort median", T(2, 3)), op("sort median", T(4, 2), 0), op("sort", T(2, 3), 1, True), op("sort median", T()),
    op("sort", TIES, descending=True, stable=True, smooth=False), op("median", TIES, smooth=False),
    op("median", TIES, 1, True, smooth=False), op("sort", T(0, 2)), both("argsort", TIES, **PLAIN),
    op("argsort", T(3, 2), 0, True, **PLAIN), both("topk kthvalue", T(2, 3), 2),
    op("topk", T(3, 2), 1, 0), op("topk", T(4), 2, largest=False), op("topk", T(3), 0),
    both("quantile", T(2, 3), 0.3, **COMPOSITE), op("quantile", T(4, 2), unit(2), 0, True, **COMPOSITE),
    *[
        op("quantile", T(2, 4), 0.4, 1, interpolation=how, **COMPOSITE)
        for how in ("lower", "higher", "midpoint", "nearest")
    ],
]  # fmt: skip

SEARCHING = [
    both("nonzero argwhere count_nonzero unique", ZEROS, **PLAIN), op("nonzero", MASK, as_tuple=True, **PLAIN),
    op("count_nonzero", ZEROS, 1, **PLAIN), both("masked_select", T(3), MASK),
    op("unique", TIES, return_inverse=True, return_counts=True, **PLAIN),
    op("unique", Fixed([[1, 0, 1], [2, 5, 2]]), True, True, True, 1, **PLAIN), both("bincount", INDEX, **PLAIN),
    op("bincount", INDEX, T(3), 5, **PLAIN), op("isin", TIES, INDEX, **PLAIN),
    op("searchsorted", Fixed([0, 1, 3]), T(values=[1, 3, -2]), right=True, **PLAIN),
    op("bucketize", T(4), Fixed([0, 1, 3]), **PLAIN), op("searchsorted", Fixed([[0], [-1]]), T(2, 1), **PLAIN),
    both("histc histogram", T(9), 4, **PLAIN), op("histc", T(3, 3), 3, -1, 1, **PLAIN),
    op("histogram", T(9), 3, range=(-1, 2), weight=unit(9), density=True, **PLAIN),
    op("histogram", T(2, 4), T(values=[-1, 0, 3]), **PLAIN),
]  # fmt: skip

SCATTERING = [
    both("scatter scatter_add", T(2, 3), 1, DISTINCT, T(2, 2)), op("scatter", T(3, 2), 0, DISTINCT, 1.0),
    op("scatter_add", T(2, 3), -1, PICKS, T(2, 2)), op("scatter", T(2, 3), 1, DISTINCT, value=2),
    op(in_place("scatter scatter_add"), T(2, 3), 1, DISTINCT, T(2, 2)), op("Tensor.scatter_", T(2, 3), 1, PICKS, 1),
    both("index_add", T(3, 2), 0, INDEX, T(3, 2)), op("Tensor.index_add_", T(2, 3), 1, INDEX, T(2, 3), alpha=2),
    op("index_copy " + methods("index_copy index_copy_"), T(2, 3), 1, Fixed([2, 0]), T(2, 2)),
    op("index_fill " + methods("index_fill index_fill_"), T(2, 3), 1, Fixed([-1, 0]), 5),
    op("index_fill", T(3), 0, INDEX, T(), **COMPOSITE),
    op("index_put " + methods("index_put index_put_"), T(3, 2), (Fixed([2, 0]),), T(2)),
    op("index_put Tensor.index_put_", T(3, 3), (INDEX, INDEX), T(3), True),
    op("index_put", T(2, 3), (MASK,), T(), True),
]  # fmt: skip

MATRICES = [
    both("tril triu trace", T(2, 3)), op("tril triu", T(2, 3, 2), -1), both("diag diag_embed", T(2), 1),
    op("diag", T(2, 3), 1, **COMPOSITE), op("diag_embed", T(2, 2), -1, 2, 0, **COMPOSITE),
    both("diagonal", T(2, 3), view=True), op("diagonal", T(3, 2, 2), -1, 0, 2, view=True),
    op("Tensor.fill_diagonal_", T(2, 3), 5, **COMPOSITE), op("Tensor.fill_diagonal_", T(5, 2), 5, True, **COMPOSITE),
    both("mv", T(2, 3), T(3)), both("addmm", T(2), T(2, 3), T(3, 2)),
    op("addmm", T(2, 1), T(2, 1), T(1, 2), beta=0, alpha=2), both("baddbmm", T(2), T(2, 1, 2), T(2, 2, 2), beta=2),
    op("tensordot", T(2, 2, 3), T(2, 3), **COMPOSITE), op("tensordot", T(2), T(3), 0, **COMPOSITE),
    op("tensordot", T(3, 2, 1), T(2, 2, 3), ([0, -1], [2, 0]), **COMPOSITE),
]  # fmt: skip

REARRANGING = [
    both("ravel", T(2, 3), view=True), both("unflatten", T(2, 4), 1, (-1, 2), view=True),
    both("movedim moveaxis swapaxes", T(2, 1, 3), 0, -1, view=True), both("select", T(2, 3), 1, -1, view=True),
    op("movedim", T(2, 1, 3), (0, 1), (1, 0), view=True), both("broadcast_to", T(3), (2, 3), view=True),
    op("broadcast_tensors", T(2, 1), T(3), view=True), op("atleast_1d atleast_2d", T(), view=True, **COMPOSITE),
    op("hstack vstack column_stack concat concatenate", [T(2), T(2)]), op("hstack vstack", [T(2, 1), T(2, 1)]),
    both("tile", T(2, 2), (2,)), both("roll", T(2, 3), 1), op("roll", T(2, 3), (1, -1), (0, 1)),
    *[op("meshgrid", T(2), T(3), T(), indexing=how, view=True) for how in ("ij", "xy")],
    both("repeat_interleave", T(2, 2), 2), op("repeat_interleave", T(2, 3), INDEX, 1),
    op("repeat_interleave", INDEX, **PLAIN), both("take_along_dim", T(1, 3), Fixed([[-1], [0]]), 1),
    op("Tensor.unfold", T(5, 2), 0, 3, 2, view=True), op("Tensor.reshape_as", T(6), MASK, view=True),
    both("as_strided", T(6), (3, 2), (1, 2), view=True), op("as_strided", T(6), (2,), (3,), 1, view=True),
    op("as_strided", T(3), (), (), 2, view=True), op(in_place("resize"), T(6, grad=False), 2, 2, **PLAIN),
    op(in_place("squeeze t"), T(1, 3, grad=False), **PLAIN),
    op(in_place("unsqueeze"), T(2, grad=False), 0, **PLAIN),
    op(in_place("transpose"), T(2, 3, grad=False), 0, 1, **PLAIN),
]  # fmt: skip

STATISTICS = [
    op("std_mean var_mean", T(2, 3), 1, **COMPOSITE), op("std_mean var_mean", T(4), correction=0, **COMPOSITE),
    both("nansum nanmean", T(2, 3), 1, **COMPOSITE), both("cov corrcoef", T(2, 4), **COMPOSITE),
    op("cov", T(2, 3), fweights=Fixed([1, 3, 2]), aweights=positive(3, grad=False), **COMPOSITE),
    both("diff", T(2, 3)), op("diff", T(3, 2), 2, 0, T(1, 2)), op("trapezoid trapz", T(2, 3), T(3), **COMPOSITE),
    op("trapezoid", T(3, 2), dx=2, dim=0, **COMPOSITE), both("dist", T(3), T(3), **COMPOSITE),
    *[op("cdist", T(2, 2, 2), T(3, 2), p, **COMPOSITE) for p in (1, 2, 3)],
    op("cdist", T(2, 2), T(3, 2), compute_mode="use_mm_for_euclid_dist", **COMPOSITE),
]  # fmt: skip

CREATION = [
    op("logspace", -1, 2, 4, **PLAIN), op("logspace", 0, 3, 4, 2, **PLAIN), op("Tensor.new_empty", T(1), 0, 2, **PLAIN),
    op("Tensor.new", T(1), [1, 0], **PLAIN), op("Tensor.type", T(3), Dtype("float64"), casts=True, view=None),
    op(methods("byte short"), positive(3), view=None, **PLAIN), both("bernoulli", unit(4, 5), **RANDOM),
    op(methods("bernoulli_ exponential_"), T(4, 5), 0.4, random=True), op("Tensor.bernoulli_", T(9), unit(9), **RANDOM),
    op("Tensor.random_", T(9), 5, random=True), op("randint_like", T(9), 2, 7, **RANDOM),
    *[both("multinomial", unit(3, 5), *how, **RANDOM) for how in [(1,), (3,), (7, True)]],
]  # fmt: skip


def linalg(name, *args, prepare=lambda lib, x: x, finish=lambda result: result, **kwargs):
    def call(lib, x, *rest, **keywords):
        return finish(getattr(lib.linalg, name)(prepare(lib, x), *rest, **keywords))

    return op(f"linalg.{name}", *args, call=call, **kwargs)


def well_conditioned(lib, x):
    return x + 6 * lib.eye(*x.shape[-2:], dtype=x.dtype)


def positive_definite(lib, x):
    return well_conditioned(lib, x @ x.mT)


def without_signs(result):
    k = result.S.shape[-1]
    return result.U[..., :k].square(), result.S, result.Vh[..., :k, :].square()


STABLE, INVERTIBLE = {"prepare": well_conditioned}, T(values=[[3, 1], [-1, 2]])
LINALG = [
    both("logdet", INVERTIBLE, **COMPOSITE), linalg("slogdet", T(2, 2, 2), **STABLE), both("slogdet", INVERTIBLE),
    both("det inverse", INVERTIBLE), linalg("det", T(2, 3, 3), **STABLE), linalg("inv", T(2, 2, 2), **STABLE),
    linalg("solve", T(3, 3), T(3), **STABLE, **COMPOSITE), linalg("solve", T(2, 2), T(2, 2, 1), **STABLE),
    linalg("solve", T(2, 2), T(1, 2), left=False, **STABLE, **COMPOSITE),
    linalg("cholesky", T(2, 2, 2), prepare=positive_definite),
    linalg("cholesky", T(3, 3), upper=True, prepare=positive_definite, **COMPOSITE),
    *[
        linalg("svd", T(values=values), full, finish=without_signs)
        for values in ([[3, 1], [0, 1], [1, -1]], [[[3, 0, 1], [1, 1, -1]]]) for full in (True, False)
    ],
    op("svd", T(3, 2), call=lambda lib, x: [part.square() for part in lib.svd(x)]),
    op("Tensor.svd", T(2, 3), compute_uv=False, **PLAIN),
    linalg("svdvals", T(2, 3)), linalg("pinv", T(3, 2), **STABLE), linalg("pinv", T(2, 3), **STABLE, **COMPOSITE),
    linalg("lstsq", T(3, 2), T(3, 2), finish=lambda result: result.solution, **STABLE, **COMPOSITE),
    *[linalg("lstsq", T(4, 2), T(4), driver=how, **STABLE, **PLAIN) for how in (None, "gels", "gelsd")],
    linalg("vector_norm", T(2, 3), 1), linalg("norm", T(2, 3), 3, 1), linalg("norm", T(2, 1, 2)),
    *[linalg("norm", T(2, 3), ord, **COMPOSITE) for ord in ("fro", "nuc", 1, -1, 2, -2, np.inf)],
    op("norm", T(2, 3), "nuc", **COMPOSITE), op("norm", T(2, 2, 3), "nuc", (1, 2), True, **COMPOSITE),
    linalg("matrix_norm", T(2, 2, 3), 1, (2, 0), True, **COMPOSITE),
]  # fmt: skip


def sparse_product(lib, matrix, dense):
    matrix = matrix.to_sparse()
    return lib.sparse.mm(matrix, dense), dense.t() @ matrix.t()


GAPS = T(values=[[0, 2, 0], [1, 0, -3]], grad=False)
SPARSE = [
    op("Tensor.to_sparse", GAPS, T(3, 2), call=sparse_product, **COMPOSITE), op("Tensor.to_dense", T(2), view=True),
    op("Tensor.to_dense", GAPS, call=lambda lib, x: x.to_sparse().to_dense(), **PLAIN),
]  # fmt: skip

SAMPLES = POINTWISE + SORTING + SEARCHING + SCATTERING + MATRICES + REARRANGING + STATISTICS + CREATION + LINALG
SAMPLES += SPARSE
