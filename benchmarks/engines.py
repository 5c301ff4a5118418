"""A training step for each engine. Each function returns a step that takes nothing and gives the loss."""

import importlib


def eager(library, workload, **optimizer_options):
    lib = importlib.import_module(library)
    lib.manual_seed(0)
    model, criterion = workload.model(lib), workload.loss(lib)
    optimizer = lib.optim.Adam(model.parameters(), **optimizer_options)
    x, y = map(lib.tensor, workload.data())

    def step():
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def tiny_ops(library, length=300):
    """A chain of ops on four numbers, forward and backward."""
    x = importlib.import_module(library).ones(4, requires_grad=True)

    def step():
        y = x
        for _ in range(length // 3):
            y = (y * 0.5 + x).tanh()
        y.sum().backward()

    return step


ENGINES = {
    "PyTorch": lambda workload: eager("torch", workload),
    "eager": lambda workload: eager("tinygrad_np", workload),
}
