import copy
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optimizer_cases import CASES, OWN, RECORDED, build, parameters, take_steps

import tinygrad_np as tg
from tinygrad_np import nn, optim

each_case = pytest.mark.parametrize("case", CASES)
each_optimizer = pytest.mark.parametrize("case", [f"{name}-2" for name in OWN])


def assert_same(ours, expected):
    for got, wanted in zip(ours, expected, strict=True):
        assert_allclose(got, wanted, rtol=1e-13, strict=True)


def test_every_optimizer_has_cases():
    classes = {
        name for name, each in vars(optim).items() if isinstance(each, type) and issubclass(each, optim.Optimizer)
    }
    assert classes - {"Optimizer", "LBFGS"} == set(OWN)


@each_case
def test_ten_steps_end_where_pytorch_does(case):
    (found,) = take_steps(tg, build(tg, case, parameters(tg, [(2,)])), range(10))
    assert_allclose(found, RECORDED[case], rtol=0, atol=1e-8 if "NAdam" in case else 1e-11)  # its float32 product


@each_optimizer
def test_parameters_move_together_as_each_would_alone(case):
    def run(idle):
        params = parameters(tg, [(3,), (301, 257), (), (0, 2), (2, 2), (70001,)])
        params[4].data = params[4].data.t()
        params[0].data = params[0].data.float()
        return take_steps(tg, build(tg, case, params), range(4), idle)

    def at_times(step, position):
        return (step + position) % 3 == 0

    for at, together in enumerate(run(at_times)):
        assert_same([together], [run(lambda step, position, at=at: position != at or at_times(step, position))[at]])


@each_case
def test_a_step_changes_neither_the_gradient_nor_what_the_parameter_shares(case):
    array = np.ones((3, 2))
    param = nn.Parameter(tg.from_numpy(array[:, 0]))
    optimizer, param.grad = build(tg, case, [param]), tg.full_like(param, 2)
    for _ in range(3):
        optimizer.step()
    assert param.grad.tolist() == [2, 2, 2]
    assert array[:, 0].tolist() == param.tolist() != array[:, 1].tolist() == [1, 1, 1]


def through_state_dict(optimizer):
    params = [nn.Parameter(param.detach().clone()) for param in optimizer.param_groups[0]["params"]]
    fresh = type(optimizer)(params)
    fresh.load_state_dict(optimizer.state_dict())
    return fresh


@each_case
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), through_state_dict])
def test_a_copy_goes_on_alike_and_apart(case, duplicate):
    optimizer = build(tg, case, parameters(tg))
    take_steps(tg, optimizer, range(3))
    twin = duplicate(optimizer)
    expected = take_steps(tg, build(tg, case, parameters(tg)), range(8))
    assert_same(take_steps(tg, twin, range(3, 8)), expected)
    assert_same(take_steps(tg, optimizer, range(3, 8)), expected)


@each_optimizer
def test_rebinding_data_and_clearing_the_state_starts_afresh(case):
    params = parameters(tg)
    optimizer = build(tg, case, params)
    first = take_steps(tg, optimizer, range(3))
    old = params[0].data
    for param, start in zip(params, parameters(tg)):
        param.data = start.data
    optimizer.state.clear()
    assert_same(take_steps(tg, optimizer, range(3)), first)
    assert_array_equal(old.numpy(), first[0])


def test_the_state_can_be_edited_in_place_or_replaced():
    params = parameters(tg, [(1,), (1,), (1,)])
    optimizer = optim.SGD(params, lr=1, momentum=0.5)
    for param in params:
        param.grad = tg.ones_like(param)
    optimizer.step()
    optimizer.state[params[0]]["momentum_buffer"].fill_(10)
    optimizer.state[params[1]]["momentum_buffer"] = tg.full_like(params[1], 20)
    optimizer.step()
    assert [optimizer.state[param]["momentum_buffer"].item() for param in params] == [6, 11, 1.5]


def test_a_step_counts_as_a_write():
    (param,) = parameters(tg, [(2,)])
    optimizer, loss = optim.SGD([param]), (param * param).sum()
    loss.backward(retain_graph=True)
    optimizer.step()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_groups_closures_and_zero_grad():
    a, b, c = (nn.Parameter(tg.zeros(1)) for _ in range(3))
    optimizer = optim.SGD([{"params": a}, {"params": [b], "lr": 2, "name": "head"}], lr=1)

    def closure():
        optimizer.zero_grad()
        loss = a + b + c + 7
        loss.backward()
        return loss

    with tg.no_grad():
        assert optimizer.step(closure).item() == 7
    optimizer.add_param_group({"params": [c]})
    optimizer.param_groups[0]["lr"] = 10
    optimizer.step(closure)
    assert (a.item(), b.item(), c.item()) == (-11, -4, -1)
    kept = a.grad
    optimizer.zero_grad(set_to_none=False)
    assert a.grad is kept
    assert kept.item() == 0


