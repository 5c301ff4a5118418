"""A list where a tensor belongs gets an error that says so, from every function and layer."""

import math

import pytest
from samples import SAMPLES

import tinygrad_np as tg
from tinygrad_np.nn import functional as F

TAKE_LISTS = "as_tensor", "nn.Identity", "Tensor.__getitem__"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "sample", [each for each in SAMPLES if not each.call and each.name not in TAKE_LISTS], ids=repr
)
def test_a_list_in_place_of_a_tensor_is_a_type_error(sample):
    """PyTorch's kernels raise TypeError too. Its Python layers stumble on a missing attribute before they get there."""
    for at in range(sample.name.startswith("Tensor."), len(sample.build(tg).inputs)):
        case = sample.build(tg)
        if case.inputs[at].ndim:  # a number can often stand for a 0-d tensor
            case.inputs[at] = case.inputs[at].tolist()
            with pytest.raises(TypeError):
                case.function(*case.inputs)


def test_normalize_refuses_out():
    with pytest.raises(NotImplementedError, match="out"):
        F.normalize(tg.ones(2, 2), 2.0, 1, 1e-12, tg.ones(2, 2))


def test_a_warning_points_at_the_users_line():
    with pytest.warns(UserWarning, match="broadcasting") as caught:
        F.mse_loss(tg.ones(2, 1), tg.ones(2))
    with pytest.warns(UserWarning, match="Implicit dimension") as more:
        F.softmax(tg.ones(2))
    assert {each.filename for each in [*caught, *more]} == {__file__}


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda x: x.inverse(), tg.linalg.LinAlgError, "Singular"),
        (lambda x: tg.linalg.cholesky(-x), tg.linalg.LinAlgError, "positive definite"),
        (lambda x: tg.linalg.svd(x * math.nan), tg.linalg.LinAlgError, "not finite"),
        (lambda x: tg.linalg.solve(x, tg.ones(3)), RuntimeError, "doesn't match"),
        (lambda x: x.topk(3), RuntimeError, "out of range"),
        (lambda x: x.scatter(1, tg.tensor([[-1]]), 0), RuntimeError, "out of bounds"),
        (lambda x: x.scatter_(1, tg.tensor([0]), 0), RuntimeError, "must fit"),
        (lambda x: x.index_add_(0, tg.tensor([0]), x), RuntimeError, "source of shape"),
        (lambda x: x.requires_grad_().index_fill_(0, tg.tensor([0]), 0), RuntimeError, "leaf"),
        (lambda x: (x - 1).multinomial(1), RuntimeError, "sum of probabilities"),
        (lambda x: (x * math.nan).multinomial(1), RuntimeError, "nan"),
        (lambda x: (x * 2).bernoulli(), RuntimeError, "in .0, 1."),
        (lambda x: x.quantile(2), RuntimeError, "in .0, 1."),
        (lambda x: x.unflatten(0, (3, -1)), RuntimeError, "multiply up"),
        (lambda x: x.to(tg.bfloat16), NotImplementedError, "bfloat16"),
        (lambda x: tg.FloatTensor(x.long()), TypeError, "float32"),
    ],
)
def test_mistakes_name_their_cause_and_change_nothing(mistake, error, words):
    x = tg.ones(2, 2)
    with pytest.raises(error, match=words):
        mistake(x)
    assert x.tolist() == [[1, 1], [1, 1]]
