import json
import logging
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

import hpo
from tests.support.simulation import simulate_study

MANUAL = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
SPACE = {"model": "mlp", "params": {"width": (8, 16), "depth": range(1, 3), "epochs": 3}}


def read_example(title):
    """The code block of the manual that begins with this comment."""
    return re.search(rf"```\w+\n(# {re.escape(title)}.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture
def arrays(tiny_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HPO_STORAGE", raising=False)
    with np.load(tiny_data) as data:
        return data["x_train"], np.array(list("abcdefghij"))[data["y_train"]]


def test_arrays_after_the_caller_has_used_tensorflow(arrays, capfd):
    import optuna
    import tensorflow as tf

    def get_process_state():
        loggers = [logging.getLogger(name) for name in ("", "optuna")]
        levels = [(logger.level, list(logger.handlers)) for logger in loggers]
        return (
            dict(os.environ),
            levels,
            [signal.getsignal(number) for number in (2, 15)],
            list(sys.path),
        )

    assert tf.reduce_sum([1, 2]) == 3
    before = get_process_state()
    capfd.readouterr()
    result = hpo.run(SPACE, arrays, trials=2, workers=1, folds=1, verbose=False)
    assert get_process_state() == before
    assert capfd.readouterr() == ("", "")

    assert isinstance(result.study, optuna.Study)
    assert (result.study.best_params, result.study.best_value) == (result.params, result.validation)
    assert result.model(arrays[0][:5]).shape == (5, 10)
    assert 0.3 < result.test <= 1
    assert np.mean(result.predict(arrays[0]).labels == arrays[1]) > 0.3
    assert hpo.load().params == result.params
    assert len(hpo.run(SPACE, arrays, trials=2, folds=1, verbose=False).trials) == 2

    before = get_process_state()
    result.export("served.savedmodel")
    assert get_process_state() == before
    assert Path("served.savedmodel/saved_model.pb").exists()


def test_a_result_exports_its_own_winner_when_the_study_has_gone_on(arrays, tiny_space, tiny_data):
    flags = {"space": tiny_space, "data": tiny_data, "study": "s"}
    simulate_study(**flags, trials=1)
    early = hpo.load()
    simulate_study(**flags, trials=10)
    assert hpo.load().trial != early.trial
    early.export("early.json")
    early.export("all.csv")
    assert json.loads(Path("early.json").read_text())["params"] == early.params
    assert len(Path("all.csv").read_text().splitlines()) == 11


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"trails": 3}, "Did you mean trials"),
        ({"trials": -1}, "^trials: "),
        ({"model": "a string"}, "should be a function"),
        ({"space": {"depth": [1, 2]}}, "unknown key 'depth'"),
    ],
)
def test_wrong_arguments(arrays, arguments, message):
    with pytest.raises(hpo.UsageError, match=message):
        hpo.run(**arguments)
    assert not Path("studies").exists()


def test_the_manuals_builder_file(hpo, tiny_data):
    (hpo.directory / "models").mkdir()
    for name in ("my_models.py", "residual.yaml"):
        (hpo.directory / "models" / name).write_text(read_example(name))
    run = ("run", "--space", "models/residual.yaml", "--data", tiny_data, "--workers", 1)
    best = hpo.json(*run, "--trials", 2)
    assert best["validation"] > 0.8 and best["parameters"] > 1000 and "blocks" in best["params"]

    builder = hpo.directory / "models" / "my_models.py"
    builder.write_text(builder.read_text() + "# a comment changes nothing\n")
    assert hpo.json(*run, "--trials", 2) == best
    builder.write_text(builder.read_text().replace("gelu", "relu"))
    assert "the builder's code has changed" in hpo(*run, "--trials", 3, code=2).stderr


def test_a_builders_exception_shows_the_users_own_line(hpo, tiny_data):
    (hpo.directory / "own.py").write_text(
        "import keras\ndef build(params, shape, outputs):\n    print('hello')\n"
        "    hidden = keras.layers.Dense(params['units'])\n"
        "    return keras.Sequential([keras.layers.Flatten(), hidden, keras.layers.Dense(outputs)])"
    )
    (hpo.directory / "own.yaml").write_text(
        "model: own.py:build\nparams: {units: [8, -1], epochs: 1}"
    )
    best = hpo.json(
        "run", "--space", "own.yaml", "--data", tiny_data, "--trials", 2, "--workers", 1
    )
    [failed] = [trial for trial in hpo.json("trials") if trial["state"] == "FAIL"]
    assert "own.py:4: hidden = keras.layers.Dense(params['units'])" in failed["reason"]
    assert best["params"]["units"] == 8


def test_the_manuals_script_needs_no_main_guard(tmp_path):
    (tmp_path / "tune.py").write_text(read_example("tune.py").replace('time="30s"', "trials=1"))
    printed = subprocess.check_output([sys.executable, "tune.py"], cwd=tmp_path, text=True)
    assert float(printed.split()[-1]) > 0.9


def test_the_manuals_notebook(tmp_path):
    cells = [read_example(f"Cell {n}").replace("trials=20", "trials=1") for n in (1, 2, 3)]
    cells.insert(2, "result.export('gated.savedmodel')")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].outputs[-1]["data"]["text/plain"] == "(3, 10)"
    assert (tmp_path / "gated.savedmodel" / "saved_model.pb").exists()
