"""What `grad_fn` shows, hooks of nodes, modules and optimizers, and the layers built on hooks, beside PyTorch's."""

import copy
import pickle

import numpy as np
import pytest
import torch

import tinygrad_np as tg

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        np.testing.assert_allclose(tg.as_tensor(ours).detach().numpy(), theirs.detach().numpy(), 1e-4, 1e-5)
    elif isinstance(theirs, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert ours == theirs


def compare(program):
    def outcome(lib):
        lib.manual_seed(0)
        return list(program(lib))

    assert_same(outcome(tg), outcome(torch))


def operands(lib):
    return [lib.linspace(start, 0.9, 9).reshape(3, 3).requires_grad_() for start in (0.1, 0.3)]


UNARY = "abs acos asin asinh atan atanh cos cosh erf log log10 log2 sin sinh exp expm1 reciprocal relu rsqrt sqrt tan"
CALLS = [
    *(f"x.{name}()" for name in f"{UNARY} sigmoid tanh".split()),
    *(f"F.{name}(x)" for name in "gelu hardsigmoid hardswish logsigmoid mish silu softplus leaky_relu relu6".split()),
    *(f"x.{name}(y)" for name in "atan2 div logaddexp maximum minimum mul mm pow".split()),
    *(f"F.{name}(x, y.detach())" for name in "binary_cross_entropy huber_loss mse_loss smooth_l1_loss".split()),
    *(f"x.{name}(1)" for name in "amax amin logsumexp std var mean sum softmax log_softmax cumsum flip".split()),
    "x * 2", "x * x", "x * y.detach()", "x ** 2", "x.mv(y[0])", "x[0].dot(y[0])", "F.linear(x, y)", "x.permute(1, 0)",
    "F.linear(x, y, y[0])", "lib.cat([x, y], 1)", "lib.stack([x, y], 1)", "F.conv1d(x[None], y[..., None])",
    "F.embedding(lib.tensor([1]), x)",
]  # fmt: skip


@pytest.mark.parametrize("call", CALLS)
def test_saved_values_and_calling(call):
    ours, theirs = (eval(call, dict(zip("xy", operands(lib)), lib=lib, F=lib.nn.functional)) for lib in (tg, torch))
    names = [name for name in dir(ours.grad_fn) if name.startswith("_saved_")]
    assert names
    for name in names:
        assert_same(getattr(ours.grad_fn, name), getattr(theirs.grad_fn, name))
    seen = [], []
    for out, log in zip((ours, theirs), seen):
        out.grad_fn.register_hook(lambda *grads, log=log: log.append(grads))
        out.square().sum().backward(retain_graph=True)
    assert_same(*seen)
    grads = ours.grad_fn(2 * ours)
    assert_same(grads if isinstance(grads, tuple) else [grads], seen[1][0][0])


def doubled(grads):
    return tuple(None if each is None else 2 * each for each in grads)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("only_x", [False, True])
def test_hooks_of_nodes_and_leaves(create_graph, only_x):
    def program(lib):
        class Square(lib.autograd.Function):
            forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or x * x)
            backward = staticmethod(lambda ctx, g: 2 * g * ctx.saved_tensors[0])

        (x, y), log = operands(lib), []
        product = x * y[0]
        out, leaf = Square.apply(product), product.grad_fn.next_functions[0][0]
        for node in out.grad_fn, product.grad_fn, leaf:
            node.register_prehook(lambda grads: (grads[0] + 1,))
            node.register_hook(lambda grads, _: log.append(x.grad is None) or doubled(grads))
            node.register_prehook(lambda grads: 1 / 0).remove()
        for tensor in product, x:
            tensor.register_hook(lambda grad: 3 * grad)
        product.retain_grad()
        out.sum().backward(create_graph=create_graph, inputs=[x] if only_x else None)
        return x.grad, y.grad, product.grad, log, leaf.variable is x, x.grad.requires_grad

    compare(program)


@pytest.mark.parametrize("kind", ["backward_hook", "full_backward_pre_hook"])
@pytest.mark.parametrize("at", range(4))
def test_backward_hooks_of_modules(kind, at):
    def program(lib):
        nn, log = lib.nn, []
        model = nn.Sequential(nn.Conv1d(2, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(6, 2))
        getattr(model[at], f"register_{kind}")(lambda module, *grads: log.append(grads) or doubled(grads[0]))
        model(lib.rand(2, 2, 3)).square().sum().backward()
        return log, [each.grad for each in model.parameters()]

    compare(program)


@pytest.mark.parametrize("name", ["SGD", "LBFGS"])
def test_step_hooks(name):
    def program(lib):
        x, log = operands(lib)[0], []
        optimizer = getattr(lib.optim, name)([x], lr=0.01)

        def closure():
            optimizer.zero_grad()
            (loss := x.square().sum()).backward()
            return loss

        optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"closure": closure}))
        with optimizer.register_step_post_hook(lambda _, args, kwargs: log.append((len(args), [*kwargs], x.clone()))):
            optimizer.load_state_dict(optimizer.state_dict())
            yield optimizer.step()
            if name == "SGD":  # PyTorch's LBFGS doesn't survive a pickle
                pickle.loads(pickle.dumps(optimizer)).step(closure)
        yield optimizer.step(), log

    compare(program)


def trained(lib, model, *shape):
    optimizer = lib.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        optimizer.zero_grad()
        (model(lib.rand(shape)).sin() * model(lib.rand(shape))).mean().backward()
        optimizer.step()
    return model.eval()(lib.rand(shape)), copy.deepcopy(model.state_dict()), repr(model)


@pytest.mark.parametrize("layer", ["Conv1d", "ConvTranspose1d"])
@pytest.mark.parametrize("norm", ["weight_norm", "spectral_norm"])
@pytest.mark.parametrize("options", [{}, {"dim": None}, {"dim": 1}, {"name": "bias", "dim": 0}])
def test_derived_weights(layer, norm, options):
    def program(lib):
        model = getattr(lib.nn.utils, norm)(getattr(lib.nn, layer)(2, 3, 2), **options)
        yield trained(lib, model, 2, 2, 4)
        getattr(lib.nn.utils, f"remove_{norm}")(model, options.get("name", "weight"))
        yield trained(lib, model, 2, 2, 4)

    compare(program)


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.LazyLinear(3),
        lambda nn: copy.deepcopy(nn.LazyLinear(3, bias=False).double().float()),
        lambda nn: nn.DataParallel(nn.Linear(4, 2), device_ids=[0, 1]),
        lambda nn: nn.InstanceNorm1d(2, affine=True, track_running_stats=True),
    ],
)
def test_layers(make):
    def program(lib):
        model, other = make(lib.nn), make(lib.nn)
        other.load_state_dict(model.state_dict())
        yield repr(model), trained(lib, model, 3, 2, 4)
        other.load_state_dict(model.state_dict())
        yield trained(lib, other, 3, 2, 4)

    compare(program)


def test_unpack_sequence():
    def program(lib):
        rnn = lib.nn.utils.rnn
        return rnn.unpack_sequence(rnn.pack_sequence([lib.rand(n, 2) for n in (2, 3, 1)], enforce_sorted=False))

    compare(program)
