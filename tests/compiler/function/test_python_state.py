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
import types
import typing
import warnings

import numpy as np
import pytest
from state_programs import HOLDERS, program

import tinygrad_np as tg
import tinygrad_np.nn.functional as F
from tinygrad_np import nn, optim

pytest.importorskip("llvmlite")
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
