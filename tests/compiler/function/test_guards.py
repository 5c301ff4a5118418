"""A change to what a compiled step reads takes effect. Never a stale number."""

import copy
import sys
import types

import pytest
from compiled_training import compare, halfway, set_item

import tinygrad_np as tg
from tinygrad_np import nn, optim

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras


def to_double(run):
    run.model.double()
    run.x = run.x.double()


def shorten(run):
    run.x, run.y = run.x[:7], run.y[:7]


def share_memory(run):
    run.model[6].weight.data = run.model[4].weight.data[:3]


def load_other_state(run):
    state = copy.deepcopy(run.optimizer.state_dict())
    state["state"][0]["exp_avg"].mul_(5)
    run.optimizer.load_state_dict(state)


CHANGES = {
    "short batch": shorten,
    "dtype": to_double,
    "layout": lambda run: setattr(run, "x", run.x.t().contiguous().t()),
    "new data": lambda run: run.x.mul_(2),
    "eval": lambda run: run.model.eval(),
    "eval of one layer": lambda run: run.model[3].eval(),
    "frozen": lambda run: run.model[4].weight.requires_grad_(False),
    "loaded": lambda run: run.model.load_state_dict({k: v * 2 for k, v in run.model.state_dict().items()}),
    "rebound": lambda run: setattr(run.model[4].weight, "data", tg.eye(19)),
    "shared": lambda run: setattr(run.model[4], "bias", run.model[1].bias),
    "shared memory": share_memory,
    "swapped layer": lambda run: set_item(run.model, 2, nn.ReLU()),
    "added layer": lambda run: run.model.append(nn.Tanh()),
    "dropout rate": lambda run: setattr(run.model[3], "p", 0.6),
    "alpha": lambda run: setattr(run.model[2], "alpha", 2.0),
    "momentum": lambda run: setattr(run.model[1], "momentum", 0.5),
    "patched forward": lambda run: setattr(run.model[5], "forward", tg.sigmoid),
    "forward hook": lambda run: run.model[2].register_forward_hook(lambda module, args, out: out * 2),
    "gradient hook": lambda run: run.model[4].weight.register_hook(lambda grad: grad.abs()),
    "attribute": lambda run: setattr(run, "factor", -1.0),
    "dict entry": lambda run: run.settings.update(weight=3.0),
    "array": lambda run: set_item(run.array, 1, 4.0),
    "ignored label": lambda run: set_item(run.y, 0, -100),
    "seed": lambda run: tg.manual_seed(5),
    "weight decay": lambda run: run.optimizer.param_groups[0].update(weight_decay=0.5),
    "amsgrad": lambda run: run.optimizer.param_groups[0].update(amsgrad=True),
    "optimizer state": load_other_state,
    "step count": lambda run: run.optimizer.state[run.model[0].weight]["step"].fill_(100),
    "cleared state": lambda run: run.optimizer.state.clear(),
    "other optimizer": lambda run: setattr(run, "optimizer", optim.SGD(run.model.parameters(), 0.1)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_in_the_middle_of_training_takes_effect_and_compiles_again(name):
    assert compare(halfway(CHANGES[name]), fullgraph=True).explain().replays >= 5


def test_a_global_changes(monkeypatch):
    step = compare(
        lambda run, at: monkeypatch.setattr("compiled_training.SCALE", -2.0 if at >= 6 else 1.0), fullgraph=True
    )
    assert step.explain().replays == 6


class Scaler:
    factor = 1.0
    __slots__ = ("shift",)

    @property
    def doubled(self):
        return 2 * self.factor

    def __call__(self, x):
        return x * self.doubled + self.shift


def test_closures_class_attributes_slots_modules_and_defaults_change(monkeypatch):
    config, scaler, power, offsets = types.ModuleType("config"), Scaler(), 1, [0.0]
    config.gain, scaler.shift = 1.0, 0.0

    def function(x, offsets=offsets):
        return scaler(x) ** power * getattr(config, "ga" + "in"[: power + 9]) + offsets[0]

    def raise_power():
        nonlocal power
        power = 2

    compiled, x = tg.compile(function, fullgraph=True), tg.arange(3.0)
    changes = [
        raise_power,
        lambda: monkeypatch.setattr(Scaler, "factor", 3.0),
        lambda: setattr(scaler, "shift", 1.0),
        lambda: setattr(config, "gain", 5.0),
        lambda: set_item(offsets, 0, 7.0),
        lambda: None,
    ]
    for change in changes:
        for _ in range(4):
            assert compiled(x).tolist() == function(x).tolist()
        change()
    assert compiled.explain().replays == 6


def test_names_that_appear_later_and_other_indirect_changes(monkeypatch):
    class Base:
        gain = 1.0

    class Config(Base):
        pass

    def helper(x):
        return x + 1

    weight, table, layer = nn.Parameter(tg.ones(3), False), {"a": 1.0, "b": 2.0}, nn.Tanh()

    def function(x):
        return layer(helper(x) * Config.gain * getattr(weight, "mask", 1) * next(iter(table.values())) / 99)

    changes = [
        lambda: setattr(Config, "gain", 2.0),
        lambda: setattr(weight, "mask", 3.0),
        lambda: set_item(table, "a", table.pop("a")),
        lambda: setattr(helper, "__code__", (lambda x: x + 2).__code__),
        lambda: monkeypatch.setattr(nn.Tanh, "forward", lambda self, x: x),
        lambda: None,
    ]
    compiled, x = tg.compile(function, fullgraph=True), tg.arange(3.0)
    for change in changes:
        for _ in range(4):
            assert tg.allclose(compiled(x), function(x))
        change()
    assert compiled.explain().replays == len(changes)


def test_an_import_inside_a_step_is_no_obstacle(tmp_path, monkeypatch):
    (tmp_path / "late_settings.py").write_text(
        "import time\nSTARTED, ROWS = time.time(), iter([])\nGAIN = next(ROWS, 2.0)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    @tg.compile(fullgraph=True)
    def scale(x):
        import late_settings

        return x * late_settings.GAIN

    assert [scale(tg.ones(())).item() for _ in range(4)] == [2] * 4
    sys.modules["late_settings"].GAIN = 3.0
    assert (scale(tg.ones(())).item(), scale.explain().replays) == (3, 1)
