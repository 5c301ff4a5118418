"""Samples for the top-level functions and the Tensor methods."""

import numpy as np

from .table import Dtype, Fixed, T, both, op, positive, unit

UNARY = "abs neg sign square exp expm1 sin cos tanh sigmoid relu erf floor ceil round"
POSITIVE_UNARY = "log log1p log2 log10 sqrt rsqrt reciprocal"
BINARY = "add sub mul maximum minimum"
COMPARISONS = "eq ne lt le gt ge"
REDUCTIONS = "sum mean var std amax amin"
MASK, INDEX = Fixed([[True, False, True], [False, False, True]]), Fixed([2, 0, 2])
TIES, ZEROS = T(values=[[1, 3, 3], [-2, -2, 0]]), T(values=[[2, 0, 3], [0, 0, 4], [1, 2, 3]])
BITS, SHIFTS = Fixed([[5, -3, 12], [0, 7, 1]]), Fixed([1, 0, 3])
PLAIN, FLOAT64 = {"differentiable": False}, Dtype("float64")


def methods(names):
    return " ".join(f"Tensor.{name}" for name in names.split())


def dunders(names):
    return " ".join(f"Tensor.__{name}__" for name in names.split())


def assign(lib, x, key, value):
    x = x.clone()
    x[key] = value
    return x


def assign_to_view(lib, x, key, value):
    x = x.clone()
    x.transpose(0, -1)[key] = value
    return x


POINTWISE = [
    both(UNARY, T(2, 2)), op(UNARY, T()), both(POSITIVE_UNARY, positive(2, 2)), op(POSITIVE_UNARY, positive()),
    op("exp relu sigmoid", T(0, 2)), both("tan", unit(3)), op("round", T(4), decimals=1),
    op("round", T(values=[0.5, 1.5, -2.5]), smooth=False), op("abs relu sign", T(values=[0, -1, 1]), smooth=False),
    both("isnan isinf isfinite logical_not", ZEROS, **PLAIN), op(dunders("neg abs"), T(3)),
    op("Tensor.__pos__", T(3), view=True), op("Tensor.__invert__", MASK, **PLAIN),
    op("Tensor.__invert__", BITS, **PLAIN),
]  # fmt: skip

ARITHMETIC = [
    both(BINARY, T(2, 2), T(2, 2)), op(BINARY, T(2, 1), T(3)), op(BINARY, T(), T(2)), op(BINARY, T(0, 2), T(1, 2)),
    op(BINARY, T(2, grad=False), T(2)), op(BINARY, T(3), INDEX), op("add sub mul div", T(3), 2.5),
    op("add sub", T(2, 2), T(2), alpha=3), op("maximum minimum", TIES, T(values=[1, 3, 0]), smooth=False),
    both("div remainder", T(2, 2), positive(2)), op("remainder", T(4), -0.7),
    both("floor_divide", T(4), positive(4), **PLAIN),
    op("div", T(4), positive(4), rounding_mode="floor"), op("div", T(4), positive(4), rounding_mode="trunc"),
    both("pow", positive(2, 2), positive(2)), op("pow", 2.0, T(3)),
    *[op("pow", T(3), exponent) for exponent in (0, 1, 2, 3)],
    *[op("pow", positive(3), exponent) for exponent in (0.5, -0.5, -1.0, 1.7)],
    op("pow", T(values=[0, 0, 0, 2]), T(values=[0, 1, 2, 0]), smooth=False),
    both("lerp", T(2, 2), T(2), 0.3), op("lerp", T(2), T(2), T(2, 1)),
    op(dunders("add sub mul truediv mod pow"), positive(2, 2), positive(2)),
    op(dunders("iadd isub imul itruediv imod ipow"), positive(2, 2), positive(2)),
    op(dunders("add sub mul truediv mod pow radd rsub rmul rpow"), positive(3), 3),
    op("Tensor.__rtruediv__", positive(3), 3, torch_name=False),
    op(dunders("floordiv rfloordiv ifloordiv rmod"), positive(3), 2, **PLAIN),
    op(dunders("and or xor iand ior ixor lshift rshift ilshift irshift"), BITS, SHIFTS, **PLAIN),
    op(dunders("rand ror rxor rlshift rrshift"), SHIFTS, 6, **PLAIN), op(dunders("and or xor"), MASK, True, **PLAIN),
    both(COMPARISONS + " logical_and logical_or isclose", TIES, T(values=[1, 3, 0]), **PLAIN),
    op(COMPARISONS + " " + dunders(COMPARISONS), TIES, 1, **PLAIN), op("isclose", T(4), T(4), 0.5, 0.5, **PLAIN),
    both("equal allclose", TIES, TIES, **PLAIN), op("equal allclose", T(3), T(3), **PLAIN),
]  # fmt: skip

