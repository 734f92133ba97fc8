"""Searches that train models, and the studies that they leave."""

import json
import subprocess
import sys
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import psutil
import pytest

import hpo.keras_tuner as kt
from hpo import load
from tests.support.command import wait_until

RNG = np.random.default_rng(0)
X = {"left": RNG.random((64, 3), "float32"), "right": RNG.random((64, 2), "float32")}
Y = {"total": X["left"].sum(axis=1), "is_high": (X["right"][:, 0] > 0.5).astype("float32")}
KILLED_SCRIPT = """
import pathlib, time
import hpo.keras_tuner as kt

class SlowTuner(kt.GridSearch):
    def run_trial(self, trial):
        index = trial.hyperparameters.Int("index", 0, 4)
        with open("started", "a") as file:
            file.write(str(index))
        while index >= 2 and not pathlib.Path("released").exists():
            time.sleep(0.05)
        return index

SlowTuner(project_name="p", workers=2).search()
"""


def build_model(hp):
    inputs = {name: keras.Input(array.shape[1:], name=name) for name, array in X.items()}
    features = keras.layers.Concatenate()(list(inputs.values()))
    constant = keras.initializers.Constant(0.1)
    outputs = {
        name: keras.layers.Dense(1, kernel_initializer=constant, name=name)(features) for name in Y
    }
    model = keras.Model(inputs, outputs)
    rate = hp.Float("learning_rate", 0.01, 0.6, sampling="log")
    model.compile(keras.optimizers.SGD(rate), dict.fromkeys(Y, "mse"))
    return model


def test_hyperband_has_the_scores_and_the_model_of_keras_tuner(hpo):
    def run_search(module):
        tuner = module.Hyperband(
            build_model, "val_loss", 2, 2, seed=2, project_name=module.__name__
        )
        weights = dict.fromkeys(Y, np.linspace(0.5, 1.5, 64))
        tuner.search(X, Y, sample_weight=weights, validation_split=0.25, shuffle=False, verbose=0)
        return tuner, sorted(trial.score for trial in tuner.oracle.trials.values())

    (expected, expected_scores), (actual, scores) = run_search(keras_tuner), run_search(kt)

    assert scores == pytest.approx(expected_scores, rel=1e-4)
    flags = ("--storage", "hpo.keras_tuner/hpo.db")
    for name in ("best.keras", "best.json"):
        hpo("export", *flags, "--out", name)
    assert json.loads(Path("best.json").read_text())["validation"] == scores[0]
    expected_outputs = expected.get_best_models()[0](X)["total"]
    for model in (actual.get_best_models()[0], keras.saving.load_model("best.keras")):
        np.testing.assert_allclose(model(X)["total"], expected_outputs, rtol=1e-4)
    assert "run its script" in hpo("run", *flags, "--study", "hpo.keras_tuner", code=2).stderr
    hpo("report", *flags, "--out", "report.html")


def test_a_hypermodel_keeps_what_its_last_trial_has_assigned(capsys):
    class RememberingModel(kt.HyperModel):
        def build(self, hp):
            self.rate = hp.Float("learning_rate", 0.01, 0.6)
            return build_model(hp)

    tuner = kt.RandomSearch(RememberingModel(), "loss", max_trials=2)
    tuner.search(X, Y, verbose=0)

    assert tuner.hypermodel.rate == tuner.oracle.get_trial("1").hyperparameters["learning_rate"]
    assert "because a trial changes hypermodel" in capsys.readouterr().err


@pytest.mark.parametrize("workers", [1, 2])
def test_auto_search_prunes_trials_that_fall_behind(workers):
    class CurveModel(kt.HyperModel):
        def build(self, hp):
            return keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])

        def fit(self, hp, model, callbacks):
            offset, model.stop_training = hp.Float("offset", 0, 10), False
            for epoch in range(16):
                for callback in callbacks:
                    callback.set_model(model)
                    callback.on_epoch_end(epoch, {"loss": offset + 1 / (epoch + 1)})
                if model.stop_training:
                    break
            return offset + 1 / (epoch + 1)

    tuner = kt.AutoSearch(
        CurveModel(), "loss", max_trials=8, seed=1, project_name="p", workers=workers
    )
    tuner.search()

    result = load(storage="p/hpo.db")
    assert {(trial.state, len(trial.curve) == 16) for trial in result.trials} == {
        ("COMPLETE", True),
        ("PRUNED", False),
    }
    assert result.params == tuner.get_best_hyperparameters()[0].values


def test_a_killed_search_leaves_no_process_and_resumes(hpo):
    command, started = [sys.executable, "-c", KILLED_SCRIPT], Path("started")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: started.exists() and len(started.read_text()) == 4)
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
    wait_until(
        lambda: not any(child.is_running() and child.status() != "zombie" for child in children)
    )
    Path("released").touch()
    subprocess.run(command, check=True, capture_output=True)

    assert sorted(started.read_text()) == list("0122334")
    trials = load(storage="p/hpo.db").trials
    assert sorted(trial.validation for trial in trials if trial.is_counted) == [0, 1, 2, 3, 4]
    assert all(trial.ending for trial in trials)
