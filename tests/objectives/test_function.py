"""Ordinary Optuna objectives on real workers, compared with `study.optimize`."""

import copy
import functools
import itertools
import math
import os
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna import pruners, samplers

import hpo

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
run = functools.partial(hpo.run, workers=1, verbose=False)


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HPO_STORAGE", raising=False)


def conditional_objective(trial):
    if trial.suggest_categorical("shape", ["bowl", "steps"]) == "bowl":
        value = 200 + trial.suggest_float("x", 1e-3, 10, log=True) ** 2
    else:
        value = 195 + trial.suggest_int("n", 0, 40, step=2)
    trial.set_user_attr("initial", value)
    for step in range(9):
        trial.report(value + 8 - step, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return value


def describe_trials(study):
    return [
        (trial.state, trial.params, trial.values, trial.intermediate_values, trial.distributions)
        for trial in study.trials
    ]


@pytest.mark.parametrize(
    ("direction", "create_sampler", "create_pruner"),
    [
        ("minimize", lambda: samplers.TPESampler(seed=1), pruners.MedianPruner),
        ("maximize", lambda: samplers.RandomSampler(2), pruners.SuccessiveHalvingPruner),
        ("maximize", lambda: hpo.Sampler(seed=3), hpo.Pruner),
    ],
)
def test_the_trials_equal_those_of_plain_optuna(direction, create_sampler, create_pruner):
    expected = optuna.create_study(
        direction=direction, sampler=create_sampler(), pruner=create_pruner()
    )
    expected.optimize(conditional_objective, 25)
    components = {"sampler": create_sampler(), "pruner": create_pruner()}
    result = run(objective=conditional_objective, direction=direction, trials=25, **components)
    actual = optuna.load_study(study_name=result.name, storage="sqlite:///studies/hpo.db")
    assert describe_trials(actual) == describe_trials(expected)
    assert {trial.state.name for trial in actual.trials} == {"COMPLETE", "PRUNED"}
    best = actual.best_trial
    assert (result.trial, result.validation, result.params) == (
        best.number,
        best.value,
        best.params,
    )
    assert best.user_attrs["initial"] == expected.best_trial.user_attrs["initial"]


@pytest.mark.parametrize("sampler", ["auto", "tpe"])
def test_a_seed_gives_the_same_trials_under_any_name_and_in_two_calls(sampler):
    run_study = functools.partial(run, objective=conditional_objective, sampler=sampler)
    whole = run_study(study="whole", trials=18)
    run_study(study="halves", trials=7)
    assert describe_trials(run_study(study="halves", trials=18).study) == describe_trials(
        whole.study
    )


def test_several_objectives_and_constraints_give_optunas_pareto_front():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 5), trial.suggest_float("y", 0, 3)
        trial.set_constraint("x", x - 4)
        return x**2 + y, x - y

    result = run(objective=objective, direction=["minimize", "maximize"], trials=30, workers=2)
    expected = {trial.number: trial.values for trial in result.study.best_trials}
    assert {trial.number: list(trial.values) for trial in result.pareto} == expected
    assert len(expected) > 2 and not all(trial.is_feasible for trial in result.trials)
    assert result.validation == min(expected.values())


def test_an_exhausted_grid_ends_the_study():
    def objective(trial):
        return trial.suggest_int("a", 1, 3) * trial.suggest_categorical("b", [-1, 1])

    grid = {"a": [1, 2, 3], "b": [-1, 1]}
    for name, sampler in (("named", "grid"), ("object", samplers.GridSampler(grid))):
        result = run(objective=objective, study=name, sampler=sampler, trials=50)
        configs = sorted(tuple(trial.params.values()) for trial in result.trials)
        assert configs == list(itertools.product(*grid.values()))


def test_the_objective_can_use_its_study_and_choices_of_any_type():
    def objective(trial):
        study = trial.study
        function = trial.suggest_categorical("function", [math.floor, math.ceil])
        assert isinstance(trial, optuna.Trial) and trial.params == {"function": function}
        if trial.number == 0:
            study.enqueue_trial({"function": "ceil"}, user_attrs={"note": "queued"})
        else:
            study.set_user_attr("best", (study.study_name, study.best_value, len(study.trials)))
            study.stop()
        return function(0.5) + trial.number

    result = run(objective=objective, study="s", tries={"function": "floor"}, trials=10)
    assert [trial.validation for trial in result.trials] == [0, 2]
    assert result.trials[1].user_attrs == {"note": "queued"}
    assert result.study.user_attrs["best"] == ["s", 0, 2]


