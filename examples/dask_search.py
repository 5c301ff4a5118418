"""A grid search on the digits, whose fits run on a Dask cluster through joblib's backend.

python examples/dask_search.py                    # starts two workers on this machine
python examples/dask_search.py tcp://host:8786    # uses a running scheduler, whose workers have tinygrad_np
"""

import argparse

import joblib
from dask.distributed import Client
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tinygrad_np.estimators import MLPClassifier

# Workers are processes of one thread each, since a fit holds the GIL.
LOCAL_CLUSTER = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
LOCAL_CLUSTER["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its status pages, which are always served


def search_on(client):
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = MLPClassifier(learning_rate_init=0.01, early_stopping=True, n_iter_no_change=5, random_state=0)
    grid = {"mlpclassifier__activation": ["relu", "gelu"], "mlpclassifier__dropout": [0.0, 0.2]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3, n_jobs=-1, error_score="raise")
    with joblib.parallel_config("dask", client=client):
        search.fit(X, y)
    return search.best_params_, search.score(X_test, y_test)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scheduler", nargs="?", help="its address")
    address = parser.parse_args().scheduler
    with Client(address) if address else Client(**LOCAL_CLUSTER) as client:
        best, accuracy = search_on(client)
        print(f"best: {best}\ntest accuracy: {accuracy:.3f}")
