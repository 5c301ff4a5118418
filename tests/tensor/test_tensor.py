import copy
import math
import operator
import pickle

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.nn import functional as F


def test_use_as_a_python_number():
    half, two = tg.tensor([[2.5]]), tg.tensor(2)
    assert (float(half), int(half), bool(half), half.item(), math.floor(half)) == (2.5, 2, True, 2.5, 2)
    assert (f"{half.sum():.2f}", f"{two}", "abc"[two], list(range(two))) == ("2.50", "2", "c", [0, 1])
    assert [type(tg.tensor(value).item()) for value in (True, 1, 1.0)] == [bool, int, float]
    assert sum(tg.arange(4)).item() == 6
    assert max(tg.tensor([1, 5, 2])).item() == 5
    assert 2 in tg.arange(3)
    assert [row.item() for row in reversed(tg.arange(3))] == [2, 1, 0]
    assert operator.eq(two, None) is False


def test_shape_and_size():
    x = tg.zeros(2, 3, 4)
    assert (x.shape, x.size(), x.size(-1), x.dim(), x.ndim, x.numel(), len(x)) == ((2, 3, 4), x.shape, 4, 3, 3, 24, 2)
    assert x.shape[1:].numel() == 12
    assert tg.ones(x.shape[:1] + (5,)).shape == (2, 5)
    assert (x.is_contiguous(), x.mT.is_contiguous()) == (True, False)


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        (range(2), "int64", [0, 1]),
        ([True, 2], "int64", [1, 2]),
        ((1, 0.5), "float32", [1, 0.5]),
        ([np.float64(0.5)], "float64", [0.5]),
        (np.float32(0.5), "float32", 0.5),
        ([tg.tensor(1.0), tg.tensor(2.0)], "float32", [1, 2]),
        ([tg.tensor(1.0, requires_grad=True), 2], "float32", [1, 2]),
        (np.arange(4, dtype=np.int32)[::2], "int32", [0, 2]),
        ([[], []], "float32", [[], []]),
    ],
)
def test_dtype_inference(data, dtype, expected):
    made = tg.tensor(data)
    assert (made.dtype, made.tolist()) == (getattr(tg, dtype), expected)


def test_the_default_dtype_reaches_factories_promotion_and_layers():
    tg.set_default_dtype(tg.float64)
    made = [tg.tensor(0.5), tg.randn(1), tg.arange(2) / 2, tg.arange(2).exp(), nn.Linear(1, 1).weight]
    tg.set_default_dtype(tg.float32)
    assert {each.dtype for each in made} == {tg.float64}


def test_what_shares_memory():
    array = np.zeros(2, np.float32)
    x = tg.as_tensor(array)
    assert all(same is x for same in (tg.as_tensor(x), x.float(), x.to("cpu"), x.contiguous()))
    x.numpy()[0] = 1
    x.data += 1
    x.double().add_(5)
    assert array.tolist() == [2, 1]


def test_resizing_the_numpy_array_leaves_the_tensor_alone():
    array = np.zeros(4)
    x = tg.from_numpy(array)
    array.resize((2, 2), refcheck=False)
    assert x.shape == (4,)


COPIES = [copy.deepcopy, *(lambda x, p=protocol: pickle.loads(pickle.dumps(x, p)) for protocol in (2, 5))]


@pytest.mark.parametrize("duplicate", COPIES)
@pytest.mark.parametrize(
    "make",
    [
        lambda: tg.tensor(2.0, requires_grad=True),
        lambda: tg.arange(6).reshape(2, 3).t()[1:],
        lambda: tg.ones(0, 2, dtype=tg.float16),
        lambda: nn.Parameter(tg.ones(2)),
        lambda: nn.Parameter(tg.ones(2), requires_grad=False),
    ],
)
def test_copies_are_equal_and_independent(duplicate, make):
    x = make()
    x.note = ["kept"]
    twin, again = duplicate([x, x])
    assert twin is again
    assert (type(twin), twin.dtype, twin.shape, twin.requires_grad) == (type(x), x.dtype, x.shape, x.requires_grad)
    assert twin.tolist() == x.tolist()
    twin.data.zero_()
    assert x.tolist() == make().tolist()
    assert isinstance(x, nn.Parameter) or twin.note == ["kept"]


def test_deepcopy_copies_the_gradient_and_a_shallow_copy_shares_memory():
    x = tg.ones(2, requires_grad=True)
    (x * 3).sum().backward()
    twin, shallow = copy.deepcopy(x), copy.copy(x)
    x.grad.zero_()
    x.data.zero_()
    assert (twin.grad.tolist(), shallow.tolist()) == ([3, 3], [0, 0])


