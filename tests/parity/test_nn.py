"""Signatures, printed forms, initial values and behaviour at extreme inputs."""

import inspect

import numpy as np
import pytest
import torch
from samples import SAMPLES
from samples.nn import ACTIVATIONS

import tinygrad_np as tg


def find(lib, path):
    for name in path.split("."):
        lib = getattr(lib, name)
    return lib


def members(path):
    module = find(tg, path)
    own = inspect.getmembers(module, lambda each: getattr(each, "__module__", "").startswith(module.__name__))
    return [f"{path}.{name}" for name, each in own if callable(each) and name[0] != "_"]


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, getattr(each.default, "__name__", each.default)) for each in found]


NAMESPACES = ["nn", "nn.functional", "nn.init", "nn.utils", "optim"]
METHODS = [f"nn.Module.{name}" for name, _ in inspect.getmembers(tg.nn.Module, inspect.isfunction) if name[0] != "_"]
# PyTorch gives these as (*args, ...), to catch old spellings or for cooperative inheritance.
OPEN_ENDED = {"nn.Module", "nn.Module.state_dict", "nn.RNN", "nn.GRU", "nn.LSTM"}
OPEN_ENDED |= {f"nn.functional.{kind}max_pool{dims}d" for kind in ("", "adaptive_") for dims in (1, 2)}
PATHS = [path for space in NAMESPACES for path in members(space)] + METHODS


# Its built-in functions have no signature to compare.
@pytest.mark.parametrize("path", [p for p in PATHS if p not in OPEN_ENDED and not inspect.isbuiltin(find(torch, p))])
def test_signatures(path):
    ours, theirs = parameters(find(tg, path)), parameters(find(torch, path))
    if path.startswith("optim."):  # ours may be given their parameters later
        ours[0] = (*ours[0][:2], "_empty")
    if find(torch, path).__init__ is torch.nn.Module.__init__:  # (*args, **kwargs), but it refuses them all
        theirs = []
    assert ours == theirs


@pytest.mark.parametrize("sample", [each for each in SAMPLES if each.layer], ids=repr)
def test_repr_and_seeded_state_of_new_layers(sample):
    def make(lib):
        lib.manual_seed(0)
        return sample.new_layer(lib)

    ours, theirs = make(tg), make(torch)
    assert repr(ours) == repr(theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for got, expected in zip(ours.state_dict().values(), theirs.state_dict().values()):
        np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda nn, x: nn.ModuleList([nn.ReLU(True), nn.ReLU(True), nn.Sequential(), nn.ModuleList()]),
        lambda nn, x: nn.ModuleDict({"b": nn.Sequential(nn.Tanh()), "a": nn.Module()}),
        lambda nn, x: nn.ParameterList([x, x[0]]),
        lambda nn, x: nn.ParameterDict({"b": x, "a": x[0]}),
    ],
)
def test_repr_of_containers(make):
    assert repr(make(tg.nn, tg.ones(2, 3))) == repr(make(torch.nn, torch.ones(2, 3)))


@pytest.mark.parametrize("shape", [(3, 4), (6, 2, 2), (20, 9)])
@pytest.mark.parametrize("path", [path for path in members("nn.init") if path.endswith("_")])
def test_seeded_initialisers(path, shape):
    def run(lib):
        lib.manual_seed(1)
        return find(lib, path)(lib.empty(shape), *[0.5] * ("constant" in path)).numpy(), lib.rand(1).numpy()

    for got, expected in zip(run(tg), run(torch)):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, strict=True)


FINITE = [-1e12, -1e4, -100, -20, -1, -1e-10, 0, 1e-10, 1, 20, 100, 1e4, 1e12]
POINTWISE = "abs sign exp expm1 log log1p sqrt rsqrt reciprocal sigmoid tanh relu erf square floor round"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("path", [f"nn.{name}" for name in ACTIVATIONS.split()] + POINTWISE.split())
def test_extreme_inputs(path, dtype):
    def run(lib):
        function = find(lib, path)() if path.startswith("nn.") else find(lib, path)
        x = lib.tensor(np.array(FINITE, dtype), requires_grad=True)
        function(x).sum().backward()
        return function(x).numpy(force=True), x.grad.numpy(), function(lib.tensor([np.nan])).numpy()

    for got, expected in zip(run(tg), run(torch)):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-7, strict=True)
