from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit
from sklearn import linear_model

from hpo.data.memory import load_dataset_from_memory
from hpo.objectives.linear_baseline import compute_linear_baseline
from hpo.objectives.metric_function import MetricFunction, resolve_metric_function
from hpo.settings.data import DataSource
from hpo.training.scores import compute_score

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1500, 5)) @ (np.eye(5) + 2) * [1, 10, 100, 1, 1]  # correlated and unscaled
SIGNAL = X[:, 0] - X[:, 3]
AMOUNTS = 50 + SIGNAL + RNG.lognormal(size=1500)


@pytest.mark.parametrize(
    ("metric", "y", "reference"),
    [
        ("rmse", AMOUNTS, linear_model.Ridge()),
        ("quantile_loss_0.9", AMOUNTS, linear_model.QuantileRegressor(quantile=0.9, alpha=0)),
        (
            "log_loss",
            (RNG.random(1500) < expit(2 * SIGNAL - 2)).astype(int),
            linear_model.LogisticRegression(solver="newton-cholesky"),
        ),
        (
            "log_loss",
            np.digitize(SIGNAL + RNG.logistic(size=1500), [-1, 1]),
            linear_model.LogisticRegression(solver="newton-cholesky"),
        ),
    ],
)
def test_linear_baseline_agrees_with_scikit_learn(metric, y, reference):
    data = load_dataset_from_memory((X, y), DataSource(folds=2))
    predict = getattr(reference, "predict_proba", reference.predict)
    outputs = []
    for fold in data.folds:
        reference.fit(X[fold.train], y[fold.train])
        outputs.append(predict(X[fold.validation]).reshape(len(fold.validation), -1))
    expected = compute_score(metric, y[data.validation_rows], np.concatenate(outputs))
    assert compute_linear_baseline(metric, data) == pytest.approx(expected, rel=0.01)


def test_both_baselines_of_a_cost_function_take_the_cheaper_labels():
    def compute_cost(y_true, y_pred):
        return np.mean((y_true != y_pred) * np.where(y_true == "yes", 20, 1))

    y = np.where(np.random.default_rng(0).random(1500) < expit(SIGNAL - 2.5), "yes", "no")
    data = load_dataset_from_memory((X, y), DataSource(folds=2))
    function = MetricFunction(compute_cost, SimpleNamespace(function="compute_cost"), None)
    metric = resolve_metric_function(function, data)
    assert metric.baseline == pytest.approx(np.mean(data.y[data.validation_rows] == 0))
    assert metric.linear_baseline < metric.baseline
