"""In a module of its own, so that other processes can import it."""

import tinygrad_np as tg
from tinygrad_np import nn


class Job:
    """A model, its optimizer and a step, which all travel by pickle."""

    def __init__(self, seed, compiled, width=8):
        tg.manual_seed(seed)
        self.model = nn.Sequential(nn.Linear(4, width), nn.Tanh(), nn.Linear(width, width), nn.Linear(width, 1))
        self.optimizer = tg.optim.Adam(self.model.parameters())
        self.x = tg.randn(width, 4)
        self.step = tg.compile(self.eager_step, fullgraph=True, disable=not compiled)
        self.train(5)

    def eager_step(self, x):
        self.optimizer.zero_grad()
        loss = (self.model(x) - x[:, :1]).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss

    def train(self, steps=20):
        return [self.step(self.x).item() for _ in range(steps)][-1]
