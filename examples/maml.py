"""MAML (Finn et al., 2017) learns weights from which one gradient step on ten points fits a new sine wave."""

import argparse

import tinygrad_np as torch
from tinygrad_np import nn
from tinygrad_np.func import functional_call, grad, vmap

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=3000)
args = parser.parse_args()

SHOTS, INNER_RATE = 10, 0.01
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(1, 40), nn.ReLU(), nn.Linear(40, 40), nn.ReLU(), nn.Linear(40, 1))
weights = dict(net.named_parameters())


def sample_tasks(count):
    """For each wave, points to adapt on and then points to be judged on."""
    amplitude, phase = 0.1 + 4.9 * torch.rand(count, 1, 1), torch.pi * torch.rand(count, 1, 1)
    x = 10 * torch.rand(2, count, SHOTS, 1) - 5
    y = amplitude * torch.sin(x + phase)
    return x[0], y[0], x[1], y[1]


def error(weights, x, y):
    return nn.functional.mse_loss(functional_call(net, weights, (x,)), y)


def error_after_adapting(x, y, x_query, y_query):
    slopes = grad(error)(weights, x, y)
    return error({name: weight - INNER_RATE * slopes[name] for name, weight in weights.items()}, x_query, y_query)


optimizer = torch.optim.Adam(net.parameters(), lr=0.005)
for step in range(1, args.steps + 1):
    loss = vmap(error_after_adapting)(*sample_tasks(16)).mean()
    optimizer.zero_grad()
    loss.backward()  # through the inner gradient step, so it takes second derivatives
    optimizer.step()
    if step % 500 == 0:
        print(f"step {step}: error {loss.item():.2f}")

tasks = sample_tasks(500)
before, after = error(weights, *tasks[2:]), vmap(error_after_adapting)(*tasks).mean()
print(f"error on new waves: {before.item():.2f} before adapting, {after.item():.2f} after one step")
