import copy
import json

import numpy as np
import pytest
import torch

import tinygrad_np as tg

pytestmark = pytest.mark.filterwarnings("ignore:Detected call of", "ignore:The epoch parameter")


def cyclic(**options):
    return lambda s, o, **k: s.CyclicLR(o, [0.01, 0.02], 0.5, 3, **options, **k)


def one_cycle(**options):
    return lambda s, o, **k: s.OneCycleLR(o, [0.5, 0.2], **options, **k)


def custom(s, o, **k):
    class Noam(s.LRScheduler):
        def get_lr(self):
            return [base / (self._step_count + self.last_epoch) for base in self.base_lrs]

    return Noam(o, **k)


SINGLE = {
    "step": lambda s, o, **k: s.StepLR(o, 3, 0.5, **k),
    "multistep": lambda s, o, **k: s.MultiStepLR(o, [9, 0, 4, 4, 7], 0.5, **k),
    "constant": lambda s, o, **k: s.ConstantLR(o, total_iters=7, **k),
    "linear": lambda s, o, **k: s.LinearLR(o, **k),
    "linear to zero": lambda s, o, **k: s.LinearLR(o, 1.0, 0.0, 9, **k),
    "linear fractional": lambda s, o, **k: s.LinearLR(o, 0.1, 1.0, 7.5, **k),
    "exponential": lambda s, o, **k: s.ExponentialLR(o, 0.9, **k),
    "polynomial": lambda s, o, **k: s.PolynomialLR(o, 9, 2.5, **k),
    "lambda": lambda s, o, **k: s.LambdaLR(o, [lambda t: 1 / (t + 1), lambda t: 0.9**t], **k),
    "cosine": lambda s, o, **k: s.CosineAnnealingLR(o, 5, 0.01, **k),
    "cosine short": lambda s, o, **k: s.CosineAnnealingLR(o, 1, **k),
    "restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 4, **k),
    "restarts growing": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 2, 2, 0.01, **k),
    "cyclic": cyclic(),
    "cyclic halving": cyclic(step_size_down=5, mode="triangular2", base_momentum=[0.5, 0.6]),
    "cyclic exp": cyclic(mode="exp_range", gamma=0.9, cycle_momentum=False),
    "cyclic custom": cyclic(scale_fn=lambda x: 1 / x),
    "cyclic custom by step": cyclic(scale_fn=lambda x: 1 / (x + 1), scale_mode="iterations"),
    "one cycle": one_cycle(total_steps=24),
    "one cycle linear": one_cycle(epochs=5, steps_per_epoch=5, anneal_strategy="linear", cycle_momentum=False),
    "one cycle three": one_cycle(total_steps=24, three_phase=True, max_momentum=[0.9, 0.99], div_factor=5),
    "one cycle no rise": one_cycle(total_steps=24, pct_start=0.0),
    "custom": custom,
}


def sequential(names, milestones):
    return lambda s, o: s.SequentialLR(o, [ALL[name](s, o) for name in names], milestones)


def chained(*names):
    return lambda s, o: s.ChainedScheduler([ALL[name](s, o) for name in names])


ALL = {
    **SINGLE,
    **{f"warm-up, {name}": sequential(["linear", name], [4]) for name in SINGLE},
    **{f"{name}, cosine": sequential([name, "cosine"], [9]) for name in SINGLE},
    **{f"{name} with decay": chained(name, "exponential") for name in SINGLE},
    "milestone at 0": sequential(["constant", "linear", "step"], [0, 8]),
    "equal milestones": sequential(["constant", "linear", "step"], [3, 3]),
    "nested": sequential(["linear with decay", "cosine"], [8]),
}


def optimizer(lib, kind="SGD"):
    groups = [{"params": [lib.zeros(1, requires_grad=True)], "lr": lr} for lr in (0.1, 0.7)]
    return getattr(lib.optim, kind)(groups)


def trace(scheduler, arguments):
    rows = []
    for each in arguments:
        groups = scheduler.optimizer.param_groups
        momenta = [group["betas"][0] if "betas" in group else group["momentum"] for group in groups]
        rows.append([group["lr"] for group in groups] + scheduler.get_last_lr() + momenta)
        scheduler.step(*each)
    return rows


