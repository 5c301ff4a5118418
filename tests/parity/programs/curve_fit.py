"""Fits curves with raw tensors: by gradient descent, least squares, Newton's method, L-BFGS and a Gaussian process."""

import math

import torch

torch.manual_seed(2)
x = torch.linspace(-math.pi, math.pi, 60, device=torch.device("cpu"), dtype=torch.float)
y = torch.sin(x) + torch.normal(0, 0.05, size=x.shape)
design = x.unsqueeze(-1).pow(torch.tensor([0, 1, 2, 3]))

w = torch.randn((4,), requires_grad=True)
for step in range(100):
    loss = (design @ w - y).pow(2).mean()
    loss.backward()
    with torch.no_grad():
        w -= 2e-3 * w.grad
        w.grad.zero_()
    if step % 50 == 0:
        print(step, loss, loss.grad_fn.next_functions[0][0].name())
print(w, w.detach().numpy().round(3))
print(torch.linalg.lstsq(design, y.unsqueeze(1)).solution.T, torch.inverse(design.T @ design) @ design.T @ y)


def objective(v):
    return torch.mean((torch.mv(design, v) - y) ** 2)


hessian = torch.autograd.functional.hessian(objective, w)
print(w - torch.linalg.solve(hessian, torch.autograd.grad(objective(w), w)[0]).data, torch.diag(hessian))

params = torch.tensor([0.5, 0.8, 0.3], dtype=torch.float64, requires_grad=True)
optimizer = torch.optim.LBFGS([params], line_search_fn="strong_wolfe")


def closure():
    optimizer.zero_grad()
    amplitude, frequency, phase = params
    loss = torch.nn.functional.mse_loss(amplitude * torch.sin(frequency * x.double() + phase), y.double())
    loss.backward()
    return loss


optimizer.step(closure)
print(params, torch.trapezoid(y.abs(), x), torch.std_mean(y), torch.diff(y).abs().max(dim=0))

log_scale = torch.zeros(1, requires_grad=True)
kernel = torch.exp(-0.5 * torch.cdist(x[::4, None], x[::4, None]) ** 2 / log_scale.exp()) + 0.1 * torch.eye(15)
factor = torch.linalg.cholesky(kernel)
nll = 0.5 * y[::4].dot(torch.linalg.solve(kernel, y[::4])) + factor.diagonal().log().sum()
nll.backward()
print(nll, log_scale.grad, torch.logdet(kernel).item())
