import functools

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from hpo.data.memory import load_dataset_from_memory
from hpo.errors import UsageError
from hpo.settings.data import DataSource
from hpo.settings.study import read_settings
from hpo.training.intervals import compute_confidence_interval
from hpo.training.scores import compute_score


@pytest.mark.parametrize("row_weights", [None, np.arange(400) % 5])
@pytest.mark.parametrize("class_count", [2, 4])
def test_scores_agree_with_scikit_learn(class_count, row_weights):
    rng = np.random.default_rng(0)
    y = rng.choice(class_count, 400, p=rng.dirichlet([5] * class_count))
    weights = rng.integers(1, 5, (400, class_count)) + 2 * np.eye(class_count)[y]  # with many ties
    probabilities = weights / weights.sum(1, keepdims=True)
    labels, options = probabilities.argmax(1), {"sample_weight": row_weights}
    auc_scores = probabilities[:, 1] if class_count == 2 else probabilities
    expected = {
        "accuracy": metrics.accuracy_score(y, labels, **options),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, labels, **options),
        "macro_f1": metrics.f1_score(y, labels, average="macro", **options),
        "roc_auc": metrics.roc_auc_score(y, auc_scores, multi_class="ovr", **options),
        "average_precision": metrics.average_precision_score(y, auc_scores, **options),
        "log_loss": metrics.log_loss(y, probabilities, **options),
    }
    for metric, value in expected.items():
        assert compute_score(metric, y, probabilities, row_weights) == pytest.approx(value)
    rmse = metrics.root_mean_squared_error(y, probabilities[:, 0], **options)
    assert compute_score("rmse", y, probabilities[:, :1], row_weights) == pytest.approx(rmse)


@pytest.mark.parametrize("row_weights", [None, np.arange(200) % 5])
@pytest.mark.parametrize("shape", [(200,), (200, 3)])
def test_regression_scores_agree_with_scikit_learn(shape, row_weights):
    rng = np.random.default_rng(0)
    y = rng.lognormal(size=shape)
    if y.ndim == 2:
        y[:, 2] = 0  # R² has a convention for a constant target
    predictions = y + rng.normal(0.3, 1, shape)
    for metric, function in {
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
        "quantile_loss_0.85": functools.partial(metrics.mean_pinball_loss, alpha=0.85),
    }.items():
        score = compute_score(metric, y, predictions.reshape(200, -1), row_weights)
        assert score == pytest.approx(function(y, predictions, sample_weight=row_weights))


def test_r2_interval_may_be_negative():
    y, predictions = np.random.default_rng(0).normal(size=(2, 100, 1))
    low, high = compute_confidence_interval("r2", y, predictions)
    assert low < metrics.r2_score(y, predictions) < high < 0


@pytest.mark.parametrize("name", ["quantile", "quantile_loss_1.5", "quantile_loss_0.0", "value"])
def test_invalid_metric_name_is_refused_with_the_valid_ones(name):
    with pytest.raises(UsageError, match=rf"mae, r2, or quantile_loss_LEVEL .* not '{name}'"):
        read_settings({"metric": name})


def test_multi_label_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities = rng.beta(1, 2, (300, 3))
    y = (rng.random((300, 3)) < probabilities).astype(int)
    expected = {
        "accuracy": 1 - metrics.hamming_loss(y, probabilities > 0.5),
        "macro_f1": metrics.f1_score(y, probabilities > 0.5, average="macro"),
        "roc_auc": metrics.roc_auc_score(y, probabilities),
        "average_precision": metrics.average_precision_score(y, probabilities),
        "log_loss": metrics.log_loss(y.ravel(), probabilities.ravel()),
    }
    for metric, value in expected.items():
        assert compute_score(metric, y, probabilities) == pytest.approx(value)


@pytest.mark.parametrize(("correct_count", "row_count"), [(37, 50), (200, 200), (9871, 10_000)])
def test_accuracy_interval_is_wilsons(correct_count, row_count):
    predictions = np.eye(2)[(np.arange(row_count) < correct_count).astype(int)]
    interval = compute_confidence_interval("accuracy", np.ones(row_count, int), predictions)
    expected = stats.binomtest(correct_count, row_count).proportion_ci(method="wilson")
    assert interval == pytest.approx(tuple(expected), abs=1e-5)


@pytest.mark.parametrize("row_count", [500, 12_000])  # above 5,000, the bootstrap is scaled
@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1", "roc_auc", "log_loss", "rmse"])
def test_interval_width_matches_the_sampling_error(metric, row_count):
    rng = np.random.default_rng(0)

    def draw_sample():
        positive = rng.beta(1, 2, row_count)
        predictions = positive[:, None] if metric == "rmse" else np.c_[1 - positive, positive]
        return (rng.random(row_count) < positive).astype(int), predictions

    standard_error = np.std([compute_score(metric, *draw_sample()) for _ in range(200)])
    sample = draw_sample()
    low, high = compute_confidence_interval(metric, *sample)
    assert (low + high) / 2 == pytest.approx(compute_score(metric, *sample))
    assert (high - low) / 2 == pytest.approx(1.96 * standard_error, rel=0.2)


@pytest.mark.parametrize(("metric", "level"), [("mae", 0.5), ("quantile_loss_0.9", 0.9)])
def test_training_fits_the_quantile_of_the_metric(metric, level, run_trial, predict_saved):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    y = x[:, 0] + rng.lognormal(size=3000)  # whose mean is its 0.69 quantile
    data = load_dataset_from_memory((x, y), DataSource(folds=1))
    run_trial(data, {"epochs": 10, "learning_rate": 0.05}, metric=metric)
    assert np.mean(y <= predict_saved(x).labels) == pytest.approx(level, abs=0.03)
