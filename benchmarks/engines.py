"""A training step on each engine: a function that takes nothing and gives the loss. None if there is no such step."""

import importlib
import inspect

from large_workloads import Layers
from products import products_alone


def pytorch_style(library, workload, wrap=lambda step: step, fused=False):
    lib = importlib.import_module(library)
    lib.manual_seed(0)
    model, criterion = workload.model(lib), workload.loss(lib)
    kind = getattr(lib.optim, getattr(workload, "optimizer", "Adam"))
    fastest = "fused" if "fused" in inspect.signature(kind).parameters else "foreach"
    optimizer = kind(model.parameters(), lr=1e-3, **{fastest: True} if fused else {})
    x, y = map(lib.tensor, workload.data())

    @wrap
    def step(x, y):
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return lambda: step(x, y).item()


def numpy_alone(workload):
    import tinygrad_np

    tinygrad_np.compiler.auto_native(False)
    return pytorch_style("tinygrad_np", workload)


def compiled(workload):
    import tinygrad_np

    return pytorch_style("tinygrad_np", workload, tinygrad_np.compile(fullgraph=True))


def jax_jit(workload):
    if isinstance(workload, Layers) or getattr(workload, "optimizer", "Adam") != "Adam":
        return None
    import jax_steps

    return jax_steps.training_step(workload)


ENGINES = {
    "PyTorch": lambda workload: pytorch_style("torch", workload),
    "PyTorch, fused": lambda workload: pytorch_style("torch", workload, fused=True),
    "jax.jit": jax_jit,
    "products alone": products_alone,
    "NumPy alone": numpy_alone,
    "with jit": lambda workload: pytorch_style("tinygrad_np", workload),
    "compiled": compiled,
}


def tiny_ops(engine, length):
    """A chain of ops on four numbers, forward and backward."""
    x = importlib.import_module("torch" if engine == "PyTorch" else "tinygrad_np").ones(4, requires_grad=True)

    def step():
        y = x
        for _ in range(length // 2):
            y = y * 0.5 + x
        y.sum().backward()

    return step


def one_row(engine, workload):
    """Inference on a single row."""
    lib = importlib.import_module("torch" if engine == "PyTorch" else "tinygrad_np")
    model, row = workload.model(lib).eval().requires_grad_(False), lib.tensor(workload.data()[0][:1])
    model = lib.compile(model, fullgraph=True) if engine == "compiled" else model
    return lambda: model(row)
