"""A study that the first release stored still opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from hpo.data.load import MNIST
from hpo.store.database import Store
from tests.support.simulation import simulate_study

STORED = Path(__file__).with_name("format_1")


@pytest.fixture(autouse=True)
def copy_study(tmp_path):
    shutil.copytree(STORED, tmp_path / "studies")


def read_recorded(name):
    return json.loads((STORED / name).read_text())


def test_its_trials_are_as_they_were(hpo):
    for now, then in zip(hpo.json("trials"), read_recorded("trials.json"), strict=True):
        assert now.items() >= then.items()


def test_its_winner_has_a_model_that_scores_what_was_recorded(hpo, tmp_path):
    import keras

    now, then = hpo.json("best"), read_recorded("best.json")
    for key in ("study", "trial", "params", "validation", "test", "interval", "confirmed", "refit"):
        assert now[key] == then[key]
    assert now["baseline"] == 0.1106
    assert Path(now["model"]) == tmp_path / "studies" / then["model"]
    with np.load(MNIST) as mnist:
        probabilities = keras.saving.load_model(now["model"]).predict_on_batch(mnist["x_test"])
        accuracy = np.mean(probabilities.argmax(axis=1) == mnist["y_test"])
    assert accuracy == pytest.approx(then["test"], abs=0.0005)


@pytest.mark.parametrize("flags", [{"study": "linear-mnist"}, {"space": "linear"}])
def test_it_resumes(flags):
    with Store() as store:
        study = store.open()
        assert (study.record.format, study.settings.confirm) == (2, 2)
        assert all(trial.kernels and trial.curve for trial in study.read_trials())
        checksums = study.artifacts.list_checksums()
    assert len(checksums) == 7
    assert simulate_study(**flags, trials=0).study.artifacts.checksums == checksums
    assert len(simulate_study(**flags, trials=7).trials) == 7
