"""What a Module's subclass may override, call through `super()`, and name its own attributes."""

import copy
import pickle

import pytest

import tinygrad_np as tg
from tinygrad_np import nn, optim


class Counted(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.seen = []

    def get_extra_state(self):
        return self.seen

    def set_extra_state(self, state):
        self.seen[:] = state


def test_extra_state_travels_and_is_missed():
    source, target = nn.Sequential(Counted()), nn.Sequential(Counted())
    source[0].seen.append(7)
    target.load_state_dict(source.state_dict())
    assert target[0].seen == [7]
    assert target.load_state_dict(nn.Sequential(nn.Linear(2, 2)).state_dict(), False) == (["0._extra_state"], [])


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("first", [Counted, lambda: nn.Linear(2, 2)])
def test_a_failed_load_changes_nothing(first, assign):
    model, state = nn.Sequential(first(), nn.Linear(2, 2)), nn.Sequential(first(), nn.Linear(2, 3)).state_dict()
    state.get("0._extra_state", []).append(7)
    weight, before = model[0].weight, copy.deepcopy(model.state_dict())
    with pytest.raises(RuntimeError, match="size mismatch for 1.weight"):
        model.load_state_dict(state, assign=assign)
    assert model[0].weight is weight and repr(model.state_dict()) == repr(before)


def test_a_loading_override_runs_once_with_the_version_and_sees_the_new_values():
    seen = []

    class Renamed(nn.Linear):
        _version = 3

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            state[prefix + "bias"] = state.pop(prefix + "beta")
            super()._load_from_state_dict(state, prefix, metadata, *rest)
            seen.append((metadata["version"], self.bias.item()))

    model = nn.Sequential(Renamed(1, 1))
    state = model.state_dict()
    state["0.beta"] = tg.ones_like(state.pop("0.bias"))
    model.load_state_dict(state)
    assert seen == [(3, 1.0)] and "0.beta" in state


def test_state_dict_hooks():
    model, calls = nn.Linear(1, 1), []
    model.register_state_dict_pre_hook(lambda module, prefix, keep_vars: calls.append(prefix))
    model.register_state_dict_post_hook(lambda module, state, prefix, _: state.update(b=state.pop("bias"), more=1))
    model.register_load_state_dict_pre_hook(lambda module, state, *_: state.update(bias=state.pop("b") + 1))
    model.register_load_state_dict_post_hook(lambda module, keys: keys.unexpected_keys.remove("more"))
    before = model.bias.item()
    model.load_state_dict(model.state_dict())
    assert calls == [""] and model.bias.item() == pytest.approx(before + 1)


def test_getattr_sees_the_members_and_finds_them_through_super():
    class Doubling(nn.Linear):
        def __getattr__(self, name):
            found = super().__getattr__(name)
            return found * 2 if name == "weight" else found

    layer = copy.deepcopy(Doubling(1, 1, bias=False))
    assert layer(tg.ones(1)).item() == 2 * layer.state_dict()["weight"].item()
    assert not hasattr(layer, "absent")


def test_a_wrapper_delegates_through_modules_getattr():
    class Wrapper(nn.Module):
        def __getattr__(self, name):
            try:
                return nn.Module.__getattr__(self, name)
            except AttributeError:
                return getattr(self.inner, name)

    wrapper = Wrapper()
    wrapper.inner = nn.Linear(3, 1)
    assert wrapper.in_features == 3 and wrapper.get_parameter("inner.bias") is wrapper.bias


def test_getstate_gives_a_copy_and_a_shallow_copy_has_its_own_members():
    class Cached(nn.Linear):
        def __getstate__(self):
            state = super().__getstate__()
            del state["cache"]
            return state

    model = Cached(1, 1)
    model.cache = [1]
    for twin in copy.copy(model), copy.deepcopy(model):
        twin.gain = nn.Parameter(tg.ones(1))
        assert not hasattr(twin, "cache")
    assert model.cache == [1] and list(model.state_dict()) == ["weight", "bias"]


def test_hook_tables_hold_the_hooks_and_are_apart():
    model, calls = nn.Linear(2, 1), []
    model.register_forward_hook(print)
    model.register_full_backward_hook(lambda *_: calls.append(1))
    assert list(model._forward_hooks.values()) == [print]
    model._forward_hooks.clear()
    model(tg.ones(2, requires_grad=True)).backward()
    assert calls == [1]


class Named(nn.ReLU):
    def __init__(self):
        super().__init__()
        self._names, self._settings, self._function, self._non_persistent = ["a"], {"b": 1}, None, 2

    _describe = _register = _named = None


def test_a_modules_own_private_names_are_harmless():
    model = pickle.loads(pickle.dumps(Named()))
    assert (model(-tg.ones(1)).item(), repr(model), model._names, model._settings) == (0, "Named()", ["a"], {"b": 1})


@pytest.mark.parametrize(
    ("base", "name"),
    [
        (nn.Linear, "_call_impl"), (nn.LSTM, "check_input"), (optim.Adam, "_init_group"), (optim.LBFGS, "_add_grad"),
        (tg.Tensor, "__torch_function__"), (nn.Parameter, "__torch_dispatch__"), (tg.Tensor, "_view"),
    ],
)  # fmt: skip
def test_an_override_that_would_be_ignored_is_refused(base, name):
    mixin = type("Mixin", (), {name: lambda *_: None})
    for bases, members in ((base,), {name: lambda *_: None}), ((mixin, base), {}):
        with pytest.raises(NotImplementedError, match=name):
            type("Own", bases, members)