SELECTION = [
    both("clamp clip", T(5), -1, 1), op("clamp", T(4), min=0.2), op("clamp", T(4), max=0.2), op("clamp", T(4), 1, -1),
    op("clamp", T(4), T(4, high=0), positive(1)), op("clamp", T(4), T(4), T(4)), op("clamp", T(2, 2), min=T(2)),
    op("clamp", TIES, -2, 3, smooth=False), op("clamp", TIES, T(values=-2), T(values=3), smooth=False),
    op("where", MASK, T(2, 3), T(3)), op("where", MASK, T(3), 0.5), op("where", MASK, 2, T()),
    op("where", MASK, **PLAIN),
    op("Tensor.where", T(2, 3), MASK, T(2, 1)), both("masked_fill", T(2, 3), MASK, 4),
    op("masked_fill", T(3), MASK, T()),
]  # fmt: skip

REDUCING = [
    both(REDUCTIONS + " max min prod norm", T(2, 3)), op("sum mean max min prod norm amax", T()),
    op(REDUCTIONS + " max min prod logsumexp", T(2, 3), 1), op(REDUCTIONS + " logsumexp", T(2, 1, 3), (0, -1)),
    op(REDUCTIONS + " max min prod norm logsumexp", T(2, 3), dim=-2, keepdim=True),
    op("sum mean max prod logsumexp cumsum cumprod softmax log_softmax", T(), 0), op("sum prod", T(0, 2), 0),
    op("sum mean prod", T(3), dtype=FLOAT64, casts=True),
    op("cumsum cumprod softmax", T(3), 0, dtype=FLOAT64, casts=True),
    op("var std", T(2, 3), 1, unbiased=False), op("var std", T(4), correction=2), op("var std", T(3), False),
    op("max min amax amin", TIES, smooth=False), op("max min amax amin", TIES, 1, smooth=False),
    op("max min", T(3), T(2, 1)),
    op("prod", ZEROS), op("prod cumprod", ZEROS, 1),
    both("argmax argmin all any", TIES, **PLAIN), op("argmax argmin all any", TIES, 1, True, **PLAIN),
    op("all any", MASK, (0, 1), **PLAIN), op("sum", MASK, 0, **PLAIN), op("argmax", TIES, keepdim=True, **PLAIN),
    both("cumsum cumprod softmax log_softmax logsumexp", T(3, 2), 0), op("cumsum softmax log_softmax", T(2, 3), -1),
    *[op("norm", T(2, 3), p, 1) for p in (1, 2, 3, 0.5, -1, np.inf, -np.inf)], op("norm", T(2, 3), "fro", (0, 1)),
    op("norm", ZEROS, 0, **PLAIN), op("norm std", T(values=[0, 0, 0]), smooth=False),
]  # fmt: skip

