"""Each tuner class against KerasTuner's own, on objectives that need no training."""

import importlib
import itertools
import math
import time

import keras_tuner
import numpy as np
import pytest

import hpo
import hpo.keras_tuner as kt
from hpo.files import write_atomically
from hpo.keras_tuner import project


def compute_score(hp):
    """Its space grows as it runs, and has a conditional scope."""
    score = sum(
        hp.Int(f"units_{index}", 1, 2) / (index + 3) for index in range(hp.Int("depth", 1, 2))
    )
    with hp.conditional_scope("depth", [2]):
        if hp["depth"] == 2:
            score += hp.Choice("offset", [-0.11, -0.57])
    return score


def create_tuner(module, class_name, objective=compute_score, **options):
    class FunctionTuner(getattr(module, class_name)):
        def run_trial(self, trial, **kwargs):
            return objective(trial.hyperparameters)

    return FunctionTuner(**{"directory": module.__name__, "project_name": "p", "seed": 4} | options)


def run_search(*arguments, **options):
    tuner = create_tuner(*arguments, **options)
    tuner.search(verbose=0)
    return tuner


def list_trials(tuner):
    trials = tuner.oracle.trials.values()
    return [(trial.hyperparameters.values, trial.status, trial.score) for trial in trials]


def create_space():
    hp = kt.HyperParameters()
    hp.Float("x", -1, 1)
    return hp


def compute_parabola(hp):
    return (hp["x"] - 0.3) ** 2


@pytest.mark.parametrize(("class_name", "max_trials"), [("RandomSearch", 5), ("GridSearch", None)])
def test_workers_run_the_trials_of_keras_tuner(class_name, max_trials, capsys):
    expected = run_search(keras_tuner, class_name, max_trials=max_trials)
    actual = run_search(kt, class_name, max_trials=max_trials)

    assert list_trials(actual) == list_trials(expected)
    assert "Trials run in 2 workers." in capsys.readouterr().err
    result = hpo.load(storage="hpo.keras_tuner/p/hpo.db")
    assert result.params == expected.get_best_hyperparameters()[0].values


def test_hyperband_trains_the_configs_of_keras_tuner_for_as_long():
    def list_budgets(module):
        tuner = run_search(
            module, "Hyperband", compute_parabola, max_epochs=9, hyperparameters=create_space()
        )
        names = ("x", "tuner/epochs", "tuner/initial_epoch", "tuner/bracket")
        return sorted([values[name] for name in names] for values, _, _ in list_trials(tuner))

    assert list_budgets(kt) == list_budgets(keras_tuner)


def test_bayesian_optimization_samples_only_its_initial_points_at_random():
    options = {"objective": compute_parabola, "max_trials": 5}
    random = run_search(keras_tuner, "RandomSearch", hyperparameters=create_space(), **options)
    bayesian = run_search(kt, "BayesianOptimization", hyperparameters=create_space(), **options)

    are_random = [trial in list_trials(random) for trial in list_trials(bayesian)]
    assert are_random == [True, True, True, False, False]


def test_auto_search_finds_the_minimum_across_a_resume():
    for max_trials in (8, 16):
        options = {"max_trials": max_trials, "workers": 1}
        tuner = run_search(kt, "AutoSearch", lambda hp: (hp.Float("x", -9, 9) - 3) ** 2, **options)

    assert len(tuner.oracle.trials) == 16
    assert tuner.get_best_hyperparameters()[0]["x"] == pytest.approx(3, abs=0.1)


def test_auto_search_ends_when_the_space_is_used_up():
    tuner = run_search(
        kt, "AutoSearch", lambda hp: hp.Int("x", 1, 8, 2, "log") + hp.Boolean("y"), max_trials=20
    )

    configs = sorted((values["x"], values["y"]) for values, _, _ in list_trials(tuner))
    assert configs == [(x, y) for x in (1, 2, 4, 8) for y in (False, True)]


