import functools

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from hpo.training.decisions import choose_decision_weights
from hpo.training.scores import compute_score


def draw_rows(rng, row_count):
    positive = expit(1.5 * rng.normal(size=row_count) - 3)
    return (rng.random(row_count) < positive).astype(int), np.c_[1 - positive, positive]


def fit_empirical_weights(metric, y, probabilities):
    candidates = probabilities[::-1, ::-1][:200]  # as weights, each sets a row's threshold
    return max(candidates, key=lambda weights: compute_score(metric, y, probabilities * weights))


@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1"])
def test_threshold_from_few_rows_is_nearly_optimal_on_new_rows(metric):
    rng = np.random.default_rng(0)
    y, probabilities = draw_rows(rng, 20_000)
    samples = [draw_rows(rng, 100) for _ in range(20)]

    def score_weights(all_weights):
        return np.mean([compute_score(metric, y, probabilities * row) for row in all_weights])

    optimal = score_weights([fit_empirical_weights(metric, y, probabilities)])
    chosen = score_weights(choose_decision_weights(metric, *sample, None) for sample in samples)
    empirical = score_weights(fit_empirical_weights(metric, *sample) for sample in samples)
    assert chosen > optimal - 0.007
    assert chosen > max(empirical, score_weights([1])) + 0.01


def test_a_function_gets_a_threshold_only_if_it_scores_labels_and_gains():
    y, probabilities = draw_rows(np.random.default_rng(0), 3000)

    def compute_cost(y, values, _):  # a false negative costs 9, so the optimal threshold is 0.1
        return np.mean((values.argmax(1) != y) * (1 + 8 * y))

    weights = choose_decision_weights(compute_cost, y, probabilities, None)
    assert 0.07 < weights[0] / weights.sum() < 0.14
    for metric in ("accuracy", "log_loss", "roc_auc"):
        scorer = functools.partial(compute_score, metric)
        assert choose_decision_weights(scorer, y, probabilities, None) is None


def test_labels_overrule_miscalibrated_probabilities():
    y, probabilities = draw_rows(np.random.default_rng(0), 5000)
    distorted = softmax(0.2 * np.log(probabilities), 1)
    weights = choose_decision_weights("average_precision", y, distorted, None)
    precision, recall, _ = metrics.precision_recall_curve(y, distorted[:, 1])
    best_f1 = np.max(2 * precision * recall / (precision + recall + 1e-12))
    assert metrics.f1_score(y, (distorted * weights).argmax(1)) == pytest.approx(best_f1)


@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1"])
@pytest.mark.parametrize("is_multi_label", [False, True])
def test_weights_improve_the_score_of_several_classes(metric, is_multi_label):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3)) - [0, 2, 3]
    if is_multi_label:
        probabilities = expit(logits)
        y = (rng.random(logits.shape) < probabilities).astype(int)
    else:
        probabilities, y = softmax(logits, 1), (logits + rng.gumbel(size=logits.shape)).argmax(1)
    weights = choose_decision_weights(metric, y[:300], probabilities[:300], None)
    plain_score = compute_score(metric, y, probabilities)
    assert compute_score(metric, y, probabilities * weights) > plain_score + 0.02
