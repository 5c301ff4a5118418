"""compile() fails closed: whatever a step does with Python state, its result is the eager one."""

import argparse
import cProfile
import dataclasses
import functools
import io
import os
import pdb
import profile
import random
import sys
import tracemalloc
import types
import typing
import warnings

import numpy as np
import pytest
from state_programs import HOLDERS, program

import tinygrad_np as tg
from tinygrad_np import nn, optim
from tinygrad_np.compiler import CompileWarning
from tinygrad_np.compiler.function import budget, call_capture, compiled
from tinygrad_np.compiler.trace import stand_ins
from tinygrad_np.nn import functional as F

native = pytest.importorskip("tinygrad_np.compiler.native")
pytestmark = pytest.mark.extras
quietly = pytest.mark.filterwarnings("ignore::tinygrad_np.compiler.CompileWarning")


def outcomes(source, wrap, changes, monkeypatch):
    module = types.ModuleType("generated_program")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(source.replace("MODULE", module.__name__), vars(module))
    step, results = wrap(module.step), []
    for at in range(16):
        if at in changes:
            module.change(float(at))
        results.append(module.call(step, tg.tensor(at + 1.0)))
    for name in module.KEPT:
        if type(name) is str:
            del os.environ[name]
    return results, step


@quietly
@pytest.mark.parametrize("seed", range(int(os.environ.get("STATE_PROGRAMS", 200))))
def test_generated_program_gives_the_eager_results(seed, monkeypatch):
    source, changes = program(seed), random.Random(seed).choice([(6, 12), (5, 6, 13), (2, 9), (8,)])
    expected, _ = outcomes(source, lambda step: step, changes, monkeypatch)
    got, step = outcomes(source, tg.compile, changes, monkeypatch)
    assert got == expected, source[source.index("root =") :]
    assert " failed with " not in str(step.explain())


@quietly
@pytest.mark.parametrize("holder", HOLDERS, ids=lambda holder: holder.make)
def test_covered_state_replays_and_other_state_says_why_not(holder, monkeypatch):
    source = program(holder.make, holder)
    got, step = outcomes(source, tg.compile, [8], monkeypatch)
    assert got == outcomes(source, lambda step: step, [8], monkeypatch)[0]
    report = step.explain()
    assert (report.replays, bool(report.fallbacks)) == ((10, False) if holder.is_covered else (0, True))


def results(function, *args, calls=6):
    return [function(*args).tolist() for _ in range(calls)]


def reasons(step):
    return "\n".join(each.reason for each in step.explain().fallbacks)


