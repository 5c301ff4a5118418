"""Sparse matrices multiply dense ones, wherever a graph network keeps them, and refuse the rest."""

import copy
import pickle

import pytest

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.testing import assert_close

DENSE = [[0.0, 2, 0], [0, 0, 0], [5, 0, -1]]


def matrix():
    return tg.sparse_coo_tensor([[2, 0, 2, 2], [0, 1, 2, 0]], [1.0, 2, -1, 4], (3, 3))


class Network(nn.Module):
    def __init__(self, adjacency, as_buffer=True):
        super().__init__()
        tg.manual_seed(0)
        self.linear = nn.Linear(2, 2)
        (self.register_buffer if as_buffer else self.__setattr__)("adjacency", adjacency)

    def forward(self, x):
        return tg.spmm(self.adjacency, self.linear(x)).tanh()


def test_entries_at_one_place_add_up():
    a = matrix()
    assert (a.shape, a.dtype, a.layout, a.is_sparse, a._nnz()) == ((3, 3), tg.float32, tg.sparse_coo, True, 4)
    assert a.to_dense().tolist() == a.t().to_dense().t().tolist() == DENSE
    for summed in a.coalesce(), tg.tensor(DENSE).to_sparse():
        assert (summed.indices().tolist(), summed.values().tolist()) == ([[0, 2, 2], [1, 0, 2]], [2, 5, -1])
    assert tg.sparse.FloatTensor(a._indices(), a._values(), a.shape).to_dense().tolist() == DENSE
    assert pickle.loads(pickle.dumps(a)).to_dense().tolist() == DENSE
    assert f"{a}".endswith("size=(3, 3), nnz=4, layout=torch.sparse_coo)")
    assert tg.zeros(2, 3).to_sparse().mm(tg.ones(3, 1)).tolist() == [[0], [0]]


@pytest.mark.parametrize("product", [tg.mm, tg.spmm, tg.sparse.mm, tg.matmul, lambda a, b: a @ b, lambda a, b: a.mm(b)])
def test_products_from_either_side(product):
    x = tg.arange(9.0).view(3, 3)
    assert_close(product(matrix(), x), tg.tensor(DENSE) @ x)
    assert_close(product(x, matrix()), x @ tg.tensor(DENSE))


@pytest.mark.parametrize(
    "use",
    [
        lambda a: a + 1, lambda a: tg.ones(3, 3) * a, lambda a: a[0], lambda a: a.sum(), lambda a: a @ a,
        lambda a: a.numpy(), lambda a: a.requires_grad_(), lambda a: nn.Parameter(a), lambda a: a @ tg.ones(2, 3, 3),
        lambda a: tg.cat([a, a]), lambda a: a.zero_(), lambda a: tg.ones(3).to_sparse(),
        lambda a: tg.ones(2, 2, requires_grad=True).to_sparse(),
    ],
)  # fmt: skip
def test_other_uses_are_refused(use):
    with pytest.raises(NotImplementedError, match="sparse"):
        use(matrix())


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: tg.sparse_coo_tensor([[0], [3]], [1.0], (3, 3)), "inconsistent"),
        (lambda: tg.sparse_coo_tensor([[0], [-1]], [1.0], (3, 3)), "negative"),
        (lambda: tg.sparse_coo_tensor([[0], [1]], [1.0, 2.0]), "don't fit"),
        (lambda: matrix() @ tg.ones(2, 2), "cannot be multiplied"),
        (lambda: matrix() @ tg.ones(3, 2).double(), "dtype"),
        (lambda: matrix().values(), "coalesce"),
        (lambda: matrix()._values().mul_(2), "read-only"),
    ],
)
def test_bad_input(use, message):
    with pytest.raises(RuntimeError, match=message):
        use()


def test_a_buffer_is_converted_copied_and_loaded():
    model, other, x = Network(matrix()).double(), Network(tg.eye(3).to_sparse()).double(), tg.ones(3, 2).double()
    other(x)
    other.load_state_dict(copy.deepcopy(model).state_dict())
    assert_close(other(x), Network(tg.tensor(DENSE)).double()(x))


def losses(convert, wrap, place):
    """Of training on a graph that changes on the way."""
    model, x = Network(convert(tg.tensor(DENSE)), place == "buffer"), tg.linspace(-1, 1, 6).view(3, 2)
    optimizer = tg.optim.SGD(model.parameters(), 0.01)

    @wrap
    def step(x, given):
        optimizer.zero_grad()
        loss = (model(x) if given is None else given @ model.linear(x)).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    found = []
    for at in range(16):
        if at == 8:
            model.adjacency.copy_(convert(tg.eye(3)))
        found.append(step(x, model.adjacency if place == "argument" else None))
    return tg.stack(found)


@pytest.mark.extras
@pytest.mark.filterwarnings("ignore:.*eager")
@pytest.mark.parametrize("place", ["buffer", "attribute", "argument"])
def test_a_compiled_step_trains_as_a_dense_one_does(place):
    assert_close(losses(tg.Tensor.to_sparse, tg.compile, place), losses(tg.clone, lambda step: step, place))


def test_fit_takes_a_model_with_a_sparse_buffer():
    x = tg.linspace(-1, 1, 6).view(3, 2)
    models = Network(matrix()), Network(tg.tensor(DENSE))
    for model in models:
        tg.train.fit(model, (x, x), nn.MSELoss(), epochs=5, shuffle=False)
    assert_close(models[0].linear.weight, models[1].linear.weight)
