"""`python -m tinygrad_np script.py`, and the boilerplate and helpers that such scripts use."""

import copy
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_np as tg


def run(folder, source, *args):
    (folder / "project").mkdir(exist_ok=True)
    (folder / "project" / "helper.py").write_text("import torch.nn as nn\ndef home(_): return nn.__name__\n")
    (folder / "project" / "script.py").write_text(source)
    command = [sys.executable, "-m", "tinygrad_np", "project/script.py", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_script_gets_its_arguments_helpers_workers_and_exit_code(tmp_path):
    source = """
import multiprocessing, sys, helper, torch, tinygrad_np
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(sys.argv, torch is tinygrad_np, helper.home(0), pool.map(helper.home, [0]), torch.nn.__spec__.name)
    sys.exit(3)"""
    done = run(tmp_path, source, "-h", "two words")
    expected = "['project/script.py', '-h', 'two words'] True tinygrad_np.nn ['tinygrad_np.nn'] tinygrad_np.nn\n"
    assert (done.returncode, done.stdout, done.stderr) == (3, expected, "")


def test_deep_import_paths_give_the_same_objects(tmp_path):
    paths = """utils.data.dataloader.DataLoader utils.data.dataset.random_split utils.data.sampler.Sampler
    utils.data.dataloader.default_collate utils.data._utils.collate.default_collate nn.parameter.Parameter
    optim.optimizer.Optimizer optim.adamw.AdamW optim.sgd.SGD optim.lr_scheduler.StepLR nn.modules.module.Module
    nn.modules.batchnorm.BatchNorm1d nn.modules.conv.Conv2d nn.modules.dropout.Dropout nn.modules.loss.MSELoss
    nn.modules.activation.MultiheadAttention nn.modules.normalization.LayerNorm nn.utils.clip_grad.clip_grad_norm_
    nn.utils.rnn.pad_sequence autograd.function.Function autograd.variable.Variable autograd.grad_mode.no_grad
    distributions.kl.kl_divergence cuda.amp.autocast backends.cudnn.benchmark linalg.norm testing.assert_close"""
    imports = "\n".join("from torch.{} import {}".format(*path.rsplit(".", 1)) for path in paths.split())
    done = run(tmp_path, f"{imports}\nimport tinygrad_np as t\nprint(AdamW is t.optim.AdamW, Conv2d is t.nn.Conv2d)")
    assert (done.stdout, done.stderr) == ("True True\n", "")


def test_deep_paths_need_no_import(tmp_path):
    source = """
import torch
from torch import nn
print(isinstance(nn.BatchNorm2d(1), nn.modules.batchnorm._BatchNorm), issubclass(nn.Conv2d, nn.modules.conv._ConvNd))
print(nn.modules.activation.MultiheadAttention is nn.MultiheadAttention, torch.optim.adamw.AdamW is torch.optim.AdamW)
"""
    assert run(tmp_path, source).stdout == "True True\nTrue True\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("torch.fft", "does not implement torch.fft"),
        ("torch.nn.Fold", "does not implement torch.nn.Fold"),
        ("torch.nn.Parameter(torch.ones(1)).to_sparse()", "does not implement torch.Tensor.to_sparse"),
        ("from torch.nn import Fold", "does not implement that name"),
        ("import torch.utils.tensorboard", "'torch.utils.tensorboard': this script runs on tinygrad_np"),
        ("torch.ones(1).cuda()", "runs on the CPU only"),
    ],
)
def test_a_name_that_we_lack_is_explained(tmp_path, line, words):
    done = run(tmp_path, f"import torch\n{line}")
    assert done.returncode == 1
    assert words in done.stderr
    assert "runpy" not in done.stderr


def test_the_scripts_own_mistakes_get_no_such_note(tmp_path):
    done = run(tmp_path, "import torch\nclass Net(torch.nn.Module): pass\nNet().layer")
    assert "no attribute 'layer'" in done.stderr
    assert "does not implement" not in done.stderr


