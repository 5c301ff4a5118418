"""What shares memory with what, and what a hook finds, as in PyTorch."""

import copy
import pickle

import pytest

import tinygrad_np as tg

torch = pytest.importorskip("torch")


def untracked_slice(lib, x):
    with lib.no_grad():
        return x, x[:2]


PAIRS = {
    "view": lambda lib, x: (x, x[:2]),
    "alias": lambda lib, x: (x, x.detach()),
    "parameters": lambda lib, x: (lib.nn.Parameter(x), lib.nn.Parameter(x)),
    "alias of a parameter": lambda lib, x: (p := lib.nn.Parameter(x), p.detach()),
    "view of a frozen parameter": lambda lib, x: (p := lib.nn.Parameter(x, False), p[:2]),
    "view under no_grad": lambda lib, x: untracked_slice(lib, x.requires_grad_()),
}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
@pytest.mark.parametrize("pair", PAIRS)
def test_copies_share_memory_where_pytorchs_do(pair, duplicate):
    def run(lib):
        first, second = duplicate(PAIRS[pair](lib, lib.zeros(4)))
        first.data.fill_(1)
        return second.tolist()

    assert run(tg) == run(torch)


@pytest.mark.parametrize("reload", [False, True])
def test_a_view_of_optimizer_state_stays_live(reload):
    def run(lib):
        params = [lib.ones(2, 2, requires_grad=True) for _ in range(4)]
        optimizer, views = lib.optim.Adam(params), None
        for chosen in [0, 1, 2, 3], [0, 2, 3], [1, 3], [0, 1, 2, 3]:
            for at, param in enumerate(params):
                param.grad = lib.ones(2, 2) if at in chosen else None
            optimizer.step()
            if reload and not views:
                optimizer.load_state_dict(optimizer.state_dict())
            views = views or [optimizer.state[param]["exp_avg"].numpy() for param in params]
        return [view[0, 0] for view in views]

    assert run(tg) == pytest.approx(run(torch))


@pytest.mark.parametrize("tied", [False, True])
def test_hooks_find_the_gradients_that_are_complete(tied):
    def run(lib):
        lib.manual_seed(0)
        model, seen = lib.nn.Sequential(*(lib.nn.Linear(2, 2) for _ in range(3))), []
        model[2].weight = model[0 if tied else 2].weight

        def look(*_):
            seen.extend(-1 if layer.weight.grad is None else layer.weight.grad.sum().item() for layer in model)

        for layer in model:
            layer.register_full_backward_hook(look)
        model[1].weight.register_hook(lambda grad: seen.append(-2))
        for _ in range(2):
            hidden = model(lib.ones(1, 2, requires_grad=True))
            hidden.register_hook(look)
            model[1](hidden).sum().backward()
        look()
        return seen

    assert run(tg) == pytest.approx(run(torch), abs=1e-6)
