"""The contract of compile(): the eager result, or an eager run with one warning. Never a stale number."""

import copy
import functools
import itertools
import logging
import pickle
import random
import sys
import threading
import time
import types
import warnings

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn, optim
from tinygrad_np.compiler import CompileError, CompileWarning
from tinygrad_np.compiler.function.compiled import MAX_VARIANTS
from tinygrad_np.core import state
from tinygrad_np.nn import functional as F

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras

SCALE = 1.0


class Run:
    """A small training set-up that a test can disturb. Its step is `train_step`, unless the test gives another."""

    def __init__(self, optimizer=optim.Adam, **options):
        tg.manual_seed(0)
        self.model = nn.Sequential(
            nn.Linear(5, 19),
            nn.BatchNorm1d(19),
            nn.ELU(),
            nn.Dropout(0.3),
            nn.Linear(19, 19),
            nn.Tanh(),
            nn.Linear(19, 3),
        )
        self.model[0].bias = None  # under BatchNorm its gradient is only rounding, which Adam would magnify
        self.optimizer = optimizer(self.model.parameters(), **{"lr": 0.01, **options})
        self.x, self.y = tg.randn(12, 5), tg.randint(3, (12,))
        self.settings, self.array, self.factor = {"weight": 1.0}, np.ones(3, np.float32), 1.0

    def state(self):
        tensors = [*self.model.state_dict().values(), *(p.grad for p in self.model.parameters() if p.grad is not None)]
        tensors += [value for each in self.optimizer.state_dict()["state"].values() for value in each.values()]
        return [each.detach().numpy().copy() for each in (*tensors, tg.get_rng_state())]


def train_step(run):
    def step(x, y):
        run.optimizer.zero_grad()
        logits = run.model(x) * tg.from_numpy(run.array).to(x.dtype)
        loss = F.cross_entropy(logits, y) * (SCALE * run.settings["weight"] * run.factor)
        loss.backward()
        run.optimizer.step()
        return loss

    return step


def assert_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5, strict=True)


def compare(between=lambda run, at: None, make_step=train_step, make_run=Run, steps=12, **options):
    """Trains eagerly and compiled, calling `between` before each step. Returns the compiled step."""
    outcomes = []
    for wrap in (lambda step: step), tg.compile(**options):
        run = make_run()
        step, results = wrap(make_step(run)), []
        for at in range(steps):
            between(run, at)
            results.append(step(run.x, run.y))
        outcomes.append([each.detach().numpy() for each in results] + run.state())  # results must outlive later calls
    assert_same(*reversed(outcomes))
    return step


def halfway(change):
    return lambda run, at: change(run) if at == 6 else None


OPTIMIZERS = [
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.5, "dampening": 0.3, "maximize": True}),
    (optim.Adagrad, {"lr_decay": 0.1}),
    (optim.Adadelta, {}),
    (optim.RMSprop, {"momentum": 0.5, "centered": True}),
    (optim.Adam, {"amsgrad": True, "weight_decay": 0.1}),
    (optim.AdamW, {}),
    (optim.Adamax, {}),
    (optim.NAdam, {}),
    (optim.RAdam, {}),
]


@pytest.mark.parametrize("dtype", [tg.float32, tg.float64])
@pytest.mark.parametrize(("optimizer", "options"), OPTIMIZERS)
def test_every_optimizer_runs_as_one_stretch_of_native_code(optimizer, options, dtype):
    def make_run():
        run = Run(optimizer, **options)
        run.model.to(dtype)
        run.x = run.x.to(dtype)
        return run

    report = compare(make_run=make_run, fullgraph=True).explain()
    assert report.replays == 9
    assert "NumPy" not in str(report)


def test_a_scheduler_changes_rates_and_betas_without_new_code():
    def schedule(run, at):
        if at == 0:
            run.scheduler = optim.lr_scheduler.OneCycleLR(run.optimizer, 0.05, total_steps=20)
        else:
            run.scheduler.step()

    assert [calls for calls, _ in compare(schedule, fullgraph=True).explain().variants] == [9]


def set_item(container, key, value):
    container[key] = value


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
    step = compare(lambda run, at: monkeypatch.setitem(globals(), "SCALE", -2.0 if at >= 6 else 1.0), fullgraph=True)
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


def test_a_step_that_sets_the_mode_alternates_with_evaluation():
    def make_step(run):
        plain = train_step(run)
        return lambda x, y: run.model.train() and plain(x, y)

    def evaluate(run, at):
        assert run.model[3].training
        run.model.eval()

    assert compare(evaluate, make_step, fullgraph=True).explain().replays == 9


