"""The losses and metrics that `fit` and `evaluate` report."""

import copy
from functools import partial

import numpy as np
import pytest
from scipy.special import expit, softmax

import tinygrad_np as tg
from tinygrad_np import nn, optim
from tinygrad_np.mlp import Dense, Input, MultilayerPerceptron
from tinygrad_np.nn import functional as F
from tinygrad_np.train import evaluate, fit

RNG = np.random.default_rng(0)
SCORES, LABELS = RNG.standard_normal((24, 3), np.float32), RNG.integers(3, size=24)
WEIGHT, IGNORED = tg.tensor([1.0, 9, 0]), np.isin(np.arange(24), [0, 1, 2, 3, 4, 9, 17])


class Doubled(nn.CrossEntropyLoss):
    def forward(self, output, target):
        return 2 * super().forward(output, target)


def as_function(**settings):
    return lambda output, y: F.cross_entropy(output, y, **settings)


FORMS = [nn.CrossEntropyLoss, nn.NLLLoss, Doubled, partial(partial, F.cross_entropy), as_function]


def passthrough(width=3):
    model = nn.Linear(width, width, bias=False)
    model.load_state_dict({"weight": tg.eye(width)})
    return model


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize("ignored", [-100, -1, 0, 255])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_reports_do_not_depend_on_the_batch_size(form, weight, ignored, reduction):
    y, loss = np.where(IGNORED, ignored, LABELS), form(weight=weight, ignore_index=ignored, reduction=reduction)
    x, counted = tg.tensor(SCORES), y != ignored
    expected = {
        "loss": loss(x, tg.tensor(y)).item() / (24 if reduction == "sum" else 1),
        "accuracy": np.mean((SCORES.argmax(1) == y)[counted]),
        "cross_entropy": F.cross_entropy(x, tg.tensor(y), ignore_index=ignored).item(),
        "lambda": counted.sum(),
    }
    metrics = ["Accuracy", "CrossEntropy", lambda y_true, y_pred: len(y_true)]
    for size in 1, 5, 24:
        assert evaluate(passthrough(), (SCORES, y), loss, metrics, size) == pytest.approx(expected, 1e-5)
        history = fit(passthrough(), (SCORES, y), loss, optim.SGD(lr=0), metrics=metrics, batch_size=size)
        assert {key: history[key][0] for key in expected} == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("loss", ["CrossEntropy", F.cross_entropy, as_function(label_smoothing=0.1)])
def test_padded_sequences_count_by_their_labels(loss):
    x, y = SCORES.reshape(6, 4, 3).transpose(0, 2, 1), np.where(IGNORED, -100, LABELS).reshape(6, 4)
    split, whole = (evaluate(nn.Identity(), (x, y), loss, "Accuracy", size) for size in (1, 6))
    assert split == pytest.approx(whole)


@pytest.mark.parametrize("loss", ["CrossEntropy", nn.CrossEntropyLoss(), as_function()])
def test_a_batch_with_nothing_to_count_makes_no_update(loss):
    with_it, without = passthrough(), passthrough()
    y = np.where(np.arange(24) // 8 == 1, -100, LABELS)
    fit(with_it, (SCORES, y), loss, batch_size=8, shuffle=False)
    fit(without, (SCORES[y >= 0], y[y >= 0]), loss, batch_size=8, shuffle=False)
    assert tg.equal(with_it.weight, without.weight)
    with pytest.raises(ValueError, match="nothing to count"):
        evaluate(with_it, (SCORES, y * 0 - 100), loss)


def test_accuracy_counts_no_label_that_is_no_class():
    def loss(output, y):
        return output.mean()

    scores = evaluate(passthrough(), (SCORES, np.where(IGNORED, -1, SCORES.argmax(1))), loss, "Accuracy")
    assert scores["accuracy"] == 1
    with pytest.raises(ValueError, match="label 3, but the model scores the classes 0 to 2"):
        evaluate(passthrough(), (SCORES, LABELS + 1), loss, "Accuracy")


@pytest.mark.parametrize("loss", ["CrossEntropy", nn.BCEWithLogitsLoss(), F.binary_cross_entropy_with_logits])
@pytest.mark.parametrize("y", [LABELS % 2 + 1, LABELS % 2 * 2 - 1, np.r_[LABELS[1:] % 2, 1.5]])
def test_one_unit_refuses_other_labels_and_changes_nothing(loss, y):
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 1))
    before = copy.deepcopy(model.state_dict())
    for call in partial(fit, shuffle=False), evaluate:
        with pytest.raises(ValueError, match="labels from 0 to 1"):
            call(model, (SCORES, y), loss, batch_size=4)
    assert all(map(tg.equal, model.state_dict().values(), before.values()))


