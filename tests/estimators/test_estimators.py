"""The estimators give scikit-learn's numbers for the same seed, pass its checks, and do what they add."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import tinygrad_np as tg
from tinygrad_np import nn

pytest.importorskip("sklearn")
from sklearn import neural_network  # noqa: E402
from sklearn.base import clone  # noqa: E402
from sklearn.exceptions import ConvergenceWarning  # noqa: E402
from sklearn.inspection import permutation_importance  # noqa: E402
from sklearn.model_selection import GridSearchCV, cross_val_score  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import StandardScaler  # noqa: E402
from sklearn.utils.estimator_checks import parametrize_with_checks  # noqa: E402

from tinygrad_np.estimators import MLPClassifier, MLPRegressor  # noqa: E402
from tinygrad_np.estimators.network import ACTIVATIONS  # noqa: E402
from tinygrad_np.estimators.solvers import Progress  # noqa: E402

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")]

X = np.random.default_rng(0).normal(size=(130, 4))
WEIGHTS = np.random.default_rng(1).uniform(0, 2, 130)
TARGETS = {
    "binary": (MLPClassifier, np.where(X[:, 0] > 0, "yes", "no")),
    "multiclass": (MLPClassifier, X[:, :3].argmax(1)),
    "multilabel": (MLPClassifier, (X[:, :3] > 0).astype(int)),
    "single": (MLPRegressor, abs(X[:, 0])),
    "several": (MLPRegressor, X[:, :2] ** 2),
}
LABELS = TARGETS["multiclass"][1]
QUICK = {"hidden_layer_sizes": (8,), "max_iter": 15, "learning_rate_init": 0.05, "random_state": 0}


def both(kind, **settings):
    settings = QUICK | {"batch_size": 50, "alpha": 0.1} | settings
    return kind(**settings), getattr(neural_network, kind.__name__)(**settings)


def assert_same(ours, theirs):
    for name, value in vars(theirs).items():
        if name in ("coefs_", "intercepts_"):
            for mine, other in zip(getattr(ours, name), value, strict=True):
                np.testing.assert_allclose(mine, other, atol=1e-8)
        elif name.endswith("_"):
            assert getattr(ours, name) == pytest.approx(value), name
    for method in "predict", "predict_proba", "predict_log_proba":
        if hasattr(theirs, method):
            assert getattr(ours, method)(X) == pytest.approx(getattr(theirs, method)(X))


@parametrize_with_checks([kind(max_iter=25, learning_rate_init=0.02) for kind in (MLPClassifier, MLPRegressor)])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_the_defaults_are_scikit_learns(kind):
    assert kind().get_params().items() >= getattr(neural_network, kind.__name__)().get_params().items()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_each_kind_of_target(target, weights, early_stopping):
    kind, y = TARGETS[target]
    assert_same(*(each.fit(X, y, weights) for each in both(kind, early_stopping=early_stopping, n_iter_no_change=2)))


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "sgd", "momentum": 0, "activation": "logistic"},
        {"solver": "sgd", "learning_rate": "invscaling", "nesterovs_momentum": False, "activation": "identity"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.1, "n_iter_no_change": 1, "max_iter": 50},
        {"solver": "lbfgs", "activation": "tanh", "max_iter": 8},
        {"loss": "poisson", "shuffle": False, "hidden_layer_sizes": (5, 3)},
        {"warm_start": True, "max_iter": 3, "hidden_layer_sizes": ()},
    ],
    ids=str,
)
def test_solvers_and_schedules_on_sparse_rows(settings):
    rows, y = sparse.csc_array(X), TARGETS["single"][1]
    assert_same(*(each.fit(rows, y).fit(rows, y) for each in both(MLPRegressor, **settings)))


def test_a_fit_that_is_long_enough_to_be_compiled():
    models = both(MLPClassifier, batch_size=8, max_iter=200, n_iter_no_change=200, learning_rate_init=0.001)
    assert_same(*(each.fit(X, LABELS, WEIGHTS) for each in models))


def test_one_compiled_step_serves_the_short_last_batch_too(monkeypatch):
    pytest.importorskip("llvmlite")
    runs = []
    monkeypatch.setattr(Progress, "on_train_end", lambda self, run: runs.append(run))
    MLPClassifier((8,), batch_size=8, max_iter=200, n_iter_no_change=200).fit(X, LABELS)
    assert runs[0].stepper.compiled.explain().replays == 200 * 17 - 3


def test_rows_of_weight_zero_are_not_taken_for_padding():
    weights = np.where(np.arange(130) % 3, WEIGHTS, 0)
    assert_same(*(each.fit(X, LABELS, weights) for each in both(MLPClassifier)))


def test_partial_fit_goes_on_after_a_pickle_and_from_assigned_weights():
    models = [
        pickle.loads(pickle.dumps(each.partial_fit(X, LABELS, classes=[0, 1, 2]))) for each in both(MLPClassifier)
    ]
    for each in models:
        each.coefs_[0] = each.coefs_[0] / 2
    assert_same(*models)
    assert_same(*(each.partial_fit(X[LABELS > 0], LABELS[LABELS > 0]) for each in models))


def test_it_warns_at_max_iter_and_keeps_float32():
    with pytest.warns(ConvergenceWarning):
        model = MLPClassifier(max_iter=2).fit(X.astype("f"), LABELS)
    assert model.coefs_[0].dtype == model.predict_proba(X.astype("f")).dtype == np.float32
    assert MLPClassifier(max_iter=2, dtype="float32").fit(X, LABELS).coefs_[0].dtype == np.float32


def test_a_large_fit_trains_in_float32_but_keeps_the_dtype_of_x():
    rows, y = np.tile(X, (10, 1)), np.tile(LABELS, 10)
    settings = {"hidden_layer_sizes": (100, 100), "max_iter": 2, "learning_rate_init": 0.001, "batch_size": 200}
    ours, theirs = (each.fit(rows, y) for each in both(MLPClassifier, **settings))
    assert ours.coefs_[0].dtype == np.float64 and (ours.coefs_[0] == ours.coefs_[0].astype("f")).all()
    for each in ours, theirs:
        each.partial_fit(rows, y)
    assert ours.loss_curve_ == pytest.approx(theirs.loss_curve_, rel=1e-4)
    assert_same(ours.set_params(dtype="float64").fit(rows, y), theirs.fit(rows, y))
    coefs = ours.set_params(dtype="auto").fit(rows * 1e5, y).coefs_[0]
    assert (coefs != coefs.astype("f")).any()


def test_balanced_classes_are_sample_weights():
    y = (X[:, 0] > 1).astype(int)
    ours, theirs = both(MLPClassifier)
    assert_same(ours.set_params(class_weight="balanced").fit(X, y), theirs.fit(X, y, (65 / np.bincount(y))[y]))


def test_class_weights_count_in_batches_of_one_row():
    """With nothing to tell the rows apart, the best guess is the weighted share of the class."""
    blank, y = np.zeros((40, 1)), np.arange(40) % 4 == 0
    settings = {"solver": "sgd", "momentum": 0, "learning_rate_init": 0.01, "random_state": 0, "shuffle": False}
    model = MLPClassifier((), batch_size=1, max_iter=40, tol=0, class_weight={False: 1, True: 9}, **settings)
    assert model.fit(blank, y).predict_proba(blank)[0, 1] == pytest.approx(0.75, abs=0.01)
    model = clone(model)
    for row in np.arange(600) % 4:
        model.partial_fit(blank[:1], y[[row]], classes=[False, True])
    assert model.predict_proba(blank)[0, 1] == pytest.approx(0.75, abs=0.02)


def test_a_lazy_module_is_built_and_rests_in_eval_mode_but_for_fitting():
    def network(features, outputs):
        return nn.Sequential(nn.LazyLinear(8), nn.BatchNorm1d(8), nn.BatchNorm1d(8).eval(), nn.Linear(8, outputs))

    model = MLPClassifier(module=network, random_state=0)
    for _ in range(3):
        model.partial_fit(X, LABELS, classes=[0, 1, 2])
    assert not any(each.training for each in model.module_.modules())
    assert [each.num_batches_tracked.item() for each in model.module_[1:3]] == [3, 0]


def test_the_module_of_an_unpickled_model_is_the_one_that_predicts():
    model, other = (MLPClassifier(**QUICK | {"random_state": seed}).fit(X, LABELS) for seed in (0, 1))
    model = pickle.loads(pickle.dumps(model))
    model.module_.load_state_dict(other.module_.state_dict())
    np.testing.assert_array_equal(model.predict_proba(X), other.predict_proba(X))


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_one_warning_names_the_columns_on_other_scales(solver):
    table = pytest.importorskip("pandas").DataFrame(X * [1, 1, 1, 1e5], columns=["a", "b", "c", "income"])
    model = MLPClassifier(**QUICK, solver=solver, warm_start=True)
    with pytest.warns(tg.train.FeatureScaleWarning, match="'income'") as caught:
        model.fit(table, LABELS).fit(table, LABELS)
    assert [each.category for each in caught].count(tg.train.FeatureScaleWarning) == 1


def test_a_warm_start_that_finds_nothing_better_ends_on_the_best_weights():
    model = MLPClassifier(**QUICK, warm_start=True, early_stopping=True).fit(X, LABELS, X_val=X, y_val=LABELS)
    best = model.predict_proba(X)
    model.fit(X, LABELS, X_val=X, y_val=(LABELS + 1) % 3)
    np.testing.assert_array_equal(model.predict_proba(X), best)


def test_the_validation_curves_are_those_of_the_given_rows():
    model = MLPClassifier(**QUICK, dropout=0.2, batch_norm=True)
    model.fit(X[:100], LABELS[:100], X_val=X[100:], y_val=LABELS[100:])
    assert len(model.validation_scores_) == model.n_iter_
    assert model.validation_scores_[-1] == model.score(X[100:], LABELS[100:]) > 0.8
    loss = -model.predict_log_proba(X[100:])[range(30), LABELS[100:]].mean()
    assert model.validation_loss_curve_[-1] == pytest.approx(loss)
    assert [type(each) for each in model.module_] == [nn.Linear, nn.BatchNorm1d, nn.ReLU, nn.Dropout, nn.Linear]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_learns(activation):
    curve = MLPClassifier(**QUICK, activation=activation).fit(X, LABELS).loss_curve_
    assert curve[-1] < 0.9 * curve[0]


def network(features, outputs):
    return nn.Sequential(nn.Linear(features, 8), nn.LayerNorm(8), nn.Dropout(0.1), nn.Linear(8, outputs, bias=False))


@pytest.mark.parametrize("settings", [{}, {"dropout": 0.3}, {"module": network}], ids=["plain", "dropout", "module"])
def test_a_seed_repeats_in_threads_and_leaves_the_global_generators_alone(settings):
    model = MLPClassifier(max_iter=20, learning_rate_init=0.05, random_state=0, **settings)
    before = tg.get_rng_state().tolist(), pickle.dumps(np.random.get_state())
    with ThreadPoolExecutor(3) as pool:
        curves = list(pool.map(lambda each: each.fit(X, LABELS).loss_curve_, [clone(model) for _ in range(3)]))
    assert curves == [model.fit(X, LABELS).loss_curve_] * 3 and model.score(X, LABELS) > 0.8
    assert before == (tg.get_rng_state().tolist(), pickle.dumps(np.random.get_state()))


def test_model_selection_and_inspection():
    pipeline, y = make_pipeline(StandardScaler(), MLPClassifier(**QUICK)), TARGETS["binary"][1]
    assert cross_val_score(pipeline, X, y, cv=2, scoring="roc_auc").min() > 0.9
    search = GridSearchCV(pipeline, {"mlpclassifier__alpha": [1e4, 1e-4]}, cv=2).fit(X, y)
    assert search.best_index_ == 1
    assert permutation_importance(search, X, y, n_repeats=2, random_state=0).importances_mean.argmax() == 0


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"solver": "lbfgs", "dropout": 0.1}, NotImplementedError, "dropout"),
        ({"module": network, "dropout": 0.1}, ValueError, "dropout must be left"),
        ({"module": nn.Linear(4, 1)}, TypeError, "function of"),
        ({"module": lambda features, outputs: nn.Linear(features, 7)}, ValueError, r"must give \[130, 1\]"),
        ({"hidden_layer_sizes": (3, 0)}, ValueError, "hidden_layer_sizes"),
        ({"loss": "poisson"}, ValueError, "0 or more"),
        ({"solver": "sgd", "learning_rate_init": 1e30}, ValueError, "non-finite"),
    ],
)
def test_errors_name_the_cause(settings, error, message):
    with pytest.raises(error, match=message):
        MLPRegressor(**settings).fit(X, X[:, 0])


def test_a_warm_start_refuses_other_layers_and_classes():
    model = MLPClassifier(**QUICK, warm_start=True).fit(X, LABELS)
    with pytest.raises(ValueError, match=r"classes \[0, 1\]"):
        model.fit(X, LABELS % 2)
    with pytest.raises(NotImplementedError, match="dropout was 0.0"):
        model.set_params(dropout=0.5).fit(X, LABELS)
