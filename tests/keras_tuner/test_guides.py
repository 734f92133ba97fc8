"""The examples, one for each of KerasTuner's guides."""

import runpy
from pathlib import Path

import keras
import numpy as np
import pytest

import hpo
from tests.support.ray_cluster import RayCluster

EXAMPLES = Path(__file__).parents[2] / "examples" / "keras_tuner"


@pytest.fixture
def run_example(capsys):
    def run(name, location="in 2 workers"):
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        notes = [line for line in capsys.readouterr().err.splitlines() if "hpo: Trials" in line]
        assert notes
        assert all(f"Trials run {location}." in note for note in notes), notes
        return variables

    return run


def list_values(tuner, name):
    return [trial.hyperparameters[name] for trial in tuner.oracle.trials.values()]


def test_getting_started(run_example):
    variables = run_example("getting_started")

    assert len(set(list_values(variables["tuner"], "x"))) == 20
    trials = hpo.load(storage="results/training/hpo.db").trials
    assert [sorted(trial.params) for trial in trials] == [["center", "image_size", "shuffle"]] * 2
    assert [trial.validation for trial in trials] == [min(trial.curve.values()) for trial in trials]


def test_custom_training_loop_keeps_its_best_epoch(run_example):
    variables = run_example("custom_training_loop")

    x, y = variables["validation"]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)(
        y, variables["best_model"](x)
    )
    assert float(loss) == pytest.approx(variables["tuner"].oracle.get_best_trials()[0].score)


def test_each_trial_logs_to_tensorboard(run_example):
    run_example("visualize_tuning")

    directories = {path.parent.as_posix() for path in Path("results/logs").rglob("events.*")}
    assert directories == {
        f"results/logs/{trial_id}/execution0{part}"
        for trial_id in "01"
        for part in ("", "/train", "/validation")
    }


def test_failed_trials(run_example):
    variables = run_example("failed_trials")

    for name in ("retried", "skipped"):
        trials = variables[name].oracle.trials.values()
        assert [trial.status for trial in trials] == ["COMPLETED", "COMPLETED", "FAILED"]
    for project, attempt_count in (("ValueError", 3), ("FailedTrialError", 1)):
        failures = hpo.load(storage=f"results/{project}/hpo.db").trials[2:]
        assert len(failures) == attempt_count
        assert failures[-1].reason.endswith(f"{project}: The model has 135 parameters.")
    assert variables["fatal_message"] == "The model has 135 parameters."


def test_tailored_spaces(run_example):
    variables = run_example("tailor_search_space")

    assert list_values(variables["only_rate"], "units") == [16, 16]
    assert list_values(variables["fixed_rate"], "learning_rate") == [0.005, 0.005]
    best = variables["recompiled"].oracle.get_best_trials()[0]
    assert best.metrics.exists("val_sparse_categorical_accuracy")


def test_distributed_tuning_on_ray(run_example, monkeypatch):
    with RayCluster(cpus=2) as cluster:
        monkeypatch.setenv("HPO_RAY", cluster.address)
        variables = run_example("distributed_tuning", f"on the Ray cluster at {cluster.address}")

    oracle, (x, y) = variables["tuner"].oracle, variables["validation"]
    assert {trial.status for trial in oracle.trials.values()} == {"COMPLETED"}
    assert any("tuner/trial_id" in trial.hyperparameters for trial in oracle.trials.values())
    accuracy = np.mean(np.argmax(variables["best_model"](x), axis=1) == y)
    assert accuracy == pytest.approx(oracle.get_best_trials()[0].score)
