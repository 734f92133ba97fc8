"""Objectives in files, through the command line."""

import json
import os
import runpy
import shutil
import signal
from pathlib import Path

import optuna
import pytest

from tests.support.command import wait_until
from tests.support.runs import BackgroundRun, read_stored_trials

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPT = """\
import os, pathlib, sys, time
import optuna

def objective(trial):
    x = trial.suggest_float("x", -1, 1)
    print("python says", x)
    os.write(2, b"native code says so too\\n")
    trial.set_user_attr("tensorflow", "tensorflow" in sys.modules)
    trial.report(x, 0)
    if trial.number == 1:
        raise KeyError("no such column")
    while trial.number == 3 and pathlib.Path("block").exists():
        time.sleep(0.05)
    return x

study = optuna.create_study(storage="sqlite:///plain.db", study_name="plain", direction="maximize")
study.optimize(objective, n_trials=6, catch=KeyError)
print(study.best_params)
"""
FLAGS = ("--objective", "train.py:objective", "--workers", 1, "--pruner", "none")


@pytest.fixture
def script(hpo):
    (hpo.directory / "train.py").write_text(SCRIPT)
    return hpo.directory / "train.py"


def test_a_script_runs_without_its_own_search_and_its_output_is_stored(hpo, script):
    hpo.env["PYTHONPROFILEIMPORTTIME"] = "1"
    assert "tensorflow" not in hpo("run", *FLAGS, "--trials", 3).stderr
    del hpo.env["PYTHONPROFILEIMPORTTIME"]
    assert not (hpo.directory / "plain.db").exists()
    best = hpo.json("best")
    assert best["validation"] == best["params"]["x"]
    assert best["user_attrs"] == {"tensorflow": False}
    shown = hpo.json("show", 1)
    assert f"python says {shown['params']['x']}\nnative code says so too\n" in shown["output"]
    assert 'train.py", line 11, in objective' in shown["output"]
    assert "KeyError: 'no such column'" in hpo("show", 1).stdout
    hpo("export", "--out", "best.json")
    assert json.loads((hpo.directory / "best.json").read_text())["params"] == best["params"]
    assert "no model" in hpo("export", "--out", "best.keras", code=2).stderr

    script.write_text(SCRIPT.replace("n_trials=6", "n_trials=7"))
    assert hpo.json("run", "--study", "train-objective") == best
    script.write_text(SCRIPT.replace("return x", "return -x"))
    assert "--from train-objective" in hpo("run", *FLAGS, code=2).stderr


def test_a_study_without_scores_restarts_once_its_script_is_fixed(hpo, script):
    script.write_text("import no_such_module\n" + SCRIPT)
    assert "train.py:1: import no_such_module" in hpo("run", *FLAGS, code=2).stderr
    script.write_text(SCRIPT)
    assert hpo.json("run", *FLAGS, "--trials", 1)["trial"] == 0


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_config_runs_again_within_the_exact_budget(hpo, script, signal_number):
    (hpo.directory / "block").touch()
    with BackgroundRun(hpo, *FLAGS, "--trials", 4) as run:
        wait_until(lambda: [trial for trial in read_stored_trials(hpo)[3:] if trial.curve])
        run.end(signal_number)
    (hpo.directory / "block").unlink()
    hpo("run", *FLAGS, "--trials", 4)
    trials = read_stored_trials(hpo)
    endings = ["finished", "error", "finished", "interrupted", "finished", "finished"]
    assert [trial.ending for trial in trials] == endings
    assert trials[4].params == trials[3].params


def test_a_plain_optuna_study_is_read_and_not_changed(hpo, script, monkeypatch):
    monkeypatch.chdir(hpo.directory)
    expected = runpy.run_path(str(script))["study"].best_trial
    content, storage = Path("plain.db").read_bytes(), ("--storage", "plain.db")
    best = hpo.json("best", *storage)
    assert (best["trial"], best["validation"]) == (expected.number, expected.value)
    assert len(hpo.json("trials", *storage)) == 6
    assert hpo.json("studies", *storage)[0]["validation"] == expected.value
    assert hpo.json("show", 1, *storage)["state"] == "FAIL"
    hpo("export", "--out", "trials.csv", *storage)
    assert "not created by hpo" in hpo("delete", "--study", "plain", *storage, code=2).stderr
    assert Path("plain.db").read_bytes() == content
    assert sorted(os.listdir()) == ["plain.db", "train.py", "trials.csv"]  # noqa: PTH208
    continued = hpo.json("run", *FLAGS, *storage, "--from", "plain", "--trials", 1)
    assert (continued["params"], continued["direction"]) == (expected.params, ["maximize"])


@pytest.mark.parametrize(
    ("name", "direction", "trial_count", "threshold"),
    [
        ("sklearn_digits", "maximize", 6, 0.9),
        ("lightgbm_pruning", "minimize", 8, 0.2),
        ("keras_fit", "maximize", 1, 0.5),
    ],
)
def test_an_example_gets_the_same_value_under_optuna_and_hpo(
    hpo, name, direction, trial_count, threshold
):
    script = shutil.copy(EXAMPLES / f"{name}.py", hpo.directory)
    flags = "--direction", direction, "--trials", trial_count, "--workers", 2
    best = hpo.json("run", "--objective", f"{script}:objective", *flags)
    assert (best["validation"] > threshold) == (direction == "maximize")
    study = optuna.create_study(direction=direction)
    study.enqueue_trial(best["params"])
    study.optimize(runpy.run_path(script)["objective"], n_trials=1)
    assert study.best_value == pytest.approx(best["validation"], abs=0.005)
