"""Hooks, and the layers built on them, give the eager result in a compiled step."""

import copy
import pickle

import pytest

import tinygrad_np as tg
from tinygrad_np import nn

pytest.importorskip("llvmlite")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore:.*runs eagerly")]


def doubled(grads):
    return tuple(None if each is None else 2 * each for each in grads)


def leaf_node(parameter):
    return parameter.clone().grad_fn.next_functions[0][0]


def shrink(optimizer, args, kwargs):
    optimizer.param_groups[0]["params"][0].data.mul_(0.9)


CHANGES = {
    "pre-step": lambda model, optimizer, log: optimizer.register_step_pre_hook(shrink),
    "post-step": lambda model, optimizer, log: optimizer.register_step_post_hook(shrink),
    "step log": lambda model, optimizer, log: optimizer.register_step_post_hook(lambda *_: log.append(1)),
    "last op": lambda model, optimizer, log: model[2].register_backward_hook(lambda _, grads, __: doubled(grads)),
    "last op log": lambda model, optimizer, log: model[2].register_backward_hook(lambda *_: log.append(1)),
    "pre": lambda model, optimizer, log: model[2].register_full_backward_pre_hook(lambda _, grads: doubled(grads)),
    "leaf": lambda model, optimizer, log: leaf_node(model[3].bias).register_prehook(doubled),
    "leaf log": lambda model, optimizer, log: leaf_node(model[3].bias).register_hook(lambda *_: log.append(1)),
    "weight_norm": lambda model, optimizer, log: nn.utils.weight_norm(model[3]),
    "spectral_norm": lambda model, optimizer, log: nn.utils.spectral_norm(model[3]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_hook_that_comes_and_goes_between_replays(change):
    def outcome(wrap):
        tg.manual_seed(0)
        norm = nn.InstanceNorm1d(2, track_running_stats=True)
        model, log = nn.Sequential(nn.LazyLinear(4), norm, nn.Tanh(), nn.Linear(4, 1)), []
        optimizer = tg.optim.SGD(model.parameters(), lr=0.1)

        @wrap
        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        handle = None
        for turn in range(18):
            if turn in (5, 15):
                handle = CHANGES[change](model, optimizer, log) if turn == 5 or hasattr(handle, "remove") else None
            if turn == 11 and hasattr(handle, "remove"):
                handle.remove()
            step(tg.rand(3, 2, 5))
        return dict(model.state_dict()), log, step

    (got, log, step), (expected, expected_log, _) = outcome(tg.compile), outcome(lambda step: step)
    tg.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5)
    assert log == expected_log
    assert step._replays


def test_a_module_compiles_in_place_and_its_copies_are_their_own():
    model, x = nn.Linear(3, 2).requires_grad_(False), tg.rand(4, 3)
    expected = model(x)
    model.compile(fullgraph=True)
    for _ in range(5):
        tg.testing.assert_close(model(x), expected)
    assert model.forward._replays and list(model.state_dict()) == ["weight", "bias"]
    for twin in copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        twin.bias = nn.Parameter(model.bias + 1)
        tg.testing.assert_close(twin(x), expected + 1)