@pytest.mark.parametrize(("args", "words"), [([], "usage:"), (["absent.py"], "can't open 'absent.py'")])
def test_a_missing_script(tmp_path, args, words):
    done = subprocess.run([sys.executable, "-m", "tinygrad_np", *args], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and words in done.stderr


@pytest.mark.extras
def test_libraries_that_look_for_torch_keep_working(tmp_path):
    source = """
import torch, matplotlib
matplotlib.use("Agg")
import matplotlib.pyplot as plt
from scipy import special, stats
from sklearn import linear_model, metrics, model_selection
x = torch.linspace(-1, 1, 20)[:, None]
y = (x[:, 0] > 0).long()
a, b, c, d = model_selection.train_test_split(x, y, random_state=0, stratify=y)
score = metrics.accuracy_score(d, linear_model.LogisticRegression(C=100).fit(a, c).predict(b))
plt.plot(x, y), plt.scatter(x, y, c=y), plt.hist(x[:, 0]), plt.imshow(x @ x.T), plt.savefig("plot.png")
print(type(a).__name__, score, round(float(stats.pearsonr(x[:, 0], 2 * x[:, 0])[0]), 4), special.softmax(x).shape)"""
    done = run(tmp_path, source)
    assert done.stdout == "Tensor 1.0 1.0 (20, 1)\n", done.stderr


def test_device_boilerplate_says_cpu():
    assert not (tg.cuda.is_available() or tg.backends.mps.is_available() or tg.accelerator.is_available())
    assert (tg.cuda.device_count(), tg.accelerator.current_accelerator(), tg.ones(1).is_cuda) == (0, None, False)
    weight, scaler = tg.ones(1, requires_grad=True), tg.cuda.amp.GradScaler()
    with tg.autocast("cuda"):
        scaler.scale(3 * weight).backward()
    scaler.step(tg.optim.SGD([weight], lr=1))
    assert weight.item() == -2
    for refused in (tg.cuda.current_device, lambda: tg.autocast("cpu"), lambda: tg.set_default_device("cuda")):
        with pytest.raises(NotImplementedError):
            refused()


def test_old_constructors_and_types():
    x = tg.LongTensor([1.9, 2])
    assert (x.tolist(), x.type(), tg.FloatTensor(2, 3).shape) == ([1, 2], "torch.LongTensor", (2, 3))
    assert isinstance(x, tg.LongTensor) and not isinstance(x, tg.FloatTensor)
    assert {x.type(each).dtype for each in (tg.FloatTensor, "torch.FloatTensor", tg.float, tg.Tensor)} == {tg.float32}
    assert tg.FloatTensor(np.arange(2.0)).dtype == tg.float32
    assert (x.nelement(), x.ndimension(), x.element_size(), tg.ones(2, 3).T.stride()) == (2, 1, 8, (1, 3))


def test_named_results_print_unpack_and_pickle():
    result = tg.tensor([2, 1]).sort()
    assert repr(result) == "torch.return_types.sort(\nvalues=tensor([1, 2]),\nindices=tensor([1, 0]))"
    assert pickle.loads(pickle.dumps(result)).indices.tolist() == [1, 0]


def test_assert_close():
    close, one = tg.testing.assert_close, tg.ones(2)
    close({"a": [one, 1.0]}, {"a": (one + 1e-6, 1)})
    close(one * math.nan, one.double() * math.nan, equal_nan=True, check_dtype=False)
    pairs = [(one, one + 1e-4), (one, one.double()), (one, one[:1]), ([one], []), (one * math.nan,) * 2]
    for pair in [*pairs, (tg.tensor(2**60), tg.tensor(2**60 + 1))]:
        with pytest.raises(AssertionError):
            close(*pair)
    with pytest.raises(AssertionError, match=r"1 / 2\n.* 0.5 at index \(1,\)"):
        close(one, tg.tensor([1, 1.5]), rtol=0, atol=0.1)


def test_lbfgs_finds_the_bottom_of_the_rosenbrock_valley():
    x = tg.tensor([-1.2, 1.0], dtype=tg.float64, requires_grad=True)
    optimizer = tg.optim.LBFGS([x], max_iter=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2
        loss.backward()
        return loss

    assert optimizer.step(closure).item() == pytest.approx(24.2)
    assert x.tolist() == pytest.approx([1, 1], abs=1e-4)


def test_distributions_have_their_textbook_values():
    D = tg.distributions
    assert D.Normal(1, 2).log_prob(tg.tensor(3.0)).item() == pytest.approx(-0.5 - math.log(2 * math.sqrt(math.tau)))
    assert D.kl_divergence(D.Normal(0, 1), D.Normal(2, 1)).item() == pytest.approx(2)
    die = D.Categorical(tg.tensor([1.0, 0, 3]))
    assert (die.sample((4000,)).bincount() / 4000).tolist() == pytest.approx([0.25, 0, 0.75], abs=0.03)
    assert die.entropy().item() == pytest.approx(D.Bernoulli(0.25).entropy().item())


def test_gradients_at_singular_matrices_and_zero_distances_are_finite():
    x = tg.tensor([[1.0, 2], [2, 4]], requires_grad=True)
    assert tg.autograd.grad(x.det(), x)[0].flatten().tolist() == pytest.approx([4, -2, -2, 1])
    eye = tg.eye(2, requires_grad=True)
    assert tg.autograd.grad(tg.linalg.svdvals(eye).sum(), eye)[0].tolist() == [[1, 0], [0, 1]]
    points = tg.randn(30, 2, requires_grad=True)
    assert tg.autograd.grad(tg.cdist(points, points).sum(), points)[0].isfinite().all()


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda x: x.inverse(), tg.linalg.LinAlgError, "Singular"),
        (lambda x: tg.linalg.cholesky(-x), tg.linalg.LinAlgError, "positive definite"),
        (lambda x: tg.linalg.svd(x * math.nan), tg.linalg.LinAlgError, "not finite"),
        (lambda x: tg.linalg.solve(x, tg.ones(3)), RuntimeError, "doesn't match"),
        (lambda x: x.topk(3), RuntimeError, "out of range"),
        (lambda x: x.scatter(1, tg.tensor([[-1]]), 0), RuntimeError, "out of bounds"),
        (lambda x: x.scatter_(1, tg.tensor([0]), 0), RuntimeError, "must fit"),
        (lambda x: x.index_add_(0, tg.tensor([0]), x), RuntimeError, "source of shape"),
        (lambda x: x.requires_grad_().index_fill_(0, tg.tensor([0]), 0), RuntimeError, "leaf"),
        (lambda x: (x - 1).multinomial(1), RuntimeError, "sum of probabilities"),
        (lambda x: (x * math.nan).multinomial(1), RuntimeError, "nan"),
        (lambda x: (x * 2).bernoulli(), RuntimeError, "in .0, 1."),
        (lambda x: x.quantile(2), RuntimeError, "in .0, 1."),
        (lambda x: x.unflatten(0, (3, -1)), RuntimeError, "multiply up"),
        (lambda x: x.to(tg.bfloat16), NotImplementedError, "bfloat16"),
        (lambda x: tg.FloatTensor(x.long()), TypeError, "float32"),
    ],
)
def test_mistakes_name_their_cause_and_change_nothing(mistake, error, words):
    x = tg.ones(2, 2)
    with pytest.raises(error, match=words):
        mistake(x)
    assert x.tolist() == [[1, 1], [1, 1]]


def test_memory_that_was_reshaped_in_place_refuses_recorded_writes():
    x, weight = tg.zeros(2, 3), tg.ones((), requires_grad=True)
    row = x[0]
    x.t_().add_(1)
    assert (x.shape, row.tolist()) == ((3, 2), [1, 1, 1])
    for target in (x, row):
        with pytest.raises(RuntimeError, match="reshaped in place"):
            target.mul_(weight)


def test_a_copied_generator_goes_on_with_the_same_stream():
    generator = tg.Generator().manual_seed(1)
    twins = [generator, copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))]
    first, *others = ([tg.rand(size, generator=each).tolist() for size in (3, 2000, 3)] for each in twins)
    assert others == [first, first]