def test_deepcopy_keeps_a_view_on_the_copy_of_its_base():
    base = tg.zeros(2, 2)
    twin, row = copy.deepcopy((base, base[0]))
    row.add_(1)
    assert twin.tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: np.array([2.0, 3.0]) * x, [2, 3]),
        (lambda x: x / np.array([2.0, 4.0]), [0.5, 0.25]),
        (lambda x: np.float64(2) - x, [-1, -1]),
        (lambda x: np.array([[1, 2], [3, 4]], np.float32) @ x, [4, 6]),
        (np.exp, [math.e, math.e**2]),
        (np.square, [2, 4]),
        (lambda x: np.maximum(x, 1.5), [0, 1]),
        (lambda x: np.power(2, x), [2 * math.log(2), 4 * math.log(2)]),
    ],
)
def test_numpy_operators_and_ufuncs_keep_the_graph(function, slope):
    x = tg.tensor([1.0, 2.0], requires_grad=True)
    function(x).sum().backward()
    assert x.grad.tolist() == pytest.approx(slope)


@pytest.mark.parametrize(
    "function",
    [np.asarray, np.array, np.mean, np.sum, np.sort, np.linalg.norm, np.cbrt, lambda x: np.stack([x, x])],
)
def test_other_numpy_functions_convert_only_a_tensor_that_needs_no_gradient(function):
    array = np.array([2.0, 1.0], np.float32)
    np.testing.assert_array_equal(np.asarray(function(tg.tensor(array))), function(array), strict=True)
    with pytest.raises(RuntimeError, match="detach"):
        function(tg.tensor(array, requires_grad=True))


def test_an_array_changed_after_use_does_not_change_the_gradient():
    array, index, x = np.array([2.0, 3.0]), np.array([0, 0]), tg.ones(2, requires_grad=True)
    out = (array * x)[index].sum()
    array[:], index[:] = 0, 1
    out.backward()
    assert x.grad.tolist() == [4, 0]


def test_an_array_updated_in_place_stays_an_array():
    array = np.ones(2)
    array += tg.ones(2)
    assert type(array) is np.ndarray
    assert array[tg.tensor([1, 0])].tolist() == [2, 2]


ones, labels = tg.ones, tg.tensor
ERRORS = [
    (lambda: ones(2, 3) + ones(4), RuntimeError, "3.*4"),
    (lambda: ones(2, 3) @ ones(4, 5), RuntimeError, "2.*3.*4.*5"),
    (lambda: ones(2) @ ones(2).double(), RuntimeError, "dtype"),
    (lambda: ones(2).add_(ones(3, 2)), RuntimeError, "shape"),
    (lambda: ones(2) + "a", TypeError, "str"),
    (lambda: ones(2) * [1, 2], TypeError, None),
    (lambda: ones(2) & ones(2), RuntimeError, None),
    (lambda: -ones(2).bool(), RuntimeError, "bool"),
    (lambda: ones(2).long() // 0, RuntimeError, "Zero"),
    (lambda: ones(2).long() ** -1, RuntimeError, "negative"),
    (lambda: tg.exp([1.0]), TypeError, "Tensor"),
    (lambda: ones(6).reshape(4), RuntimeError, "6"),
    (lambda: ones(6).view(-1, -1), RuntimeError, None),
    (lambda: ones(2).expand(3), RuntimeError, "3"),
    (lambda: ones(2, 2).permute(0, 0), RuntimeError, None),
    (lambda: ones(2, 2, 2).t(), RuntimeError, "3"),
    (lambda: ones(2).sum(1), IndexError, "out of range"),
    (lambda: ones(2).size(1), IndexError, "out of range"),
    (lambda: ones(()).size(0), IndexError, None),
    (lambda: ones(2)[2], IndexError, "out of bounds"),
    (lambda: ones(2)[[0, 5]], IndexError, "5"),
    (lambda: ones(2)[0, 0], IndexError, "too many"),
    (lambda: ones(2)[ones(2)], IndexError, "indices"),
    (lambda: ones(2)[ones(3).bool()], IndexError, "3"),
    (lambda: ones(2).gather(0, labels([-1])), RuntimeError, "out of bounds"),
    (lambda: ones(2).masked_fill(ones(2), 0), RuntimeError, "bool"),
    (lambda: ones(2).clamp(), RuntimeError, "min"),
    (lambda: ones(2).item(), RuntimeError, "2 elements"),
    (lambda: float(ones(2)), ValueError, "one element"),
    (lambda: range(ones(())), TypeError, "integer"),
    (lambda: len(ones(())), TypeError, "0-d"),
    (lambda: list(ones(())), TypeError, "0-d"),
    (lambda: ones(-1), RuntimeError, "negative"),
    (lambda: tg.cat([ones(2, 2), ones(2, 3)]), RuntimeError, "2.*3"),
    (lambda: tg.stack([ones(2), ones(3)]), RuntimeError, "2.*3"),
    (lambda: tg.tensor([[1], [2, 3]]), ValueError, None),
    (lambda: tg.tensor(300, dtype=tg.uint8), RuntimeError, "overflow"),
    (lambda: tg.from_numpy([1]), TypeError, "list"),
    (lambda: tg.from_numpy(np.array(["a"])), TypeError, None),
    (lambda: tg.arange(0, 1, 0), RuntimeError, "step"),
    (lambda: tg.einsum("ij,jk", ones(2, 3), ones(2, 3)), RuntimeError, None),
    (lambda: nn.Linear(3, 2)(ones(5, 4)), RuntimeError, "5.*4"),
    (lambda: nn.BatchNorm1d(3)(ones(5, 4)), RuntimeError, "3"),
    (lambda: nn.BatchNorm1d(3)(ones(3)), ValueError, "2D"),
    (lambda: nn.LayerNorm(3)(ones(5, 4)), RuntimeError, "3"),
    (lambda: nn.Embedding(3, 2)(labels([-1])), IndexError, "out of"),
    (lambda: nn.Embedding(3, 2)(ones(1)), RuntimeError, None),
    (lambda: F.one_hot(labels([3]), 3), RuntimeError, None),
    (lambda: F.mse_loss(ones(2), ones(2), reduction="avg"), ValueError, "avg"),
    (lambda: F.cross_entropy(ones(2, 3), ones(2)), RuntimeError, "[Ll]ong"),
    (lambda: F.cross_entropy(ones(1, 3), labels([0]), ones(2)), RuntimeError, "weight"),
    (lambda: F.gelu(ones(1), approximate="fast"), RuntimeError, "approximate"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), ERRORS)
def test_errors(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


@pytest.mark.parametrize("layer", [nn.Linear(2, 2), nn.BatchNorm1d(2), nn.LayerNorm(2), nn.PReLU()], ids=repr)
def test_a_float64_input_to_a_float32_layer_says_how_to_convert_it(layer):
    with pytest.raises(RuntimeError, match=r"\.float\(\)"):
        layer(tg.from_numpy(np.ones((3, 2))))


@pytest.mark.parametrize(
    "call",
    [
        lambda: tg.add(ones(1), 1, out=ones(1)),
        lambda: ones(1).gather(0, labels([0]), sparse_grad=True),
        lambda: nn.Embedding(2, 2, sparse=True)(labels([0])),
        lambda: tg.optim.Adam([ones(1)], differentiable=True),
    ],
)
def test_unsupported_arguments_are_refused(call):
    with pytest.raises(NotImplementedError):
        call()


def test_an_operand_of_another_type_gets_its_reflected_operator():
    class Other:
        def __radd__(self, left):
            return "reflected"

        __rmul__ = __rmatmul__ = __radd__

    assert ones(1) + Other() == ones(1) * Other() == ones(1) @ Other() == "reflected"


def test_a_failed_write_changes_nothing():
    x = tg.zeros(3)
    with pytest.raises(IndexError):
        x[[0, 5]] = 1
    with pytest.raises(RuntimeError):
        x[:2] = ones(3)
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ x.mT,
        lambda x: x.sum(2),
        lambda x: x.mean(2),
        lambda x: x.softmax(-1),
        lambda x: x.cumsum(1),
        lambda x: tg.cat([x, x]),
        lambda x: F.layer_norm(x, (5,)),
        lambda x: x[0, 0, 0].expand(2, 5).double(),
    ],
)
def test_view_works_on_results_computed_from_a_transposed_input(function):
    out = function(tg.randn(2, 3, 4, 5).transpose(0, 1))
    assert out.view(-1).tolist() == out.flatten().tolist()


