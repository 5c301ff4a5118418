import copy

import numpy as np
import pytest
import torch
from optimizer_cases import CASES, RECORDED, build, parameters, take_steps

import tinygrad_np as tg


@pytest.fixture(params=CASES)
def case(request):
    return request.param


def convert(value, lib):
    """A state dict with its tensors in `lib`."""
    if isinstance(value, dict):
        return {key: convert(item, lib) for key, item in value.items()}
    return lib.tensor(value.numpy().copy()) if hasattr(value, "numpy") else copy.deepcopy(value)


def assert_close(ours, theirs):
    for got, expected in zip(ours, theirs, strict=True):
        tolerance = 1e-5 if expected.dtype == np.float32 else 1e-7  # NAdam keeps a float32 product in both libraries
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)


def assert_same_state(ours, theirs):
    ours, theirs = ours.state_dict(), theirs.state_dict()
    assert ours["param_groups"] == theirs["param_groups"]
    assert {at: set(each) for at, each in ours["state"].items()} == {
        at: set(each) for at, each in theirs["state"].items()
    }
    for at, state in theirs["state"].items():
        assert_close([ours["state"][at][name].numpy() for name in state], [each.numpy() for each in state.values()])


def test_the_recorded_numbers_are_pytorchs(case):
    (found,) = take_steps(torch, build(torch, case, parameters(torch, [(2,)])), range(10))
    np.testing.assert_allclose(found, RECORDED[case], rtol=1e-10)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_step_for_step_with_odd_shapes_and_missing_gradients(case, dtype):
    # Among many float32 gradients, one cancels to rounding noise, and adaptive steps magnify that.
    large = (251, 263) if dtype == "float64" else (5, 7)

    def make(lib):
        params = parameters(lib, [(2, 3), (), (0, 2), large, (3, 2), (4,)], dtype)
        params[4].data = params[4].data.t()
        return build(lib, case, [{"params": params[:5]}, {"params": params[5:], "lr": 0.03}])

    def idle(step, position):
        return (step + position) % 4 == 0

    ours, theirs = make(tg), make(torch)
    for step in range(12):
        assert_close(take_steps(tg, ours, [step], idle), take_steps(torch, theirs, [step], idle))
    assert_same_state(ours, theirs)
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize(("source", "target"), [(tg, torch), (torch, tg)], ids=["to torch", "from torch"])
@pytest.mark.parametrize("steps", [0, 3])
def test_state_dicts_carry_over(case, source, target, steps):
    first = build(source, case, parameters(source))
    params = [target.nn.Parameter(target.tensor(each)) for each in take_steps(source, first, range(steps))]
    second = getattr(target.optim, CASES[case][0])(params)
    second.load_state_dict(convert(first.state_dict(), target))
    assert_close(take_steps(target, second, range(3, 9)), take_steps(source, first, range(3, 9)))


def rebind(optimizer, params):
    params[0].data = params[0].data * 2


def halve_state_in_place(optimizer, params):
    for value in optimizer.state[params[1]].values():
        value.mul_(0.5)


def replace_state(optimizer, params):
    optimizer.state[params[1]] = {name: value * 2 for name, value in optimizer.state[params[1]].items()}


def change_settings(optimizer, params):
    group = optimizer.param_groups[0]
    group.update({name: 0.25 for name in ("lr", "weight_decay") if name in group})
    group.update({"betas": (0.5, 0.7)} if "betas" in group else {})


def pause_momentum(optimizer, params):
    group = optimizer.param_groups[0]
    group.update({"momentum": 0} if "momentum" in group else {})


def reorder(optimizer, params):
    optimizer.param_groups[0]["params"].reverse()


def reload(optimizer, params):
    optimizer.load_state_dict(optimizer.state_dict())


@pytest.mark.parametrize(
    "edit", [rebind, halve_state_in_place, replace_state, change_settings, pause_momentum, reorder, reload]
)
def test_edits_between_steps(case, edit):
    def run(lib):
        params = parameters(lib)
        optimizer = build(lib, case, params)
        take_steps(lib, optimizer, range(4))
        edit(optimizer, params)
        return take_steps(lib, optimizer, range(4, 8))

    assert_close(run(tg), run(torch))


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
@pytest.mark.parametrize("case", ["SGD-0", "Adam-0"])
def test_a_parameter_listed_twice_steps_twice(case):
    def run(lib):
        return take_steps(lib, build(lib, case, parameters(lib, [(2,)]) * 2), range(3))

    assert_close(run(tg), run(torch))
