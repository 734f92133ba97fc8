import contextlib
import re
import sqlite3

import optuna
import pytest
import typer

from hpo.cli.app import app
from tests.support.command import run_without_hpo


def test_plain_optuna_agrees_on_the_winner(finished):
    best = finished.json("best")
    storage = f"sqlite:///{finished.directory}/studies/hpo.db"
    study = optuna.load_study(study_name="small-tiny", storage=storage)
    assert (study.best_trial.number, study.best_value) == (best["trial"], best["validation"])
    assert study.best_params == best["params"]
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    assert len(study.trials) == 12


def test_plain_keras_gets_the_recorded_test_score_from_the_export(finished, tiny_data, tmp_path):
    finished("export", "--out", tmp_path / "best.keras")
    script = f"""
import keras, numpy as np
data = np.load({str(tiny_data)!r})
predicted = keras.saving.load_model("best.keras")(data["x_test"]).numpy()
assert np.allclose(predicted.sum(1), 1, atol=1e-5)
print(np.mean(predicted.argmax(1) == data["y_test"]))
"""
    printed = run_without_hpo(tmp_path, script)
    assert float(printed) == finished.json("best")["test"] > 0.7


def test_training_an_exported_config_gives_its_score_again(finished, hpo):
    finished("export", "--out", hpo.directory / "best.yaml")
    best, again = finished.json("best"), hpo.json("train", "best.yaml", "--out", "again.keras")
    assert [again[key] for key in ("params", "validation", "test")] == [
        best[key] for key in ("params", "validation", "test")
    ]
    assert (hpo.directory / "again.keras").exists()


def test_the_main_job_on_real_mnist(hpo):
    done = hpo("run", "--space", "mlp", "--trials", 1)
    assert "55,000 rows train, 5,000 validate, 10,000 test" in done.stderr
    assert all(
        word in done.stdout for word in ("validation accuracy", "95% interval", "hpo export")
    )
    assert not re.search("(?i)tensorflow|cuda|warning|retracing", done.stderr)
    again = hpo.json("run", "--study=mlp-mnist")
    assert (again["trial"], again["metric"]) == (0, "accuracy")
    assert again["test"] > 0.98
    assert len(hpo.json("trials")) == 1


def test_the_listings_agree_and_never_load_tensorflow(finished, monkeypatch):
    monkeypatch.setitem(finished.env, "PYTHONPROFILEIMPORTTIME", "1")
    shown = {command: finished(command) for command in ("spaces", "studies", "trials", "best")}
    assert not any(re.search(r"\| +(tensorflow|keras)\b", done.stderr) for done in shown.values())
    score = f"{finished.json('best')['validation']:.2%}"
    assert score in shown["trials"].stdout.splitlines()[1]
    assert score in shown["studies"].stdout and score in shown["best"].stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--space", "mpl"], "cnn, linear, mlp"),
        (["--trials", "many"], "--trials"),
        (["--no-such-flag"], "--no-such-flag"),
        (["missing.yaml"], "missing.yaml"),
        (["--space", "linear", "--study", "small-tiny"], "--from small-tiny"),
        (["--storage", "studies"], "directory"),
    ],
)
def test_wrong_input_gets_exit_2_and_changes_nothing(finished, args, message):
    def stored():
        with contextlib.closing(sqlite3.connect(finished.directory / "studies/hpo.db")) as database:
            return list(database.iterdump())

    before = stored()
    done = finished("run", *args, code=2)
    assert message in done.stderr and not done.stdout
    assert stored() == before


def test_every_help_has_an_example():
    commands = typer.main.get_command(app).commands
    assert all(f"hpo {name}" in command.epilog for name, command in commands.items())
