"""Times a whole `fit` beside scikit-learn's, each in a new process so that compiling counts, and a sweep on 2 cores."""

import argparse
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sklearn import datasets, neural_network
from sklearn.model_selection import GridSearchCV, train_test_split

from tinygrad_np import estimators
from tinygrad_np.datasets import load_mnist

CASES = {  # the estimator, and what differs from its defaults
    "digits": ("MLPClassifier", {"hidden_layer_sizes": (256, 128), "max_iter": 200}),
    "fashion": ("MLPClassifier", {"max_iter": 10}),
    "regression": ("MLPRegressor", {"hidden_layer_sizes": (100, 100), "max_iter": 60}),
}


def load(case, folder):
    """X_train, X_test, y_train, y_test, in float64."""
    if case == "fashion" and folder.exists():
        (x, y), (x_test, y_test) = load_mnist(folder, normalize=False)
        return x.reshape(len(x), -1) / 255, x_test.reshape(len(x_test), -1) / 255, y, y_test
    if case == "fashion":
        X, y = datasets.make_blobs(70_000, 784, centers=10, cluster_std=60, random_state=0)
        return train_test_split(X / 60, y, test_size=10_000, random_state=0)
    if case == "digits":
        X, y = datasets.load_digits(return_X_y=True)
        return train_test_split(X / 16, y, random_state=0)
    return train_test_split(*datasets.make_friedman1(20_000, noise=1, random_state=0), random_state=0)


def time_fit(case, options, is_ours, extra):
    warnings.simplefilter("ignore")
    X, X_test, y, y_test = load(case, options.folder)
    name, settings = CASES[case]
    settings = settings | {"max_iter": settings["max_iter"] * options.longer, "n_iter_no_change": np.inf}
    model = getattr(estimators if is_ours else neural_network, name)(random_state=0, **settings, **extra)
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start, model.score(X_test, y_test)


def time_sweep(jobs):
    X, _, y, _ = load("regression", None)
    model = estimators.MLPRegressor(hidden_layer_sizes=(100, 100), max_iter=100, n_iter_no_change=100, random_state=0)
    search = GridSearchCV(model, {"alpha": np.logspace(-5, -1, 8)}, cv=3, n_jobs=jobs, refit=False)
    start = time.perf_counter()
    search.fit(X, y)
    return time.perf_counter() - start


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES, "sweep"], help=f"any of {', '.join(CASES)}, sweep")
    parser.add_argument("--folder", type=Path, default=Path("/usr/share/datasets/fashion-mnist"), help="of IDX files")
    parser.add_argument("--longer", type=int, default=1, help="multiplies the epochs of each fit")
    options = parser.parse_args()
    if "fashion" in options.cases and not options.folder.exists():
        print(f"There is no {options.folder}, so 'fashion' is synthetic data of Fashion-MNIST's size.")
    print('| seconds (test score) | scikit-learn | ours | ours with dtype="float64" |\n|---|---|---|---|')
    for case in (each for each in options.cases if each != "sweep"):
        variants = (False, {}), (True, {}), (True, {"dtype": "float64"})
        runs = [in_new_process(time_fit, case, options, *each) for each in variants]
        print(f"| {case} |", *(f"{took:.2f} ({score:.4f}), {runs[0][0] / took:.1f}x |" for took, score in runs))
    if "sweep" in options.cases:
        warnings.simplefilter("ignore")
        one, two = map(time_sweep, (1, 2))
        print(f"\nA sweep of 24 fits takes {one:.1f} s with n_jobs=1, and {two:.1f} s with n_jobs=2.")


if __name__ == "__main__":
    main()