def test_cross_entropy_as_a_metric_reads_outputs_as_the_loss_does():
    for x, loss in (expit(SCORES), nn.BCELoss()), (SCORES, nn.BCEWithLogitsLoss()):
        scores = evaluate(nn.Identity(), (x, np.eye(3)[LABELS]), loss, "CrossEntropy")
        assert scores["cross_entropy"] == pytest.approx(scores["loss"])


@pytest.mark.extras
@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score", "log_loss", "brier_score_loss"])
def test_binary_metrics_get_scores(name):
    import sklearn.metrics

    metric, y, margin = getattr(sklearn.metrics, name), LABELS % 2, SCORES[:, 1] - SCORES[:, 0]
    for x, loss in [
        (SCORES[:, :2], "CrossEntropy"),
        (np.log(softmax(SCORES[:, :2], 1)), nn.NLLLoss()),
        (softmax(SCORES[:, :2], 1), lambda output, y: F.nll_loss(output.log(), y)),
        (margin[:, None], "CrossEntropy"),
        (margin, nn.BCEWithLogitsLoss()),
        (expit(margin)[:, None], nn.BCELoss()),
    ]:
        assert evaluate(nn.Identity(), (x, y), loss, metric, 5)[name] == pytest.approx(metric(y, expit(margin)), 1e-5)


@pytest.mark.extras
def test_other_metrics_of_scikit_learn():
    from sklearn.metrics import f1_score, hinge_loss, log_loss, roc_auc_score, top_k_accuracy_score

    chances, tags = softmax(SCORES.astype(float), 1), (RNG.random((24, 3)) > 0.5).astype(int)
    for metric, y, loss, expected in [
        (partial(roc_auc_score, multi_class="ovr"), LABELS, "CrossEntropy", chances),
        (top_k_accuracy_score, LABELS, "CrossEntropy", chances),
        (log_loss, LABELS, "CrossEntropy", chances),
        (hinge_loss, LABELS, "CrossEntropy", SCORES),
        (partial(f1_score, average="macro"), LABELS, "CrossEntropy", SCORES.argmax(1)),
        (roc_auc_score, tags, nn.BCEWithLogitsLoss(), SCORES),
    ]:
        _, found = evaluate(nn.Identity(), (SCORES, y), loss, metric, 5).values()
        assert found == pytest.approx(metric(y, expected))
    saturated = [[50.0], [60], [70], [80]], [0, 0, 1, 1]
    assert evaluate(nn.Identity(), saturated, "CrossEntropy", roc_auc_score)["roc_auc_score"] == 1


@pytest.mark.extras
@pytest.mark.parametrize("loss", ["CrossEntropy", "MeanSquareError"])
@pytest.mark.parametrize("last", [Dense(1, "sigmoid"), Dense(1, "tanh"), Dense(2, "softmax"), Dense(3, "softmax")])
def test_a_multilayer_perceptron_gives_metrics_its_probabilities(last, loss):
    import pandas as pd
    from sklearn.metrics import log_loss, roc_auc_score

    names, auc = np.array(["c", "a", "b"])[LABELS % max(last.units, 2)], partial(roc_auc_score, multi_class="ovr")
    for y in names, pd.get_dummies(names).iloc[:, ::-1]:
        mlp = MultilayerPerceptron([Input(3), last], seed=0)
        mlp.compile(metrics=[auc, log_loss, "Accuracy"], loss=loss)
        mlp.fit(SCORES, y)
        chances = mlp.predict_proba(SCORES)[:, mlp.classes_.argsort()]
        chances = chances if last.units == 3 else chances[:, 1]
        scores = mlp.evaluate(SCORES, y)
        assert scores["metric"] == pytest.approx(auc(names, chances))
        if chances.min() > 0:  # scikit-learn clips a 0 by the precision of its dtype
            assert scores["log_loss"] == pytest.approx(log_loss(names, chances), 1e-4)


@pytest.mark.parametrize("form", [nn.CrossEntropyLoss, partial(partial, F.cross_entropy)])
def test_smoothed_labels_of_weight_zero_add_to_the_loss_at_any_batch_size(form):
    y, loss = np.where(IGNORED, -100, LABELS), form(weight=WEIGHT, label_smoothing=0.2)
    expected = pytest.approx(loss(tg.tensor(SCORES), tg.tensor(y)).item(), 1e-5)
    for size in 1, 2, 24:
        assert evaluate(passthrough(), (SCORES, y), loss, batch_size=size)["loss"] == expected
        assert fit(passthrough(), (SCORES, y), loss, optim.SGD(lr=0), batch_size=size)["loss"][0] == expected