PRODUCTS = [
    *[
        op("matmul", T(*left), T(*right), torch_name=len(left) <= 2 and len(right) <= len(left))
        for left, right in [
            ((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 0), (0, 2)), ((2, 1, 2), (2, 2)), ((2, 2), (2, 2, 1)),
            ((2,), (2, 2, 2)), ((2, 2, 2), (2,)), ((2, 1, 1, 2), (3, 2, 1)),
        ]
    ],
    both("matmul mm", T(2, 3), T(3, 2)), op(dunders("matmul rmatmul"), T(2, 2), T(2, 2)),
    both("bmm", T(2, 1, 2), T(2, 2, 2)), both("dot outer", T(3), T(3)),
    *[
        op("einsum", *args, torch_name=False)
        for args in [
            ("ij,jk->ik", T(2, 3), T(3, 2)), ("ba,a", T(2, 3), T(3)), ("ii->", T(2, 2)), ("ij->j", T(2, 3)),
            ("iij,k->ik", T(2, 2, 2), T(2)), ("i,i", [T(3), T(1)]), ("...i,...i->...", T(2, 1, 2), T(2, 2)),
            ("i,ij,j->", T(2), T(2, 2), T(2)),
        ]
    ],
]  # fmt: skip

SHAPES = [
    both("reshape", T(2, 3), (3, -1), view=True), op("Tensor.view Tensor.reshape", T(2, 3), 2, 1, 3, view=True),
    op("reshape", T(2, 3), call=lambda lib, x: x.t().reshape(6), torch_name=False),
    both("flatten", T(2, 1, 2), view=True),
    op("flatten", T(2, 2, 2), 1, view=True), op("flatten squeeze t", T(), view=True),
    both("squeeze", T(1, 2, 1), view=True), op("squeeze", T(1, 2, 1), -1, view=True),
    op("squeeze", T(1, 2, 1), (0, 1), view=True), both("unsqueeze", T(2, 2), -1, view=True),
    both("transpose", T(2, 1, 3), 0, -1, view=True), both("t", T(2, 3), view=True),
    op(methods("T mT contiguous cpu"), T(2, 3), view=True), both("permute", T(2, 1, 3), (2, 0, 1), view=True),
    op("Tensor.contiguous", T(2, 3), call=lambda lib, x: x.t().contiguous()), both("clone", T(2, 2)),
    op("Tensor.expand", T(2, 1), 2, -1, 2, view=True), op("Tensor.expand_as", T(3), MASK, view=True),
    op("Tensor.view_as", T(6), MASK, view=True), op("Tensor.repeat", T(2, 1), 2, 1, 2), op("Tensor.repeat", T(2), 1),
    both("flip", T(2, 3), (0, -1)), op("flip", T(1), (0,)), op("cat stack", [T(2), T(2, grad=False), T(2)]),
    op("cat", [T(2, 1), T(2, 2)], -1), op("cat", [T(0), T(2, 2)]), op("cat stack", [T(2)]), op("cat", [T(2), INDEX]),
    op("stack", [T(2, 1), T(2, 1)], dim=-1), op("stack", [T(), T()]),
    both("split chunk", T(5), 2, view=True), op("split", T(2, 3), [1, 0, 2], 1, view=True),
    both("unbind", T(2, 2), 1, view=True), both("narrow", T(2, 3), 1, -2, 2, view=True),
    both("gather", T(2, 3), 1, Fixed([[2, 2], [0, 1]])), op("gather", T(2, 3), 0, Fixed([[1, 0]])),
    both("index_select", T(2, 3), 1, INDEX), op("index_select", T(3, 2), 0, INDEX),
]  # fmt: skip