def test_a_short_list_of_index_tensors_has_one_for_each_dim():
    assert tg.arange(6).reshape(2, 3)[[tg.tensor([1]), tg.tensor([2])]].tolist() == [5]


def test_a_row_of_an_expanded_tensor_can_be_written():
    base = tg.zeros(1, 2)
    base.expand(3, 2)[0].add_(1)
    assert base.tolist() == [[1, 1]]


def test_comparison_is_elementwise_while_hashing_is_by_identity():
    a = tg.tensor([-1.0, 2.0], requires_grad=True)
    b = tg.tensor([-1.0, 2.0])
    assert (a == b).tolist() == [True, True]
    assert len({a, b, a}) == 2
    assert not (a > 0).requires_grad
    (a * (a > 0)).sum().backward()
    assert a.grad.tolist() == [0.0, 1.0]
    with pytest.raises(RuntimeError):
        bool(a == b)


def test_tensor_copies_an_array_while_from_numpy_shares_it():
    array = np.array([1.0, 2.0])
    copied, shared = tg.tensor(array), tg.from_numpy(array)
    array[0] = 9.0
    assert copied.tolist() == [1.0, 2.0]
    assert shared.tolist() == [9.0, 2.0]
    assert copied.dtype == tg.float64
    with pytest.raises(RuntimeError):
        tg.ones(2, requires_grad=True).numpy()


def test_methods_sharing_a_numpy_name_keep_their_own_meaning():
    x = tg.tensor([1.0, 3.0])
    assert x.var().item() == 2.0
    assert x.median().item() == 1.0
    assert x.repeat(2).tolist() == [1.0, 3.0, 1.0, 3.0]
    assert x.squeeze(0).tolist() == [1.0, 3.0]
    assert tuple(tg.ones(2, 3).transpose(0, 1).shape) == (3, 2)
    with pytest.raises(ValueError):
        x[::-1]