def test_a_relative_import_inside_the_step(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/config.py").write_text("GAIN = 2.0")
    (tmp_path / "project/__init__.py").write_text("def scale(x):\n    from . import config\n    return x * config.GAIN")
    monkeypatch.syspath_prepend(tmp_path)
    project = __import__("project")
    step = tg.compile(project.scale, fullgraph=True)
    assert results(step, tg.ones(())) == [2] * 6
    project.config.GAIN = 5.0
    assert (step(tg.ones(())).item(), step.explain().replays) == (5, 3)


def test_a_patched_library_function_or_builtin_takes_effect(monkeypatch):
    layer = nn.Linear(1, 1).requires_grad_(False)
    step = tg.compile(lambda x: (layer(x) * 0 + tg.cos(x * 0) * abs(-1)).sum(), fullgraph=True)
    patches = [
        (tg, "cos", lambda x: x + 2),
        (sys.modules[__name__], "abs", lambda _: 3),
        (tg.Tensor, "sum", lambda x: -x[0]),
        (F, "linear", lambda x, *_: x / 0),
    ]
    for expected, patch in zip([1, 2, 6, -6], patches):
        assert results(step, tg.ones(1)) == [expected] * 6
        monkeypatch.setattr(*patch, raising=False)
    assert step(tg.ones(1)).isnan()


def test_an_alias_of_a_parameter_group_is_followed():
    weight = nn.Parameter(tg.ones(()))
    optimizer = optim.SGD([weight], lr=0.5)
    group = optimizer.param_groups[0]

    def by_alias(x):
        optimizer.zero_grad()
        return x * group["lr"]

    for function in by_alias, lambda x: x * optimizer.state_dict()["param_groups"][0]["lr"]:
        step, group["lr"] = tg.compile(function, fullgraph=True), 0.5
        assert results(step, tg.ones(())) == [0.5] * 6
        group["lr"] = 2.0
        assert step(tg.ones(())).item() == 2


@quietly
def test_what_a_step_does_to_its_arguments_stays_done():
    def step(x, totals, hidden):
        totals["sum"], hidden[0], x.seen, x.grad = totals["sum"] + x, hidden[0] * 2, True, x + 1

    step, totals, hidden = tg.compile(step), {"sum": tg.zeros(())}, [tg.ones(())]
    for _ in range(10):
        step(x := tg.ones(()), totals, hidden)
    assert (totals["sum"].item(), hidden[0].item(), x.seen, x.grad.item()) == (10, 1024, True, 2)


@quietly
def test_a_list_argument_that_gets_a_new_tensor_is_named():
    step, hidden = tg.compile(lambda hidden: hidden.__setitem__(0, hidden[0] * 2)), [tg.ones(())]
    for _ in range(8):
        step(hidden)
    assert (hidden[0].item(), reasons(step)) == (256, "it changes hidden[0]")


def test_a_step_can_tell_whether_two_arguments_are_one_tensor():
    state, x, y = tg.ones(()), tg.ones(()), tg.ones(())
    step = tg.compile(lambda a, b: a + (a is b) + 2 * (a is state) + 0 * state, fullgraph=True)
    assert results(step, x, y) + results(step, x, x) + results(step, state, y) == [1] * 6 + [2] * 6 + [3] * 6


def test_results_share_memory_as_they_do_eagerly():
    weight = tg.ones(2, requires_grad=True)

    @tg.compile(fullgraph=True)
    def step(x):
        weight.grad = None
        (weight * x[0]).sum().backward()
        y = x * 2
        return x, x[1], y, y, y[:, 1], weight.grad

    for _ in range(5):
        x = tg.ones(2, 2)
        same, row, y, again, column, grad = step(x)
        row.fill_(3), column.fill_(4)
        assert same is x and again is y and grad is weight.grad
        assert (x.tolist(), y.tolist()) == ([[1, 1], [3, 3]], [[2, 4], [2, 4]])
    assert step.explain().replays == 2


@quietly
def test_a_returned_list_of_the_callers_or_a_marked_tensor_is_not_remade():
    def mark(x):
        y = x * 2
        y.unit = "cm"
        return y

    kept = [tg.ones(1)]
    get, mark = tg.compile(lambda: kept), tg.compile(mark)
    assert all(get() is kept and mark(tg.ones(1)).unit == "cm" for _ in range(6))


@quietly
def test_an_array_on_the_memory_of_a_tensor_that_the_step_writes():
    total = tg.zeros(1)
    shown = total.numpy()
    step = tg.compile(lambda x: total.add_(x) * 0 + float(shown[0]))
    assert results(step, tg.zeros(1)) + results(step, tg.ones(1), calls=2) == [[0]] * 6 + [[1], [2]]


NUMBERS = {
    "tril": lambda x, k: x.tril(k),
    "triu": lambda x, k: x.triu(k),
    "roll": lambda x, k: x.roll(k, 0),
    "slice": lambda x, k: x[:k],
    "full": lambda x, k: tg.full((2,), k),
    "arange": lambda x, k: tg.arange(0, 6, k),
    "linspace": lambda x, k: tg.linspace(0, k, 3),
    "logspace": lambda x, k: tg.logspace(0, 1, 3, k),
    "eye": lambda x, k: tg.eye(k),
    "diagonal": lambda x, k: x.diagonal(k),
    "leaky_relu": lambda x, k: F.leaky_relu(-x, k),
    "elu": lambda x, k: F.elu(-x, k),
    "softplus": lambda x, k: F.softplus(x / 9, k),
    "round": lambda x, k: (x / 7).round(decimals=k),
    "pad": lambda x, k: F.pad(x, (1, 0), value=k),
    "nan_to_num": lambda x, k: (x / 0).nan_to_num(k, k),
    "layer_norm": lambda x, k: F.layer_norm(x, (4,), eps=k),
    "tensor": lambda x, k: tg.tensor([k, k]),
    "format": lambda x, k: x * int(f"{k}"),
    "repr": lambda x, k: x * int(repr(k)[7]),
}


@quietly
@pytest.mark.parametrize("name", NUMBERS)
def test_a_tensor_that_is_used_as_a_python_number(name):
    function, x = NUMBERS[name], tg.arange(16.0).reshape(4, 4)
    step = tg.compile(function)
    for k in map(tg.tensor, [1] * 5 + [2]):
        np.testing.assert_allclose(step(x, k), function(x, k), rtol=1e-6)


@dataclasses.dataclass(frozen=True)
class Settings:
    gain: float = 2.0
    verbose: bool = False


@pytest.mark.parametrize("settings", [Settings(), argparse.Namespace(gain=2.0, verbose=False, log=sys.stderr)])
def test_usual_settings_replay_and_a_branch_that_is_not_taken_is_no_obstacle(settings):
    @tg.compile(fullgraph=sys.gettrace() is None, disable=sys.gettrace() is not None)
    def step(x):
        if settings.verbose:
            print(x, file=settings.log)
        return x * settings.gain

    assert results(step, tg.ones(())) == [2] * 6
    assert sys.gettrace() or step.explain().replays == 3


def test_what_only_the_first_call_does_is_no_obstacle(capsys):
    table = {}

    @tg.compile(fullgraph=True)
    def step(x):
        if not table:
            print("making the table")
            table["gain"] = tg.tensor(2.0)
        return x * table["gain"]

    assert (results(step, tg.ones(())), step.explain().replays) == ([2] * 6, 3)


def test_the_closure_of_lbfgs_compiles():
    def train(wrap):
        tg.manual_seed(0)
        model, x = nn.Linear(3, 1).double(), tg.randn(20, 3).double()
        optimizer = optim.LBFGS(model.parameters(), line_search_fn="strong_wolfe")

        @wrap
        def closure():
            optimizer.zero_grad()
            loss = (model(x) - x[:, :1].exp()).pow(4).mean()
            loss.backward()
            return loss

        optimizer.step(closure)
        return model.weight.detach(), closure, optimizer.state_dict()["state"][0]["func_evals"]

    weight, closure, calls = train(tg.compile(fullgraph=True))
    np.testing.assert_allclose(weight, train(lambda closure: closure)[0], rtol=1e-6)
    assert closure.explain().replays == calls - 3


# Explanations


@quietly
def test_every_reason_is_given_with_its_line_and_a_remedy():
    weight = nn.Parameter(tg.ones(()))
    optimizer = optim.SGD([weight], lr=0.1)
    scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

    def step(x):
        (weight * x.clone()).backward()
        optimizer.step()
        scheduler.step()
        print(x.add_(1).item())

    first, step = step.__code__.co_firstlineno, tg.compile(step)
    for _ in range(4):
        step(tg.ones(()))
    found = {each.reason: each for each in step.explain().fallbacks}
    for words in "tensor's value", "calls print", "it changes scheduler", "writes to an argument":
        obstacle = next(each for reason, each in found.items() if words in reason)
        assert obstacle.remedy in str(step.explain())
        assert obstacle.place.file == __file__ and obstacle.place.line >= first


def test_a_new_array_at_each_call_is_named_at_once():
    step = tg.compile(lambda rows: tg.from_numpy(rows) * 2)
    with pytest.warns(CompileWarning, match="rows is another NumPy array.*from_numpy"):
        assert [step(np.ones(1) * at).item() for at in range(3)] == [0, 2, 4]


# Debuggers, profilers and the compiler's own errors


@quietly
def test_calls_at_a_debuggers_prompt_leave_nothing_stale():
    settings, x, previous = {"gain": 2.0}, tg.ones(()), sys.gettrace()
    step = tg.compile(lambda x: x * settings["gain"])
    pdb.Pdb(stdin=io.StringIO("p step(x)\n" * 5 + "c\n"), stdout=io.StringIO(), nosigint=True).set_trace()
    sys.settrace(previous)
    assert "debugger" in reasons(step)
    settings["gain"] = 5.0
    assert (results(step, x), step.explain().replays) == ([5] * 6, 3)


def under_pyinstrument(function):
    with pytest.importorskip("pyinstrument").Profiler():
        function()


def under_a_tracer(function):
    previous, lines = sys.gettrace(), []
    sys.settrace(tracer := lambda frame, *_: lines.append(frame.f_code.co_name))
    try:
        function()
        assert sys.gettrace() is tracer and "<lambda>" in lines
    finally:
        sys.settrace(previous)


@pytest.mark.parametrize("tool", [cProfile.Profile().runcall, under_pyinstrument, under_a_tracer])
def test_a_step_compiles_under_a_profiler_or_a_tracer(tool):
    settings, found = {"gain": 2.0}, []
    step = tg.compile(lambda x: x * settings["gain"], fullgraph=True)
    tool(lambda: found.extend(results(step, tg.ones(()))))
    settings["gain"] = 5.0
    assert (found, step(tg.ones(())).item(), step.explain().replays) == ([2] * 6, 5, 3)


def test_a_step_compiles_under_the_profiler_that_is_written_in_python():
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        test_a_step_compiles_under_a_profiler_or_a_tracer(profile.Profile().runcall)


BREAKAGES = [
    (compiled, "guard_for"),
    (call_capture.Recording, "__init__"),
    (call_capture.Recording, "_conclude"),
    (call_capture.Recording, "signature"),
    (stand_ins.Tracer, "run_whole"),
    (native, "compile_functions"),
]


@pytest.mark.parametrize(("owner", "name"), BREAKAGES, ids=lambda each: getattr(each, "__name__", each))
def test_an_error_of_the_compiler_means_an_eager_run(owner, name, monkeypatch):
    def broken(*args):
        raise OSError("broken")

    def step():
        optimizer.zero_grad()
        (weight * (1 + 0 * tg.rand(()))).backward()
        optimizer.step()

    monkeypatch.setattr(owner, name, broken)
    weight = nn.Parameter(tg.zeros(()))
    optimizer, step = optim.SGD([weight], lr=1), tg.compile(step)
    with pytest.warns(CompileWarning, match="failed with OSError: broken"):
        for _ in range(6):
            step()
    assert (weight.item(), weight.grad.item()) == (-6, 1)


# What variants cost


def test_many_lengths_are_compiled_only_as_far_as_they_pay(monkeypatch):
    gru, spent, rng = nn.GRU(4, 8).requires_grad_(False), [], random.Random(0)
    of = budget.Cost.of
    monkeypatch.setattr(budget.Cost, "of", lambda steps: spent.append(of(steps)) or spent[-1])
    step = tg.compile(lambda x: gru(x)[1])
    with pytest.warns(CompileWarning, match="the shape or type of x keeps changing"):
        for _ in range(300):
            x = tg.randn(rng.randrange(40, 73), 2, 4)
            np.testing.assert_allclose(step(x), gru(x)[1], atol=1e-5)
    assert sum(each.recording for each in spent) < 1 and len(step.explain().variants) <= 1


def test_variants_share_their_memory_and_keep_their_gradients():
    heads = [nn.Parameter(tg.ones(512, 512)) for _ in range(2)]

    @tg.compile(fullgraph=True)
    def step(x, head):
        heads[head].grad = None
        (x @ heads[head]).square().sum().backward()

    def train(rows, head):
        for _ in range(4):
            step(tg.ones(rows, 512), head)

    train(8, 1), train(8, 0)
    tracemalloc.start()
    for rows in range(16, 100, 8):
        train(rows, 0)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 2 * 2**20 + 13 * 10**5  # one gradient is 1 MiB; the rest is each variant's code and tables
    assert [each.grad.unique().item() for each in heads] == [2 * 512 * 96, 2 * 512 * 8]
    train(8, 0)
    assert (heads[0].grad.unique().item(), step.explain().replays) == (2 * 512 * 8, 13 + 4)


def test_a_compiled_module_stands_for_its_original():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    wrapper = tg.compile(model)
    model.eval()
    assert (wrapper.training, len(wrapper), wrapper[1], list(wrapper)) == (False, 2, model[1], list(model))
    wrapper.training = True
    assert model.training and not wrapper.eval().training and not model[1].training
    model.note = 1
    del wrapper.note
    assert not hasattr(model, "note") and tg.compile(nn.ReLU())
    with pytest.raises(TypeError, match="len"):
        len(tg.compile(nn.ReLU()))


def test_paths_that_take_turns_all_replay():
    model, gains = nn.Identity(), types.SimpleNamespace(training=2.0, testing=3.0)

    @tg.compile(fullgraph=True)
    def step(x):
        if model.training:
            return x * gains.training
        return x * gains.testing

    def turns(count):
        return [step(model.train(at % 2 == 0)(tg.ones(()))).item() for at in range(count)]

    assert turns(12) == [2, 3] * 6 and step.explain().replays >= 4
    gains.testing = 5.0
    assert turns(12) == [2, 5] * 6


def test_the_values_of_a_module_dict_replay():
    layers = nn.ModuleDict({"a": nn.ReLU()})
    step = tg.compile(lambda x: sum(layer(x) for layer in layers.values()), fullgraph=True)
    assert results(step, tg.ones(())) == [1] * 6
    layers["b"] = nn.Identity()
    assert (results(step, tg.ones(())), step.explain().replays) == ([2] * 6, 6)


def test_cached_properties_replay():
    class Settings:
        base = 2.0

        @functools.cached_property
        def gain(self):
            return self.base

    @tg.compile(fullgraph=True)
    def step(logits):
        policy = tg.distributions.Categorical(logits=logits)
        return policy.probs[0] * settings.gain + 0 * policy.entropy()

    settings = Settings()
    assert results(step, tg.zeros(2)) == [1] * 6
    settings.base = 4.0
    del settings.gain
    assert (results(step, tg.zeros(2)), step.explain().replays) == ([2] * 6, 6)


def test_annotations_that_are_evaluated_in_the_step_replay():
    @tg.compile(fullgraph=True)
    def step(x):
        def double(value: typing.Annotated[tg.Tensor, "any shape"]) -> typing.Sequence[float]:
            return value * 2

        return double(x)

    assert results(step, tg.ones(())) == [2] * 6 and step.explain().replays


@quietly
def test_state_that_keeps_changing_hides_no_other_reason():
    step = tg.compile(lambda x, count: print(end="") or x * count)
    assert [step(tg.ones(()), count).item() for count in range(60)] == list(range(60))
    assert "print()" in reasons(step) and "count keeps changing" in reasons(step)