BASIC_KEYS = [1, (1, -1), slice(1, None), (..., slice(None, None, 2)), (None, 0), (slice(None), 1), ...]
ADVANCED_KEYS = [[1, 0], MASK, (slice(None), Fixed([2, 0])), (Fixed([[0], [1]]), Fixed([2, 1])), (1, [0, -1])]
KEYS = BASIC_KEYS + ADVANCED_KEYS
INDEXING = [
    *[op("Tensor.__getitem__", T(2, 3), key, view=True) for key in BASIC_KEYS],
    *[op("Tensor.__getitem__", T(2, 3), key) for key in [*ADVANCED_KEYS, [1, 1, -1], (..., INDEX), True]],
    *[op("Tensor.__setitem__", T(2, 3), key, T(), call=assign, torch_name=False) for key in KEYS],
    *[op("Tensor.__setitem__", T(3, 2), key, T(3), call=assign_to_view) for key in (1, ..., [1, 0], MASK)],
    op("Tensor.__setitem__", T(2, 3), MASK, 0.0, call=assign),
    op("Tensor.__setitem__", T(2, 3, grad=False), 0, T(1, 3), call=assign),
]  # fmt: skip

IN_PLACE = [
    op(methods("add_ sub_ mul_ div_ copy_"), T(2, 2), positive(2)), op(methods("add_ sub_ mul_ div_ fill_"), T(3), 2),
    op(methods("add_ sub_"), T(2), T(2), alpha=2), op("Tensor.div_", T(3), 0.7, rounding_mode="floor"),
    op("Tensor.fill_", T(3), T()), op("Tensor.zero_", T(3)), op("Tensor.clamp_", T(5), -1, 1),
    op("Tensor.masked_fill_", T(2, 3), MASK, 4), op(methods("uniform_ normal_"), T(3), 1, 2, random=True),
]  # fmt: skip

CONVERSIONS = [
    op(methods("half float double"), T(3), casts=True, smooth=False, view=None),
    op(methods("int long bool"), T(4), view=None, **PLAIN), op("Tensor.to", T(3), FLOAT64, copy=True, casts=True),
    op("Tensor.to", T(3), "cpu", view=True), op("Tensor.type_as", INDEX, T(1), view=None, **PLAIN),
    op(methods("detach data"), T(3), view=True, **PLAIN), op("as_tensor", T(3), view=True),
]  # fmt: skip

CREATION = [
    op("zeros ones", 2, 3, **PLAIN), op("zeros ones", (2,), dtype=Dtype("int32"), **PLAIN),
    op("empty", 0, 2, **PLAIN), op("empty_like", T(0, 2), **PLAIN), op("zeros_like ones_like", T(2, 3), **PLAIN),
    *[op("full", (2,), value, **PLAIN) for value in (1.5, 2, True)], op("full_like", T(2), 3, **PLAIN),
    op("eye", 2, **PLAIN), op("eye", 2, 3, **PLAIN), op("linspace", -1, 2, 5, **PLAIN),
    op("linspace", 3, 4, 1, **PLAIN),
    *[op("arange", *bounds, **PLAIN) for bounds in [(4,), (2.0,), (5, 0, -2), (0, 1, 0.1), (1, 1)]],
    *[op("tensor as_tensor", data, **PLAIN) for data in (1.5, [[1, 2]], [True], [1, 2.0], [], np.ones(2, np.int16))],
    op("from_numpy", np.arange(3.0), casts=True, **PLAIN),
    op(methods("new_zeros new_ones new_tensor"), T(1), (2, 3), **PLAIN),
    op("Tensor.new_full", T(1), (2,), 3, **PLAIN), op("rand randn", 2, 3, random=True, **PLAIN),
    op("rand_like randn_like", T(5), random=True, **PLAIN), op("randint", 2, 9, (4,), random=True, **PLAIN),
    op("randperm", 5, random=True, **PLAIN), op("normal", 1.0, 2.0, (3,), random=True, **PLAIN),
    op("normal", T(3, grad=False), positive(3, grad=False), random=True, **PLAIN),
]  # fmt: skip

SAMPLES = (
    POINTWISE + ARITHMETIC + SELECTION + REDUCING + PRODUCTS + SHAPES + INDEXING + IN_PLACE + CONVERSIONS + CREATION
)