def test_two_heads_take_turns_with_one_optimizer():
    def make_step(run):
        heads = nn.ModuleList([nn.Linear(3, 3), nn.Linear(3, 3)])
        run.optimizer = optim.Adam([*run.model.parameters(), *heads.parameters()])

        def step(x, y):
            run.optimizer.zero_grad()
            loss = F.cross_entropy(heads[run.head](run.model(x)), y)
            loss.backward()
            run.optimizer.step()
            return loss

        return step

    step = compare(lambda run, at: setattr(run, "head", at % 2), make_step, steps=20, fullgraph=True)
    assert step.explain().replays >= 12


def test_a_hidden_state_is_carried_but_a_live_graph_is_never_cut():
    cell = nn.Linear(2, 2)

    def step(h, cut):
        cell.zero_grad()
        h = cell(h.detach() if cut else h).tanh()
        h.sum().backward()
        return h

    compiled, ours, theirs = tg.compile(step), tg.ones(2), tg.ones(2)
    for _ in range(7):
        ours, theirs = compiled(ours, True), step(theirs, True)
    assert tg.allclose(ours, theirs) and compiled.explain().replays == 3
    with pytest.warns(CompileWarning, match="graph of an argument"):
        for _ in range(5):
            leaf = tg.ones(2, requires_grad=True)
            compiled(leaf * 2, False)
            assert leaf.grad is not None


def test_a_returned_alias_of_state_stays_one():
    total = tg.zeros(())
    add = tg.compile(lambda x: total.add_(x).detach(), fullgraph=True)
    assert [each.item() for each in [add(tg.ones(())) for _ in range(6)]] == [6] * 6


def with_extra(action):
    def make_step(run):
        plain, run.log, run.calls, run.batches = train_step(run), [], 0, itertools.count()

        def step(x, y):
            loss = plain(x, y)
            return action(run, loss)

        return step

    return make_step


def count_calls(run, loss):
    run.calls += 1
    return loss * run.calls


def decay_rate(run, loss):
    rate = run.optimizer.param_groups[0]["lr"]
    run.optimizer.param_groups[0]["lr"] = 0.5
    run.optimizer.step()
    run.optimizer.param_groups[0]["lr"] = rate
    return loss


def reseed(run, loss):
    tg.manual_seed(3)
    return loss


@functools.cache
def cached_gain():
    return 2.0


OBSTACLES = {
    "cached": lambda run, loss: loss * cached_gain(),
    "value": lambda run, loss: loss * 2 if loss > 1 else loss,
    "value ": lambda run, loss: loss * loss.item(),
    "value  ": lambda run, loss: tg.from_numpy(loss.detach().numpy() * np.ones(1, np.float32)),
    "print": lambda run, loss: print("step") or loss,
    r"sys\.stderr": lambda run, loss: sys.stderr.write("") and loss or loss,
    "time": lambda run, loss: loss * (time.time() > 0),
    "it (calls|uses)": lambda run, loss: logging.getLogger("test").error("step") or loss,
    r"changes run\.log": lambda run, loss: run.log.append(1) or loss,
    r"changes run\.calls": count_calls,
    r"np\.random": lambda run, loss: loss * np.random.rand(),
    "random": lambda run, loss: loss * random.random(),
    "count": lambda run, loss: loss * next(run.batches),
    "seeds": reseed,
    "changes the optimizer's lr": decay_rate,
    "warn": lambda run, loss: warnings.warn("step", FutureWarning, stacklevel=1) or loss,
}


@pytest.mark.filterwarnings("ignore:step$")
@pytest.mark.parametrize("reason", OBSTACLES)
def test_what_cannot_be_replayed_runs_eagerly_with_one_warning_that_gives_the_line(reason):
    def seed_others(run, at):
        np.random.seed(at)
        random.seed(at)

    action = OBSTACLES[reason]
    with pytest.warns(CompileWarning, match=reason.strip()) as caught:
        step = compare(seed_others, with_extra(action))
    (warning,) = [each for each in caught if each.category is CompileWarning]
    assert (warning.filename, step.explain().replays) == (__file__, 0)
    assert f"{__file__}:{warning.lineno}" in str(warning.message)
    if "changes" not in reason:
        assert warning.lineno - action.__code__.co_firstlineno in (0, 1)
    with pytest.raises(CompileError, match=reason.strip()):
        compare(seed_others, with_extra(action), fullgraph=True)


def test_a_value_that_changes_at_every_call_is_given_up_on():
    with pytest.warns(CompileWarning, match=r"run\.factor keeps changing"):
        compare(lambda run, at: setattr(run, "factor", 1 + at / 100), steps=40)


