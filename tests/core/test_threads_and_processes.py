"""Training from threads and from other processes."""

import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from jobs import Job

MODES = [False, pytest.param(True, marks=pytest.mark.extras)]


def expected(seeds, width=8):
    return pytest.approx([Job(seed, False, width).train() for seed in seeds], rel=1e-3)


@pytest.mark.parametrize("compiled", MODES)
def test_threads_train_separate_models(compiled):
    jobs = [Job(seed, compiled, width=300) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(Job.train, jobs)) == expected(range(3), width=300)


@pytest.mark.parametrize("compiled", MODES)
@pytest.mark.parametrize("method", sorted({"spawn", "fork"} & set(multiprocessing.get_all_start_methods())))
def test_processes_go_on_from_pickled_jobs(method, compiled):
    jobs = [Job(seed, compiled, width=300) for seed in range(2)]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # forking with threads about
        pool = multiprocessing.get_context(method).Pool(1)
    with pool:
        assert pool.map_async(Job.train, jobs).get(120) == expected(range(2), width=300)


@pytest.mark.extras
def test_joblib():
    from joblib import Parallel, delayed

    assert Parallel(2)(delayed(Job.train)(Job(seed, True)) for seed in range(2)) == expected(range(2))
