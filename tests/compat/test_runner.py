"""`python -m tinygrad_np script.py`."""

import subprocess
import sys

import pytest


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
    autograd.gradcheck.gradcheck autograd.gradcheck.GradcheckError autograd.function.once_differentiable
    autograd.functional.jacobian autograd.anomaly_mode.detect_anomaly utils.hooks.RemovableHandle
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
print(callable(torch.autograd.gradcheck), torch.autograd.function.Function is torch.autograd.Function)
"""
    assert run(tmp_path, source).stdout == "True True\n" * 3


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("torch.fft", "does not implement torch.fft"),
        ("torch.nn.Fold", "does not implement torch.nn.Fold"),
        ("torch.nn.Parameter(torch.ones(1)).to_mkldnn()", "does not implement torch.Tensor.to_mkldnn"),
        ("from torch.nn import Fold", "does not implement torch.nn.Fold"),
        ("import torch.utils.cpp_extension", "'torch.utils.cpp_extension': this script runs on tinygrad_np"),
        ("import torch.onnx; torch.onnx.export(None)", "does not implement torch.onnx.export"),
        ("torch.ones(1).cuda()", "runs on the CPU only"),
    ],
)
def test_a_name_that_we_lack_is_explained(tmp_path, line, words):
    done = run(tmp_path, f"import torch\n{line}")
    assert done.returncode == 1
    assert words in done.stderr
    assert "runpy" not in done.stderr


def test_the_version_is_the_one_that_we_follow(tmp_path):
    source = """
import importlib.metadata
installed = importlib.metadata.version("torch")
import torch
torch.save({"version": torch.__version__}, "saved.pt")
print(installed, torch.__version__, torch.load("saved.pt")["version"], "2.8" < torch.__version__ <= (2, 13))"""
    assert run(tmp_path, source).stdout == "2.13.0+tinygrad.np " * 3 + "True\n"


def test_spawn_runs_each_rank_and_reports_a_failure(tmp_path):
    source = """
import sys, torch.multiprocessing as mp
def work(rank, queue, code):
    queue.put(rank)
    sys.exit(code)
if __name__ == "__main__":
    queue = mp.get_context("spawn").SimpleQueue()
    mp.spawn(work, (queue, 0), nprocs=2)
    print(sorted([queue.get(), queue.get()]))
    mp.spawn(work, (queue, 3))"""
    done = run(tmp_path, source)
    assert done.stdout == "[0, 1]\n" and "process 0 terminated with exit code 3" in done.stderr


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
