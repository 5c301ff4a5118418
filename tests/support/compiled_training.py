import numpy as np

import tinygrad_np as tg
import tinygrad_np.nn.functional as F
from tinygrad_np import nn, optim

SCALE = 1.0


class Run:
    """A small training set-up that a test can disturb. Its step is `train_step`, unless the test gives another."""

    def __init__(self, optimizer=optim.Adam, **options):
        tg.manual_seed(0)
        self.model = nn.Sequential(
            nn.Linear(5, 19),
            nn.BatchNorm1d(19),
            nn.ELU(),
            nn.Dropout(0.3),
            nn.Linear(19, 19),
            nn.Tanh(),
            nn.Linear(19, 3),
        )
        self.model[0].bias = None  # under BatchNorm its gradient is only rounding, which Adam would magnify
        self.optimizer = optimizer(self.model.parameters(), **{"lr": 0.01, **options})
        self.x, self.y = tg.randn(12, 5), tg.randint(3, (12,))
        self.settings, self.array, self.factor = {"weight": 1.0}, np.ones(3, np.float32), 1.0

    def state(self):
        tensors = [*self.model.state_dict().values(), *(p.grad for p in self.model.parameters() if p.grad is not None)]
        tensors += [value for each in self.optimizer.state_dict()["state"].values() for value in each.values()]
        return [each.detach().numpy().copy() for each in (*tensors, tg.get_rng_state())]


def train_step(run):
    def step(x, y):
        run.optimizer.zero_grad()
        logits = run.model(x) * tg.from_numpy(run.array).to(x.dtype)
        loss = F.cross_entropy(logits, y) * (SCALE * run.settings["weight"] * run.factor)
        loss.backward()
        run.optimizer.step()
        return loss

    return step


def assert_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5, strict=True)


def compare(between=lambda run, at: None, make_step=train_step, make_run=Run, steps=12, **options):
    """Trains eagerly and compiled, calling `between` before each step. Returns the compiled step."""
    outcomes = []
    for wrap in (lambda step: step), tg.compile(**options):
        run = make_run()
        step, results = wrap(make_step(run)), []
        for at in range(steps):
            between(run, at)
            results.append(step(run.x, run.y))
        outcomes.append([each.detach().numpy() for each in results] + run.state())  # results must outlive later calls
    assert_same(*reversed(outcomes))
    return step


def halfway(change):
    return lambda run, at: change(run) if at == 6 else None


def set_item(container, key, value):
    container[key] = value