@pytest.mark.parametrize("set_to_none", [True, False])
def test_gradients_accumulate_over_several_calls(set_to_none):
    def make_step(run):
        def step(x, y):
            loss = F.cross_entropy(run.model(x), y)
            loss.backward()
            return loss

        return step

    def update(run, at):
        if at and at % 3 == 0:
            run.optimizer.step()
            run.optimizer.zero_grad(set_to_none)

    assert compare(update, make_step, steps=26, fullgraph=True).explain().replays >= 14


def test_kept_gradients_are_not_overwritten():
    kept = []
    compare(lambda run, at: kept.append(run.model[0].weight.grad), fullgraph=True)
    assert_same([each.numpy() for each in kept[13:]], [each.numpy() for each in kept[1:12]])


class Cube(tg.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0] ** 2 * grad


class SignDescent(optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @tg.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                average = self.state[p].setdefault("average", tg.zeros_like(p))
                average.mul_(0.5).add_(p.grad, alpha=0.5)
                p.sub_(average.tanh(), alpha=group["lr"])


def test_an_optimizer_written_with_tensor_ops_compiles_and_follows_its_rate():
    change = halfway(lambda run: run.optimizer.param_groups[0].update(lr=0.5))
    assert compare(change, make_run=lambda: Run(SignDescent), fullgraph=True).explain().replays == 6


def test_two_optimizers_a_gradient_penalty_a_custom_function_and_clipping():
    def make_step(run):
        generator = nn.Linear(2, 5, bias=False)
        other = optim.RMSprop(generator.parameters())

        def step(x, y):
            run.optimizer.zero_grad()
            x = x.clone().requires_grad_()
            (slope,) = tg.autograd.grad(run.model(x).square().sum(), x, create_graph=True)
            (slope.norm() + Cube.apply(run.model(x)).mean()).backward()
            nn.utils.clip_grad_norm_(run.model.parameters(), 0.5)
            run.optimizer.step()
            other.zero_grad()
            fake = run.model(generator(tg.randn(12, 2))).sigmoid()
            loss = F.binary_cross_entropy(fake, tg.ones_like(fake))
            loss.backward()
            other.step()
            return loss

        return step

    assert compare(make_step=make_step, fullgraph=True).explain().replays == 9


@pytest.mark.parametrize("label", [3, -1, 2**40, -(2**63)])
def test_a_bad_label_raises_the_eager_error_and_leaves_what_eager_leaves(label):
    def fail_once(run, at):
        if at == 6:
            weights = [p.detach().clone() for p in run.model.parameters()]
            with pytest.raises(IndexError, match=f"Target {label} is out of bounds"):
                run.step(run.x, tg.full((12,), label))
            assert all(map(tg.equal, weights, run.model.parameters()))

    outcomes = []
    for wrap in (lambda step: step), tg.compile(fullgraph=True):
        run = Run()
        run.step = wrap(train_step(run))
        for at in range(9):
            fail_once(run, at)
            run.step(run.x, run.y)
        outcomes.append(run.state())
    assert_same(*outcomes)
    assert run.step.explain().replays == 5


def test_a_bad_index_after_a_write_undoes_the_write_before_the_eager_run():
    table, total = tg.arange(4.0), tg.zeros((), dtype=tg.int64)

    @tg.compile(fullgraph=True)
    def look_up(step):
        return table[total.add_(step).reshape(1)]

    assert [look_up(tg.tensor(step)).item() for step in (0, 0, 0, 1, 2, -7)] == [0, 0, 0, 1, 3, 0]
    with pytest.raises(IndexError):
        look_up(tg.tensor(10**9))
    assert total.item() == 10**9 - 4
    assert look_up.explain().replays == 3


@pytest.mark.parametrize("poison", [float("nan"), float("inf"), 1e30])
def test_nan_and_infinity_come_out_as_they_do_eagerly(poison):
    compare(halfway(lambda run: set_item(run.x, (0, 0), poison)), steps=8, fullgraph=True)


def test_results_keep_their_structure_and_look_as_in_eager_mode():
    w = tg.ones(2, requires_grad=True)

    def function(batch, scale=1):
        w.grad = None
        loss = (w * batch["x"][0]).square().mean() * scale
        loss.backward()
        return {"loss": loss, "rest": (w, w.grad, None, [batch["x"][1].max(0)])}

    compiled = tg.compile(function, fullgraph=True)
    for at in range(6):
        batch = {"x": [tg.rand(2), tg.rand(3)]}
        assert repr(compiled(batch, scale=2)) == repr(function(batch, scale=2)), at
    result = compiled(batch, scale=2)
    assert result["rest"][0] is w
    with pytest.raises(RuntimeError, match="second time"):
        result["loss"].backward()
    assert compiled.explain().replays == 4


@pytest.mark.filterwarnings("ignore::tinygrad_np.compiler.CompileWarning")
def test_arguments_that_alias_each_other_or_state():
    bias = tg.ones(3)

    def function(a, b):
        bias.add_(1)
        return a * 2 + b - bias

    compiled, other = tg.compile(function), tg.arange(3.0)
    for a, b in [(other, other), (bias, other), (other, other + 1), (bias[:], other), (other, bias.data)]:
        for _ in range(5):
            got = compiled(a, b)
            assert got.tolist() == (a * 2 + b - bias).tolist()


def test_a_replay_counts_its_writes_so_that_an_older_graph_notices():
    run = Run()
    step = tg.compile(train_step(run), fullgraph=True)
    for _ in range(4):
        step(run.x, run.y)
    stale = run.model[4].weight.square().sum()
    step(run.x, run.y)
    with pytest.raises(RuntimeError, match="inplace"):
        stale.backward()


def test_a_function_that_writes_to_its_argument_runs_eagerly():
    double, x = tg.compile(lambda x: x.mul_(2)), tg.ones(2)
    with pytest.warns(CompileWarning, match="writes to an argument"):
        for _ in range(5):
            double(x)
    assert x.tolist() == [32, 32]


def test_a_compiled_module_is_fast_without_gradients_and_right_with_them():
    run = Run()
    model = tg.compile(run.model).eval()
    with tg.no_grad():
        for _ in range(5):
            x = tg.randn(1, 5)
            assert_same([model(x).numpy()], [run.model(x).numpy()])
    assert model.explain().replays == 2
    assert all(key.startswith("_orig_mod.") for key in model.state_dict())
    weight = run.model[0].weight
    (expected,) = tg.autograd.grad(run.model(run.x).sum(), weight)
    with pytest.warns(CompileWarning, match="gradients flow"):
        for _ in range(5):
            assert tg.equal(tg.autograd.grad(model(run.x).sum(), weight)[0], expected)


def test_the_cache_is_bounded():
    double = tg.compile(lambda x: x * 2)
    for size in range(1, MAX_VARIANTS + 4):
        for _ in range(70):
            assert double(tg.ones(size)).tolist() == [2] * size
    assert len(double.explain().variants) == MAX_VARIANTS


def test_profile_times_each_kernel_of_a_real_step():
    run = Run()
    step = tg.compile(train_step(run))
    for _ in range(3):
        step(run.x, run.y)
    report = step.profile(run.x, run.y)
    assert set(report.seconds) == set(report.variants[0][1].fusions)
    assert "µs  native [12, 19]: matmul" in str(report)
    assert run.optimizer.state[run.model[0].weight]["step"].item() == 4


def test_without_llvmlite_it_runs_eagerly_and_says_so_once(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    with pytest.warns(CompileWarning, match=r"\[jit\]") as caught:
        compare()
    assert len(caught) == 1


@tg.compile
def halve(x):
    return x / 2


class Trainer:
    def __init__(self, gain):
        self.gain, self.history = gain, []

    @tg.compile(fullgraph=True)
    def step(self, x):
        return halve(x) * self.gain


def test_methods_nesting_and_pickling():
    for trainer in Trainer(2), Trainer(4):
        for _ in range(5):
            trainer.history.append(trainer.step(tg.ones(1)).item())
        assert trainer.history == [trainer.gain / 2] * 5
    assert Trainer.step.explain().replays == 4
    assert pickle.loads(pickle.dumps(halve)) is halve
    model = tg.compile(nn.Linear(2, 2).requires_grad_(False))
    expected = [model(tg.ones(2)) for _ in range(5)][-1]
    for twin in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert tg.allclose(twin(tg.ones(2)), expected)
        twin.bias.add_(1)
        assert tg.allclose(twin(tg.ones(2)), expected + 1)


def test_threads_share_one_compiled_model():
    plain = Run().model.eval()
    model, wrong = tg.compile(plain, fullgraph=True), []

    @tg.no_grad()
    def infer(value):
        x = tg.full((4, 5), value)
        expected = plain(x)
        wrong.extend(value for _ in range(300) if not tg.allclose(model(x), expected, atol=1e-5))

    threads = [threading.Thread(target=infer, args=(float(value),)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (wrong, model.explain().replays) == ([], 1197)


def test_a_listener_sees_inside_a_compiled_function(monkeypatch):
    root, seen = tg.compile(lambda x: x.sqrt()), []
    for _ in range(4):
        root(tg.ones(1))
    monkeypatch.setattr(state, "listeners", (lambda op, args, result: seen.append(op.name),))
    root(tg.ones(1))
    assert seen == ["sqrt"]