def test_grid_search_resumes_a_project_of_keras_tuner():
    expected = run_search(keras_tuner, "GridSearch")
    run_search(keras_tuner, "GridSearch", max_trials=3, directory="shared")
    resumed = run_search(kt, "GridSearch", directory="shared")

    assert list_trials(resumed) == list_trials(expected)
    stored = hpo.load(storage="shared/p/hpo.db").trials
    assert [trial.validation for trial in stored] == [trial[2] for trial in list_trials(expected)]


def test_overwrite_starts_a_new_study():
    for max_trials in (3, 2):
        run_search(kt, "RandomSearch", max_trials=max_trials, overwrite=True, workers=1)

    assert len(hpo.load(storage="hpo.keras_tuner/p/hpo.db").trials) == 2


def test_failures_are_consecutive_only_in_the_order_of_the_trials():
    def fail_around_a_slow_trial(hp):
        if hp.Int("index", 0, 3) != 1:
            return math.nan
        time.sleep(1.5)
        return 1.0

    tuner = run_search(kt, "GridSearch", fail_around_a_slow_trial)

    assert [trial[1] for trial in list_trials(tuner)] == ["FAILED", "COMPLETED", "FAILED", "FAILED"]
    with pytest.raises(RuntimeError, match="exceeded the limit of 3"):
        run_search(kt, "GridSearch", lambda hp: hp.Int("index", 0, 9) / 0, overwrite=True)


def test_sklearn_tuner_returns_its_best_model():
    from sklearn.linear_model import Ridge

    oracle = kt.oracles.GridSearchOracle(kt.Objective("score", "max"))
    tuner = kt.SklearnTuner(oracle, lambda hp: Ridge(hp.Choice("alpha", [1e3, 1e-3])))
    x = np.arange(20.0)[:, None]
    tuner.search(x, 2 * x[:, 0])

    assert tuner.get_best_models()[0].coef_ == pytest.approx([2], abs=1e-3)


def test_every_public_name_of_keras_tuner_is_importable():
    def check_module(original):
        mirror = importlib.import_module(f"hpo.{original.__name__}")
        for name, value in vars(original).items():
            if name.startswith("_") or name == "src":
                continue
            if isinstance(value, type(original)):
                check_module(value)
            elif isinstance(value, type):
                assert issubclass(getattr(mirror, name), value)
                assert issubclass(getattr(mirror, name), kt.tuners.BaseTuner) == hasattr(
                    value, "search"
                )
            else:
                assert getattr(mirror, name) is value

    check_module(keras_tuner)


@pytest.mark.parametrize("workers", [0, 1.5, "many"])
def test_invalid_worker_count_is_refused(workers):
    with pytest.raises(
        hpo.UsageError, match=f"workers must be a positive integer, not {workers!r}"
    ):
        create_tuner(kt, "RandomSearch", workers=workers)


@pytest.mark.parametrize("write_count", range(3, 11))
def test_a_search_that_dies_between_two_files_resumes_with_the_same_trials(
    write_count, monkeypatch
):
    def write_until_death(path, content):
        if next(write_counts) >= write_count:
            raise SystemExit
        write_atomically(path, content)

    options = {"objective": compute_parabola, "max_trials": 2}
    expected = run_search(keras_tuner, "RandomSearch", hyperparameters=create_space(), **options)
    write_counts = itertools.count()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(project, "write_atomically", write_until_death)
        run_search(kt, "RandomSearch", hyperparameters=create_space(), workers=1, **options)
    resumed = run_search(kt, "RandomSearch", hyperparameters=create_space(), workers=1, **options)

    assert list_trials(resumed) == list_trials(expected)
    stored = hpo.load(storage="hpo.keras_tuner/p/hpo.db").trials
    assert [trial.validation for trial in stored if trial.is_counted] == [
        trial[2] for trial in list_trials(expected)
    ]
