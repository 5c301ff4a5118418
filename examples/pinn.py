"""A physics-informed net solves the heat equation u_t = u_xx / 10 on a rod, with no data but the equation.

The ends, x = 0 and x = 1, stay at 0, and the rod starts at sin(pi x). So u = sin(pi x) exp(-pi^2 t / 10).
"""

import argparse

import tinygrad_np as torch
from tinygrad_np import nn
from tinygrad_np.func import grad, vmap

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=1000)
args = parser.parse_args()

DIFFUSIVITY = 0.1
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))


def u(x, t):
    """The temperature at one point. Its form meets the start and the ends, whatever the net says."""
    return torch.sin(torch.pi * x) + t * x * (1 - x) * net(torch.stack([x, t]))[0]


def residual(x, t):
    u_t, u_xx = grad(u, argnums=1), grad(grad(u))
    return u_t(x, t) - DIFFUSIVITY * u_xx(x, t)


optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)
for step in range(1, args.steps + 1):
    loss = vmap(residual)(torch.rand(128), torch.rand(128)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    if step % 100 == 0:
        print(f"step {step}: mean squared residual {loss.item():.2e}")

x, t = torch.rand(2, 2000)
exact = torch.sin(torch.pi * x) * torch.exp(-DIFFUSIVITY * torch.pi**2 * t)
print(f"largest error {(vmap(u)(x, t) - exact).abs().max().item():.4f}")
