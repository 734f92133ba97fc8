"""The models behind the sampler, against direct computations."""

import math
from statistics import NormalDist

import numpy as np
import optuna
import pytest

from hpo.search.surrogate.conditions import apply_conditions, infer_conditions
from hpo.search.surrogate.curves import Curve, estimate_final_losses
from hpo.search.surrogate.evidence import compress_losses
from hpo.search.surrogate.gaussian_process import GaussianProcess, fit_hyperparameters
from hpo.search.surrogate.improvement import compute_log_improvement
from hpo.search.surrogate.space import SearchSpace


def test_the_gaussian_process_learns_which_parameter_matters():
    features, unseen = np.random.default_rng(0).random((2, 70, 3))
    targets, columns = np.sin(8 * features[:, :1]), np.arange(3)
    hyperparameters = fit_hyperparameters(features, targets, columns)
    assert hyperparameters[0] < hyperparameters[1:3].min() - math.log(5)
    mean, _ = GaussianProcess(features, targets, columns, hyperparameters).predict(unseen)
    assert mean == pytest.approx(np.sin(8 * unseen[:, :1]), abs=0.05)


@pytest.mark.parametrize("z", [-4.0, 0.0, 1.234, 30.0])
def test_expected_improvement_matches_its_closed_form(z):
    expected = 2 * (z * NormalDist().cdf(z) + NormalDist().pdf(z))
    actual = compute_log_improvement(np.array([-2 * z]), np.array([2.0]), best=0)
    assert np.exp(actual[0]) == pytest.approx(expected, rel=1e-3)


def test_a_partial_curve_gets_the_final_loss_of_its_rank():
    reports = [{1: 10, 9: 1}, {1: 20, 9: 3}, {1: 15}, {1: 24}, {1: math.nan}, {}]
    losses = np.array([1, 3, *[math.nan] * 4])
    estimates = estimate_final_losses([Curve(report, 1) for report in reports], losses)
    np.testing.assert_array_equal(estimates, [1, 3, 2, 7, math.inf, math.nan])


def test_compressed_losses_keep_their_order_beside_extreme_values():
    targets = compress_losses(np.array([-3, -2, -1, 0, 1e308, math.inf]))
    assert np.diff(targets[:5]).min() > 0.04
    assert targets[5] >= targets[4]


def test_infers_nested_conditions_on_choices_and_thresholds():
    def objective(trial):
        trial.suggest_float("rate", 0, 1)
        if trial.suggest_categorical("kind", "abc") != "a" and trial.suggest_int("depth", 1, 4) > 2:
            trial.suggest_float("width", 0, 1)
        return 0

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, n_trials=60)
    trials = study.trials
    space = SearchSpace(trial.distributions for trial in trials)
    known, unseen = np.split(space.encode(trials), [30])
    conditions = infer_conditions(space, [trial.params for trial in trials[:30]], known)
    filled = np.nan_to_num(unseen, nan=0.875)
    np.testing.assert_array_equal(apply_conditions(conditions, filled), unseen)
