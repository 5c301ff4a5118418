"""L-BFGS evaluates its closure at the points where PyTorch's does."""

import copy

import numpy as np
import pytest
import torch

import tinygrad_np as tg

PROBLEMS = {
    "rosenbrock": lambda x, y: (100 * (y - x**2) ** 2 + (1 - x) ** 2).sum(),
    "wavy": lambda x, y: ((3 * x).sin() + 0.1 * x**4 + (y - x).abs() ** 1.5).sum(),
    "flat, one parameter unused": lambda x, y: (1e-3 * (x - 40) ** 2).sum(),
}


def path(lib, problem, options):
    params = [lib.tensor(each, dtype=lib.float64, requires_grad=True) for each in ([-1.2, 0.4], [1.0, -2.0])]
    optimizer, visited = lib.optim.LBFGS(params, **options), []

    def closure():
        optimizer.zero_grad()
        loss = PROBLEMS[problem](*params)
        loss.backward()
        visited.append([loss.item(), *lib.cat(params).tolist()])
        return loss

    first = optimizer.step(closure).item()
    saved, optimizer = copy.deepcopy(optimizer.state_dict()), lib.optim.LBFGS(params)
    optimizer.load_state_dict(saved)
    optimizer.step(closure)
    return [*visited, [first, *lib.cat(params).tolist()]]


@pytest.mark.parametrize("search", [None, "strong_wolfe"])
@pytest.mark.parametrize(
    "options",
    [{"max_iter": 8}, {"max_iter": 1}, {"lr": 0.1, "max_iter": 9, "history_size": 2}, {"max_eval": 5},
     {"max_iter": 8, "tolerance_grad": 0.5}, {"max_iter": 8, "tolerance_change": 0.01}],
    ids=str,
)  # fmt: skip
@pytest.mark.parametrize("problem", PROBLEMS)
def test_path(problem, options, search):
    ours, theirs = (path(lib, problem, options | {"line_search_fn": search}) for lib in (tg, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("lr", [1e-3, 30])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_line_search_from_a_bad_first_step(problem, lr):
    options = {"lr": lr, "max_iter": 10, "line_search_fn": "strong_wolfe"}
    np.testing.assert_allclose(path(tg, problem, options), path(torch, problem, options), rtol=1e-6, atol=1e-9)
