"""The same transforms on both libraries."""

import pytest
import torch

import tinygrad_np as tg
from tinygrad_np.core.trees import leaves

SETUP = """
lib.manual_seed(0)
nn, F, A = lib.nn, lib.nn.functional, lib.autograd.functional
globals().update({name: getattr(lib.func, name) for name in names})
x, y, w, s = (lib.randn(shape, dtype=lib.float64) for shape in [(4, 3), (4, 3), (3, 3), ()])
p = lib.randn(3, 3, dtype=lib.float64, requires_grad=True)
labels = lib.tensor([0, 2, 1, 1])
def f(v): return (v @ w).tanh() * v
def scalar(v): return f(v).pow(3).sum()
def net(): return nn.Sequential(nn.Conv1d(1, 2, 2), nn.ReLU(), nn.Flatten(), nn.Linear(4, 3)).double()
def loss(params, row, label): return F.cross_entropy(functional_call(model, params, row[None, None]), label[None])
def written(v):
    out = lib.zeros_like(v)
    out[1:] = v[:-1].exp()
    return out.mul_(v)
def twice(out):
    (first,) = lib.autograd.grad(out.sin().sum(), p, create_graph=True)
    return first, lib.autograd.grad(first.square().sum(), p)
class Cube(lib.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda v: v**3)
    setup_context = staticmethod(lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
    backward = staticmethod(lambda ctx, g: 3 * g * ctx.saved_tensors[0] ** 2)
model, q = net(), p.exp()
"""
CASES = """
grad(scalar)(x); grad_and_value(lambda a, b: ((a * b).sum(), {"a": a}), (0, -1), has_aux=True)(x, y)
grad(lambda d, k: (d["a"] * d["b"][0]).sum() * k)({"a": x, "b": [y, w]}, k=2); grad(lambda a: y.sum())(x)
grad(lambda a: a * grad(lambda b: a + b)(a))(s); grad(lambda a: a * grad(lambda b: a * b)(a))(s)
grad(grad(grad(lib.sin)))(s); grad(lambda a: (a @ p).sum())(x); lib.no_grad()(grad(lambda a: (a @ p).sum()))(x)
vjp(f, x)[1](y); vjp(lambda a, b: {"u": a * b, "v": b}, x, y)[1]({"u": x, "v": y}); jvp(f, (x,), (y,))
jvp(lambda a: (f(a), a), (x,), (y,), has_aux=True); jvp(lambda a: jvp(lambda b: a * b * b, (a,), (a,))[1], (s,), (s,))
jacrev(f)(x); jacfwd(f)(x); jacrev(f, chunk_size=5)(x); hessian(scalar)(x); jacrev(jacrev(f))(x[0])
jacrev(jacfwd(f))(x[0]); jacfwd(jacfwd(f))(x[0]); hessian(lambda a, b: (a * b).exp().sum(), (0, 1))(x[0], s)
jacrev(lambda a, b: ([a * b, b], a), (0, 1), has_aux=True)(x[0], s)
jacfwd(lambda d: [d["a"] * d["b"], d["b"]])({"a": w, "b": s})
jacfwd(lambda a: (a * a, a), has_aux=True)(s); vmap(jacrev(f))(x); jacrev(vmap(f))(x); vmap(hessian(scalar))(x)
hessian(f)(x); jacfwd(vmap(f))(x)
hessian(lambda a: vmap(scalar)(a).prod())(x); grad(lambda a: vmap(grad(scalar))(a).norm())(x)
vmap(vmap(lib.dot, (0, None)), (None, 0))(x, y); vmap(lambda a: vmap(lambda b: a * b)(a))(x); vmap(lib.sum, 1)(x)
vmap(lambda d: (d["a"] + d["b"], w), ({"a": 0, "b": None},), (-1, None))({"a": x, "b": s}); vmap(lambda a: w)(x)
vmap(f, chunk_size=3)(x); vmap(written)(x); vmap(jacrev(written))(x); vmap(lambda a, i: a[i])(x, labels)
vmap(lambda i: w[:, i])(labels); vmap(lambda a: vmap(lambda i: a[i])(labels))(x); vmap(Cube.apply)(x)
vmap(grad(lambda a: Cube.apply(a).sum()))(x); vmap(lambda a: a + lib.rand(3), randomness="same", chunk_size=2)(x)
vmap(lambda a: a + lib.rand(3), randomness="different")(x)
vmap(lambda a: lib.distributions.Normal(a, 1).log_prob(a))(x)
vmap(grad(loss), (None, 0, 0))(dict(model.named_parameters()), x, labels)
vmap(lambda state: functional_call(model, state, x[:, None]))(stack_module_state([net(), net()]))
twice(vmap(lambda a: a @ p + a @ q)(x)); twice(vmap(vmap(lambda b: b * q * p))(x @ p)); twice(jacrev(f)(x @ p))
twice(vmap(grad(lambda a: (a @ q).tanh().sum()))(x)); twice(jvp(f, (x @ p,), (y @ q,))[1])
jvp(lambda a: (a.argmax() * 1.0, a), (x,), (y,)); vmap(lambda a: a[a.argmax()])(x)
vmap(vmap(lambda a: lib.randn(20), randomness="different"), randomness="different")(x)
A.jvp(f, x, y); A.vjp(f, x, y); A.hvp(scalar, x, y); A.vhp(scalar, x, y); A.jvp(lambda a, b: (a * b, y), (x, y), (y, x))
A.hvp(lambda a, b: (a * b).exp().sum(), (x, y), (y, x)); A.jvp(lib.sin, s); twice(A.hvp(scalar, x @ p, y, True)[1])
A.jacobian(f, x, vectorize=True); A.jacobian(f, x, vectorize=True, strategy="forward-mode")
A.hessian(scalar, x, vectorize=True); twice(A.jacobian(f, x @ p, True, vectorize=True))
lib.autograd.grad(x @ p, p, lib.stack([x, y]), is_grads_batched=True)
"""
ERRORS = """
grad(f)(x); grad(scalar, 1)(x); grad(scalar, (0, 0))(x); grad(scalar, has_aux=True)(x); grad(lib.sum)(labels)
grad(scalar)(1.0); jvp(f, x, y); jvp(f, (x,), (w,)); vjp(f, x)[1](w); jvp(lambda a: w, (x,), (y,), strict=True)
vmap(lib.add)(x, w); vmap(f, 2)(x); vmap(f)(1.0); vmap(f, (0, 0))(x); vmap(lambda a: 1.0)(x); vmap(f, 0, None)(x)
vmap(lambda a: a.sum().item())(x); vmap(lambda a: a if a.sum() > -99 else -a)(x); vmap(lambda a: a[a > 0])(x)
vmap(lambda a: w.add_(a))(x); vmap(F.dropout)(x); vmap(lambda a: (a @ p).sum().backward())(x); vmap(f, chunk_size=0)
vmap(nn.BatchNorm1d(1).double())(x[..., None]); functional_call(model, {"0.weight": w}, x, strict=True)
"""


def listed(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


def outcome(lib, case):
    names = {"lib": lib, "names": tg.func.__all__}
    exec(SETUP, names)
    return eval(case, names)


@pytest.mark.filterwarnings("ignore")  # PyTorch's own, on its forward mode
@pytest.mark.parametrize("case", listed(CASES))
def test_results(case):
    for ours, theirs in zip(leaves(outcome(tg, case)), leaves(outcome(torch, case)), strict=True):
        torch.testing.assert_close(torch.tensor(ours.numpy(force=True)), theirs.detach())
        assert ours.requires_grad == theirs.requires_grad


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", listed(ERRORS))
def test_errors(case):
    with pytest.raises((RuntimeError, ValueError)) as theirs:
        outcome(torch, case)
    with pytest.raises(theirs.type):
        outcome(tg, case)
