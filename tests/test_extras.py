"""A feature whose optional dependency is missing names the extra that installs it."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tinygrad_np.compat.extras import EXTRAS

SCRIPT = """
import sys
sys.modules.update(dict.fromkeys({packages}))  # importing one of these now fails
import tinygrad_np as tg
from tinygrad_np import datasets, mlp, nn, train, vision, viz

model, x = nn.Linear(2, 1), tg.ones(4, 2)
history = train.fit(model, (x, x[:, 0]), "MeanSquareError")
perceptron = mlp.MultilayerPerceptron([mlp.Input(2), mlp.Dense(2)])
perceptron.compile(metrics=["Accuracy"])
perceptron.fit(x, [0, 1, 0, 1], epochs=1)
for use in {uses}:
    try:
        print(eval(use), "was the result")
    except (ImportError, tg.compiler.CompileError) as error:
        print(repr(error))
"""
USES = {
    "list(map(tg.compile(lambda x: x + 1, fullgraph=True), [x] * 4))": "llvmlite",
    "viz.draw(model(x), 'graph.svg')": "pygraphviz",
    "viz.plot_gradient_flow(model)": "matplotlib",
    "history.plot('loss', 'loss.png')": "matplotlib",
    "mlp.plot_decision_boundary(perceptron, x, [0, 1, 0, 1], 'boundary.png')": "matplotlib",
    "train.fit(model, (x, x[:, 0]), 'MeanSquareError', use_progress_bar=True)": "tqdm",
    "tg.save(model.state_dict(), 'weights.safetensors')": "safetensors",
    "train.fit(model, (x, x[:, 0]), 'MeanSquareError', callbacks=train.TensorBoard())": "tensorboardX",
    "vision.utils.save_image(x, 'x.png')": "PIL",
    "datasets.load_mnist(name='mnist')": "pooch",
    "tg.estimators": "sklearn",
    "tg.distributed.init_process_group()": "mpi4py",
}


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    command = [sys.executable, "-c", SCRIPT.format(packages=list(EXTRAS), uses=list(USES))]
    done = subprocess.run(command, cwd=tmp_path_factory.mktemp("bare"), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(zip(USES, done.stdout.splitlines(), strict=True))


@pytest.mark.parametrize(("use", "package"), USES.items())
def test_the_error_names_the_package_and_its_extra(use, package, errors):
    assert package in errors[use] and f"[{EXTRAS[package]}]" in errors[use]


def test_each_package_is_tried_and_comes_with_the_extra_that_is_named():
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))["project"]
    assert set(USES.values()) == set(EXTRAS)
    for package, extra in EXTRAS.items():
        name = {"PIL": "pillow", "sklearn": "scikit-learn"}.get(package, package)
        assert any(each.startswith(name) for each in project["optional-dependencies"][extra])
