import json
import pickle

import pytest

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.optim import lr_scheduler as s


def sgd(kind=None):
    weight = tg.zeros(1, requires_grad=True)
    weight.sum().backward()
    return (kind or tg.optim.SGD)([weight], lr=1.0)


def rates(scheduler, steps, *arguments):
    found = []
    for _ in range(steps):
        found += scheduler.get_last_lr()
        scheduler.optimizer.step()
        scheduler.step(*arguments)
    return found


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda o: s.StepLR(o, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
        (lambda o: s.MultiStepLR(o, [1, 3, 3], 0.5), [1, 0.5, 0.5, 0.125, 0.125]),
        (lambda o: s.ExponentialLR(o, 0.5), [1, 0.5, 0.25, 0.125, 0.0625]),
        (lambda o: s.ConstantLR(o, 0.5, 3), [0.5, 0.5, 0.5, 1, 1]),
        (lambda o: s.LinearLR(o, 0.25, 1, 3), [0.25, 0.5, 0.75, 1, 1]),
        (lambda o: s.PolynomialLR(o, 2, 2), [1, 0.25, 0, 0, 0]),
        (lambda o: s.LambdaLR(o, lambda step: step + 1), [1, 2, 3, 4, 5]),
        (lambda o: s.CosineAnnealingLR(o, 3), [1, 0.75, 0.25, 0, 0.25]),
        (lambda o: s.CosineAnnealingWarmRestarts(o, 1, 3), [1, 1, 0.75, 0.25, 1]),
        (lambda o: s.CyclicLR(o, 1, 3, 1, mode="triangular2"), [1, 3, 1, 2, 1]),
        (lambda o: s.OneCycleLR(o, 4, 5, None, None, 0.4, "linear", div_factor=4, final_div_factor=1), [1, 4, 3, 2, 1]),
        (lambda o: s.OneCycleLR(o, 5, 5, None, None, 0.2, "linear", div_factor=5, final_div_factor=1), [5, 4, 3, 2, 1]),
        (lambda o: s.SequentialLR(o, [s.ConstantLR(o, 0.1), s.ExponentialLR(o, 0.5)], [2]), [0.1, 0.1, 1, 0.5, 0.25]),
        (lambda o: s.ChainedScheduler([s.StepLR(o, 2, 0.5), s.ExponentialLR(o, 2)]), [1, 2, 2, 4, 4]),
    ],
)
def test_rates_with_a_checkpoint_half_way(make, expected):
    first, second = make(sgd()), make(sgd())
    before = rates(first, 2)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    assert before + rates(second, 3) == pytest.approx(expected)


def test_plateau_takes_a_loss_tensor():
    scheduler = s.ReduceLROnPlateau(sgd(), factor=0.5, patience=1, min_lr=0.3)
    assert rates(scheduler, 7, tg.ones((), requires_grad=True) * 2) == [1, 1, 1, 0.5, 0.5, 0.3, 0.3]


def test_a_callable_object_keeps_its_data():
    class Scale:
        def __init__(self, value):
            self.value = value

        def __call__(self, step):
            return self.value

    restored = s.LambdaLR(sgd(), Scale(1))
    restored.load_state_dict(pickle.loads(pickle.dumps(s.LambdaLR(sgd(), Scale(3)).state_dict())))
    assert rates(restored, 2) == [3, 3]


def test_warnings():
    scheduler = s.StepLR(sgd(), 1)
    with pytest.warns(UserWarning, match="before `optimizer.step"):
        scheduler.step()
    with pytest.warns(UserWarning, match="get_last_lr"):
        scheduler.get_lr()
    with pytest.warns(UserWarning, match="epoch parameter"):
        scheduler.step(2)


def test_no_warning_for_an_optimizer_with_its_own_step():
    class Idle(tg.optim.SGD):
        def step(self, closure=None):
            pass

    assert rates(s.ExponentialLR(sgd(Idle), 0.5), 3) == [1, 0.5, 0.25]


def test_errors_name_the_cause():
    scheduler = s.LambdaLR(sgd(), abs)
    scheduler.optimizer.add_param_group({"params": [tg.zeros(1, requires_grad=True)]})
    with pytest.raises(ValueError, match=r"param_groups\[1\] was added after"):
        rates(scheduler, 1)
    with pytest.raises(ValueError, match="another optimizer"):
        s.ChainedScheduler([s.StepLR(sgd(), 1), s.StepLR(sgd(), 1)])
    with pytest.raises(ValueError, match="cycle_momentum=False"):
        s.OneCycleLR(sgd(tg.optim.Adagrad), 1, 10)


def test_two_schedulers_on_one_optimizer_multiply_their_factors():
    opt = tg.optim.SGD([nn.Parameter(tg.zeros(1))], lr=1.0)
    halve = tg.optim.lr_scheduler.ExponentialLR(opt, gamma=0.5)
    drop = tg.optim.lr_scheduler.StepLR(opt, step_size=2, gamma=0.1)
    rates = []
    for _ in range(5):
        rates.append(opt.param_groups[0]["lr"])
        opt.step()
        halve.step()
        drop.step()
    assert rates == pytest.approx([1.0, 0.5, 0.025, 0.0125, 0.000625])


def test_sequential_schedule_applies_only_the_active_stage():
    opt = tg.optim.SGD([nn.Parameter(tg.zeros(1))], lr=1.0)
    warm = tg.optim.lr_scheduler.LinearLR(opt, start_factor=0.5, total_iters=2)
    hold = tg.optim.lr_scheduler.ConstantLR(opt, factor=0.25, total_iters=2)
    schedule = tg.optim.lr_scheduler.SequentialLR(opt, [warm, hold], milestones=[3])
    rates = []
    for _ in range(6):
        rates.append(opt.param_groups[0]["lr"])
        opt.step()
        schedule.step()
    assert rates == pytest.approx([0.5, 0.75, 1.0, 0.25, 0.25, 1.0])