def test_failures_cost_one_trial_each_and_keep_their_cause():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        match trial.number:
            case 0:
                return math.nan
            case 1:
                return None
            case 2:
                trial.suggest_float("y", 1, 0)
            case 3:
                os.abort()
        return x

    trials = run(objective=objective, trials=2).trials
    assert [trial.state for trial in trials] == ["FAIL"] * 4 + ["COMPLETE"] * 2
    for trial, cause in zip(trials, ["NaN", "None", "low <= high", "Aborted"], strict=False):
        assert cause in trial.reason
    assert trials[4].params == trials[3].params


def test_trial_time_ends_a_reporting_and_a_silent_trial():
    def objective(trial):
        for step in itertools.count() if trial.number == 0 else ():
            trial.report(-step, step)
            time.sleep(0.05)
        time.sleep(1000 * (trial.number == 1))
        return 1

    trials = run(objective=objective, trials=3, trial_time="1s").trials
    assert [trial.ending for trial in trials] == ["out_of_time", "out_of_time", "finished"]
    assert trials[0].validation == trials[0].curve[max(trials[0].curve)]


def test_changed_values_are_refused_and_from_adapts_the_best_configs():
    def create_objective(high, choices):
        def objective(trial):
            return trial.suggest_float("x", 0, high) + len(trial.suggest_categorical("c", choices))

        return objective

    old = {"objective": create_objective(10, ["a", "bb"]), "direction": "maximize", "study": "old"}
    run(**old, tries="x=9,c=bb", trials=2)
    edited = create_objective(5, ["a", "ccc"])
    with pytest.raises(hpo.UsageError, match=r"(?s)has changed.*--from old"):
        run(objective=edited, study="old", trials=3)
    with pytest.raises(hpo.UsageError, match="direction: was maximize; now minimize"):
        run(**old | {"direction": "minimize"}, trials=3)
    result = run(objective=edited, study="new", from_study="old", trials=1)
    assert (result.params["x"], result.trials[0].origin) == (5, "inherited")
    assert result.study.direction.name == "MAXIMIZE"


def test_an_objective_that_cannot_be_pickled_runs_in_the_calling_process(capsys):
    lock, values = threading.Lock(), []

    def objective(trial):
        with lock:
            values.append(trial.suggest_float("x", 0, 1))
        return values[-1]

    assert hpo.run(objective=objective, trials=4).validation == min(values)
    assert len(values) == 4
    assert "run in this process" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"objective": lambda trial: (1, 2)}, "returned 2 values.*--direction"),
        ({"objective": lambda trial, data: 1}, r"callable as .*\(trial\)"),
        ({"objective": conditional_objective, "refit": True}, "--refit does not apply"),
        ({"objective": conditional_objective, "direction": "up"}, "'minimize' or 'maximize'"),
        ({"objective": conditional_objective, "sampler": pruners.NopPruner()}, "BaseSampler"),
        ({"space": "mlp", "direction": "maximize"}, "only to --objective"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(hpo.UsageError, match=message):
        run(**arguments, trials=1)


def test_a_resumed_qmc_study_continues_its_sequence():
    for total in (4, 8):
        result = run(
            objective=lambda trial: trial.suggest_float("x", 0, 1), sampler="qmc", trials=total
        )
    assert len({trial.validation for trial in result.trials}) == 8


@pytest.mark.parametrize("sampler", ["grid", samplers.GridSampler({"a": [1, 2], "b": [1, 2]})])
def test_a_crash_between_two_suggestions_loses_no_grid_point(sampler):
    def objective(trial):
        first = trial.suggest_int("a", 1, 2)
        if trial.number == 1:
            os._exit(1)
        return 10 * first + trial.suggest_int("b", 1, 2)

    for _ in range(2 if sampler == "grid" else 1):
        trials = run(objective=objective, sampler=sampler, trials=20).trials
        assert sorted(trial.validation for trial in trials if trial.is_counted) == [11, 12, 21, 22]


def test_a_queued_config_survives_a_crash_before_its_suggestion():
    def objective(trial):
        return trial.suggest_float("x", 0, 1) if trial.number else os._exit(1)

    result = run(objective=objective, tries="x=0.5,y=1", trials=1)
    assert result.validation == 0.5
    assert "did not ask for y" in result.trials[-1].reason


def test_tuples_copies_arrays_and_temporary_files_behave_as_under_optuna():
    def objective(trial):
        sizes = copy.deepcopy(trial).suggest_categorical("sizes", [(64,), (64, 32)])
        trial.storage.set_trial_system_attr(trial.number, "scores", np.arange(2))
        trial.set_user_attr("directory", tempfile.mkdtemp())
        for step in range(450):
            trial.report(step, step)
        return -sum(sizes)

    result = run(objective=objective, sampler="grid", pruner="none", trials=2)
    assert result.params == {"sizes": (64, 32)}
    assert result.study.best_trial.system_attrs["scores"] == [0, 1]
    for trial in result.trials:
        assert trial.curve == {step: step for step in range(450)}
        Path(trial.user_attrs["directory"]).rmdir()
