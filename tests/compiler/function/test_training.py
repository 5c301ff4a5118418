"""A compiled training step gives the eager result."""

import pytest
from compiled_training import Run, assert_same, compare, halfway, train_step

import tinygrad_np as tg
import tinygrad_np.nn.functional as F
from tinygrad_np import nn, optim
from tinygrad_np.compiler import CompileWarning

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras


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
