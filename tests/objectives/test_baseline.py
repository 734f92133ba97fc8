import numpy as np
import pytest

from hpo.objectives.baseline import compute_baseline
from hpo.report.advice import format_baseline_note
from hpo.training.scores import compute_score

LABELS = np.array([0] * 70 + [1] * 20 + [2] * 10)


@pytest.mark.parametrize(
    "metric", ["accuracy", "balanced_accuracy", "macro_f1", "roc_auc", "log_loss"]
)
def test_the_baseline_is_the_score_of_the_class_frequencies(metric):
    constant = np.tile([0.7, 0.2, 0.1], (100, 1))
    assert compute_baseline(metric, LABELS) == pytest.approx(
        compute_score(metric, LABELS, constant)
    )


def test_the_regression_baseline_is_the_error_of_the_mean():
    assert compute_baseline("rmse", 1.7e9 + np.array([-3.0, 3.0])) == 3


@pytest.mark.parametrize("metric", ["mae", "quantile_loss_0.9", "r2"])
@pytest.mark.parametrize("weights", [None, np.arange(50.0) % 4])
def test_no_constant_beats_the_regression_baseline(metric, weights):
    y = np.random.default_rng(0).lognormal(size=50)
    constants = [*y, np.average(y, weights=weights)]
    scores = [compute_score(metric, y, np.full((50, 1), value), weights) for value in constants]
    expected = 0 if metric == "r2" else pytest.approx(min(scores))
    assert compute_baseline(metric, y, weights) == expected


def test_a_winner_that_does_not_beat_the_baseline_is_called_that():
    expected = "The winner does not beat the best constant answer (95.00%)."
    assert format_baseline_note("accuracy", 0.95, 0.95, (0.94, 0.96)) == expected
    assert "sampling error" in format_baseline_note("accuracy", 0.95, 0.955, (0.94, 0.96))
    assert format_baseline_note("accuracy", 0.95, 0.98, (0.97, 0.99)) is None
    assert format_baseline_note("rmse", 3.0, 3.5, (3.2, 3.8))
    assert format_baseline_note("rmse", 3.0, 2.0, (1.8, 2.2)) is None