def test_a_subclass_written_for_pytorch():
    class Sign(optim.Optimizer):
        def __init__(self, params):
            super().__init__(params, {"lr": 0.5})

        @tg.no_grad()
        def step(self):
            for group in self.param_groups:
                for param in group["params"]:
                    self.state[param]["seen"] = self.state[param].get("seen", 0) + 1
                    param.add_(param.grad.sign(), alpha=-group["lr"])

    optimizer = Sign([nn.Parameter(tg.zeros(1))])
    assert take_steps(tg, optimizer, [0])[0].tolist() == [-0.5]
    assert optimizer.state_dict() == {"state": {0: {"seen": 1}}, "param_groups": [{"lr": 0.5, "params": [0]}]}


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda p: optim.SGD([]), ValueError),
        (lambda p: optim.SGD(p), TypeError),
        (lambda p: optim.SGD([p, 1]), TypeError),
        (lambda p: optim.SGD([{"params": {p}}]), TypeError),
        (lambda p: optim.SGD([p * 2]), ValueError),
        (lambda p: optim.SGD([{"params": p}, {"params": p}]), ValueError),
        (lambda p: optim.SGD([p], lr=-1), ValueError),
        (lambda p: optim.SGD([p], nesterov=True), ValueError),
        (lambda p: optim.Adam([p], betas=(0.9, 1.0)), ValueError),
        (lambda p: optim.AdamW([p], weight_decay=-1), ValueError),
        (lambda p: optim.Adadelta([p], rho=2), ValueError),
        (lambda p: optim.SGD([p]).load_state_dict(optim.SGD(parameters(tg)).state_dict()), ValueError),
    ],
)
def test_mistakes(mistake, error):
    with pytest.raises(error):
        mistake(nn.Parameter(tg.ones(1)))


def test_adagrad_has_ordinary_state_before_its_first_step():
    param = tg.ones(3, 2, requires_grad=True)
    state = tg.optim.Adagrad([param], initial_accumulator_value=2).state[param]["sum"]
    assert state.add_(1).tolist() == [[3, 3]] * 3 and state.is_contiguous()


def test_parameter_without_a_gradient_gets_no_momentum_or_decay():
    for make in (
        lambda ps: tg.optim.SGD(ps, lr=0.1, momentum=0.9, weight_decay=0.5),
        lambda ps: tg.optim.AdamW(ps, lr=0.1, weight_decay=0.5),
    ):
        busy, idle = nn.Parameter(tg.ones(1)), nn.Parameter(tg.ones(1))
        frozen = nn.Parameter(tg.ones(1), requires_grad=False)
        opt = make([busy, idle, frozen])
        (busy + idle + frozen).sum().backward()
        opt.step()
        opt.zero_grad()
        assert idle.grad is None
        busy.sum().backward()
        opt.step()
        assert idle.item() == pytest.approx(0.85)
        assert frozen.item() == 1.0


def test_sgd_momentum_starts_from_an_undamped_copy_of_the_gradient():
    w = nn.Parameter(tg.zeros(1))
    opt = tg.optim.SGD([w], lr=1.0, momentum=0.5, dampening=0.75)
    path = []
    for _ in range(3):
        opt.zero_grad(set_to_none=False)
        (4 * w).sum().backward()
        opt.step()
        path.append(w.item())
        assert w.grad.item() == 4.0
    assert path == [-4.0, -7.0, -9.5]


def test_adam_resumes_from_a_checkpoint_with_its_moments_and_step():
    w = nn.Parameter(tg.zeros(1))
    opt = tg.optim.Adam([w], lr=1.0, betas=(0.5, 0.5))
    w.grad = tg.tensor([7.0])
    opt.step()
    file = io.BytesIO()
    tg.save({"w": w.detach(), "opt": opt.state_dict()}, file)
    file.seek(0)
    saved = tg.load(file)
    restored = nn.Parameter(saved["w"])
    fresh = tg.optim.Adam([restored], lr=0.001)
    fresh.load_state_dict(saved["opt"])
    restored.grad = tg.tensor([-1.0])
    fresh.step()
    assert restored.item() == pytest.approx(-1.404226, abs=1e-5)


def test_lbfgs_finds_the_bottom_of_the_rosenbrock_valley():
    x = tg.tensor([-1.2, 1.0], dtype=tg.float64, requires_grad=True)
    optimizer = tg.optim.LBFGS([x], max_iter=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2
        loss.backward()
        return loss

    assert optimizer.step(closure).item() == pytest.approx(24.2)
    assert x.tolist() == pytest.approx([1, 1], abs=1e-4)