def compare(run):
    ours, theirs = (run(lib, lib.optim.lr_scheduler) for lib in (tg, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("name", ALL)
def test_rates_and_momenta(name, kind):
    compare(lambda lib, s: trace(ALL[name](s, optimizer(lib, kind)), [()] * 24))


@pytest.mark.parametrize("name", ALL)
def test_resuming_from_a_state_dict(name):
    def run(lib, s):
        first, second = ALL[name](s, optimizer(lib)), ALL[name](s, optimizer(lib))
        trace(first, [()] * 6)
        state = first.state_dict()
        second.load_state_dict(json.loads(json.dumps(state)) if lib is tg else copy.deepcopy(state))
        second.optimizer.load_state_dict(first.optimizer.state_dict())
        return trace(second, [()] * 12)

    compare(run)


@pytest.mark.parametrize("last_epoch", [0, 2, 6])
@pytest.mark.parametrize("name", SINGLE)
def test_resuming_from_last_epoch(name, last_epoch):
    def run(lib, s):
        first = SINGLE[name](s, optimizer(lib))
        trace(first, [()] * last_epoch)
        return trace(SINGLE[name](s, first.optimizer, last_epoch=last_epoch), [()] * 12)

    compare(run)


@pytest.mark.parametrize("name", SINGLE)
def test_jumping_to_an_epoch(name):
    jumps = [(3,), (), (11,), (), (1,), (0,), (), (6.5 if "restarts" in name else 6,), (), (), ()]
    compare(lambda lib, s: trace(SINGLE[name](s, optimizer(lib)), jumps))


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
@pytest.mark.parametrize("options", [{}, {"cooldown": 2, "min_lr": [0.01, 0.2]}, {"eps": 0.02}])
def test_plateau(mode, threshold_mode, options):
    metrics = [(value,) for value in [*np.random.default_rng(0).normal(size=60).cumsum(), np.nan, 0, 0]]
    settings = dict(mode=mode, factor=0.5, patience=1, threshold=0.2, threshold_mode=threshold_mode, **options)
    compare(lambda lib, s: trace(s.ReduceLROnPlateau(optimizer(lib), **settings), metrics))


@pytest.mark.parametrize(
    "make",
    [
        lambda s, o: s.StepLR("optimizer", 1),
        lambda s, o: s.StepLR(o, 1, last_epoch=3),
        lambda s, o: s.LRScheduler(o),
        lambda s, o: s.ConstantLR(o, 1.5),
        lambda s, o: s.LinearLR(o, 0),
        lambda s, o: s.LinearLR(o, end_factor=2),
        lambda s, o: s.LambdaLR(o, [abs]),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 2.0),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 0),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 2).step(-1),
        lambda s, o: s.CyclicLR(o, 0.1, 1, mode="square"),
        lambda s, o: s.OneCycleLR(o, 1),
        lambda s, o: s.OneCycleLR(o, 1, 10, pct_start=1),
        lambda s, o: s.OneCycleLR(o, 1, 10, anneal_strategy="exp"),
        lambda s, o: trace(s.OneCycleLR(o, 1, 10), [()] * 11),
        lambda s, o: s.ReduceLROnPlateau(o, factor=1),
        lambda s, o: s.ReduceLROnPlateau(o, "best"),
        lambda s, o: s.SequentialLR(o, [s.StepLR(o, 1)], [2]),
        lambda s, o: s.SequentialLR(o, ["step"], []),
        lambda s, o: s.ChainedScheduler([]),
        lambda s, o: s.ChainedScheduler([s.ReduceLROnPlateau(o)]),
    ],
)
def test_error_types(make):
    with pytest.raises((ValueError, TypeError, KeyError, NotImplementedError)) as theirs:
        make(torch.optim.lr_scheduler, optimizer(torch))
    with pytest.raises(theirs.type):
        make(tg.optim.lr_scheduler, optimizer(tg))
