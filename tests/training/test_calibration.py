import io

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import balanced_accuracy_score, log_loss

from hpo.data.memory import load_dataset_from_memory
from hpo.settings.data import DataSource
from hpo.training.calibration import fit_calibration

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6000, 3))
TRUE_PROBABILITIES = expit(1.5 * X[:, 0] - 3.5)
Y = (RNG.random(6000) < TRUE_PROBABILITIES).astype(int)
PARAMS = {"epochs": 8, "learning_rate": 0.05}


@pytest.mark.parametrize(
    ("params", "folds", "refit"),
    [
        ({"label_smoothing": 0.2}, 1, False),
        ({"class_weight": "balanced"}, 3, False),
        ({"loss": "mse", "learning_rate": 0.02}, 1, False),
        ({"label_smoothing": 0.1, "class_weight": "balanced"}, 1, True),
    ],
)
def test_saved_probabilities_match_the_true_ones(params, folds, refit, run_trial, predict_saved):
    data = load_dataset_from_memory((X, Y), DataSource(folds=folds))
    run_trial(data, PARAMS | params, refit=refit)
    predictions = predict_saved(X)
    assert predictions.probabilities[:, 1].mean() == pytest.approx(Y.mean(), rel=0.15)
    assert log_loss(Y, predictions.probabilities) < 1.05 * log_loss(Y, TRUE_PROBABILITIES)
    assert predictions.labels == predictions.probabilities.argmax(1).tolist()


def test_labels_serve_balanced_accuracy(run_trial, predict_saved):
    data = load_dataset_from_memory((X, Y), DataSource(folds=1))
    outcome = run_trial(data, PARAMS | {"class_weight": "balanced"}, metric="balanced_accuracy")
    predictions, rows = predict_saved(X), data.folds[0].validation
    labels = np.array(predictions.labels)
    assert predictions.probabilities[:, 1].mean() == pytest.approx(Y.mean(), rel=0.15)
    assert balanced_accuracy_score(Y, labels) > 0.72  # argmax would give about 0.55
    assert balanced_accuracy_score(Y[rows], labels[rows]) == pytest.approx(outcome.validation)
    assert balanced_accuracy_score(Y[data.test], labels[data.test]) == pytest.approx(
        outcome.artifact.test
    )
    evidence = np.load(io.BytesIO(outcome.artifact.evidence))
    np.testing.assert_array_equal(evidence["predicted"], labels[rows])


@pytest.mark.parametrize(("scale", "bias"), [(3.0, [0, 0, 0]), (0.3, [1.0, 0, -1.0])])
def test_fit_recovers_a_known_distortion(scale, bias):
    rng = np.random.default_rng(0)
    true_logits = rng.normal(0, 2, (20_000, 3))
    labels = (true_logits + rng.gumbel(size=true_logits.shape)).argmax(1)
    logits = (true_logits - bias) / scale
    calibration = fit_calibration(logits, labels, np.ones(3))
    assert calibration.scale == pytest.approx(scale, rel=0.05)
    assert calibration.bias.any() == any(bias)
    np.testing.assert_allclose(
        calibration.compute_probabilities(logits), softmax(true_logits, 1), atol=0.03
    )


@pytest.mark.parametrize("class_count", [2, 10])
def test_fit_does_not_inflate_scores_on_few_random_labels(class_count):
    rng, accuracies, losses = np.random.default_rng(0), [], []
    for _ in range(200):
        logits, labels = rng.normal(size=(40, class_count)), np.arange(40) % class_count
        calibration = fit_calibration(logits, labels, np.ones(class_count))
        probabilities = calibration.compute_probabilities(logits)
        accuracies.append(np.mean(probabilities.argmax(1) == labels))
        losses.append(-np.mean(np.log(probabilities[np.arange(40), labels])))
    assert np.mean(accuracies) == pytest.approx(1 / class_count, abs=0.015)
    assert np.mean(losses) == pytest.approx(np.log(class_count), abs=0.015)


def test_separable_rows_do_not_give_certainty():
    labels = np.arange(30) % 2
    logits = 2 * np.eye(2)[labels]
    probabilities = fit_calibration(logits, labels, np.ones(2)).compute_probabilities(logits)
    assert probabilities.max() == pytest.approx(1 - 0.5 / 31, abs=0.005)
