import torch
from torchdiffeq import odeint, odeint_adjoint


class Field(torch.nn.Linear):
    def forward(self, t, y):
        return super().forward(y).tanh()


torch.manual_seed(0)
field, start, times = Field(2, 2), torch.randn(3, 2), torch.linspace(0, 1, 5)
for method in "dopri5 dopri8 bosh3 adaptive_heun euler midpoint rk4 explicit_adams implicit_adams".split():
    for solve in odeint, odeint_adjoint:
        field.zero_grad()
        end = solve(field, start, times, method=method, rtol=1e-5, atol=1e-5)[-1]
        end.sum().backward()
        print(method, end[0].tolist(), field.weight.grad.norm().item())
print(odeint(lambda t, y: (y[1], -y[0]), (torch.ones(1), torch.zeros(1)), times.flip(0)))
