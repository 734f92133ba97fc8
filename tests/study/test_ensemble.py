import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

import hpo as api
from hpo.report.page import write_report
from hpo.report.summary import summarize_study
from hpo.store.database import Store
from hpo.store.study import StoredStudy
from hpo.study.winner import find_winner
from tests.support.command import Command, run_without_hpo
from tests.support.samples import load_data, write_csv
from tests.support.simulation import SimulatedPool, simulate_study
from tests.web.test_dashboard import create_client, download_artifact

SPACE = """\
model: mlp
params: {depth: 1, width: {low: 24, high: 32}, activation: [relu, tanh], epochs: 40,
         learning_rate: 0.1, batch_size: 32}
"""
CLASSES = ["=high", "low"]


def create_rows():
    """A noisy table with a row without a label and a row of empty cells."""
    rng = np.random.default_rng(0)
    rows = [["a", "b", "town", "grade"]]
    for a, b, noise in rng.normal(size=(240, 3)).round(3).tolist():
        rows.append([a, b, "Oslo" if noise > 1 else "Bern", CLASSES[a * b + noise / 2 > 0]])
    rows[5][-1], rows[9] = "", [""] * 4
    return rows


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The command, in a directory with a study whose ensemble won, and the printed winner."""
    command = Command(tmp_path_factory.mktemp("ensemble"))
    write_csv(command.directory / "grades.csv", create_rows())
    (command.directory / "space.yaml").write_text(SPACE)
    flags = "--space space.yaml --data grades.csv --label grade --metric log_loss --folds 2"
    flags += " --trials 5 --pruner none --workers 1 --study s --ensemble"
    return command, command.json("run", *flags.split())


@pytest.fixture
def resume(trained, storage):
    """Resumes a copy of that study without training, and returns its winner."""
    shutil.copytree(trained[0].directory / "studies", storage.parent)

    def resume_study(**flags):
        result = simulate_study(study="s", storage=storage, **{"trials": 0} | flags)
        return find_winner(result.study, result.trials)

    return resume_study


def test_plain_keras_gets_the_printed_score(trained):
    command, best = trained
    assert best["validation"] < best["ensemble"]["best_trial"]["validation"]
    command("export", "--out", "best.keras")
    data = load_data(command.directory / "grades.csv", label="grade", folds=2)
    rows = [create_rows()[number] for number in data.row_ids[data.test]]
    code = f"""
import keras, numpy as np
a, b, town, _ = zip(*{rows})
inputs = dict(a=np.array(a), b=np.array(b), town=np.array(town, object))
print(keras.saving.load_model("best.keras").predict(inputs, verbose=0).tolist())
"""
    probabilities = json.loads(run_without_hpo(command.directory, code))
    likelihoods = [p[CLASSES.index(row[-1])] for p, row in zip(probabilities, rows, strict=True)]
    assert -np.log(likelihoods).mean() == pytest.approx(best["test"], abs=1e-5)


def test_outputs_agree_and_name_the_best_single_config(trained, tmp_path):
    command, best = trained
    result, single = api.load("s", command.directory / "studies/hpo.db"), best["ensemble"]
    assert (result.validation, result.test, result.ensemble, str(result.model_path)) == (
        best["validation"], best["test"], single, best["model"],
    )  # fmt: skip
    assert sum(member["weight"] for member in single["members"]) == pytest.approx(1)
    single, count = single["best_trial"], len(single["members"])
    assert summarize_study(result._stored, False)["validation"] == best["validation"]
    write_report([result._stored], tmp_path / "report.html", False)
    assert f"An ensemble of {count} trials won" in (tmp_path / "report.html").read_text()
    text = command("best").stdout
    assert f"an ensemble of {count} trials" in text
    assert f"Best single config: trial {best['trial']}" in text

    result.export(tmp_path / "best.yaml")
    config = YAML().load(tmp_path / "best.yaml")
    assert all(config[key] == single[key] for key in ("trial", "validation", "test"))
    for trial, expected in (
        (None, result.model_path.parent.name),
        (result.trial, f"trial-{result.trial}"),
    ):
        result.export(tmp_path / "model.keras", force=True, trial=trial)
        stored = result.model_path.parents[1] / expected / "model.keras"
        assert (tmp_path / "model.keras").read_bytes() == stored.read_bytes()


def test_dashboard_names_and_serves_the_ensemble(trained):
    command, best = trained
    with Store(str(command.directory / "studies/hpo.db")) as store:
        http = create_client(store)
        assert best["why"] in http.get("/api/studies/1").text
        assert (
            download_artifact(http, 1, "winner.keras").content == Path(best["model"]).read_bytes()
        )


def test_validation_predictions_name_the_rows_of_the_file(trained, tmp_path):
    command, best = trained
    api.load("s", command.directory / "studies/hpo.db").export(tmp_path / "v.csv", predictions=True)
    records = list(csv.DictReader((tmp_path / "v.csv").read_text().splitlines()))
    labels = [create_rows()[int(record["row"])][-1] for record in records]
    assert [record["true label"] for record in records] == [
        label.replace("=", "'=") for label in labels
    ]
    likelihoods = [
        float(record[f"probability of {label}"])
        for record, label in zip(records, labels, strict=True)
    ]
    assert -np.log(likelihoods).mean() == pytest.approx(best["validation"], abs=1e-5)


def test_damaged_ensemble_is_rebuilt(trained, resume):
    kept = resume()
    assert kept.validation == trained[1]["validation"]
    content = kept.model.read_bytes()
    kept.model.write_bytes(content[:100])
    rebuilt = resume()
    assert (rebuilt.ensemble, rebuilt.model.stat().st_size) == (kept.ensemble, len(content))


def test_kill_before_the_record_keeps_the_previous_ensemble(resume, storage, monkeypatch):
    previous = resume()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(StoredStudy, "save_post_search_results", lambda _: sys.exit())
        resume(max_parameters=previous.parameters - 1)
    assert resume(max_parameters=previous.parameters).ensemble == previous.ensemble
    assert len(list(storage.parent.glob("*/ensemble-*"))) == 1


def test_ensemble_respects_the_other_settings(trained, resume):
    best = trained[1]
    single = best["ensemble"]["best_trial"]
    assert resume(pareto=True).validation == best["validation"]
    limited = resume(max_parameters=best["parameters"] - 1, pareto=False)
    assert limited.parameters < best["parameters"]
    assert limited.validation <= single["validation"]
    assert resume(ensemble=False).validation == single["validation"]
    assert resume(ensemble=True, confirm=2).validation == limited.validation
    refitted = resume(refit=True)
    assert (refitted.ensemble, refitted.model.name) == (None, "refit.keras")


def test_better_trial_beats_the_stored_ensemble(resume):
    winner = resume(pool=SimulatedPool(lambda config, done: 0.01), trials=6)
    assert (winner.ensemble, winner.trial.number, winner.validation) == (None, 5, 0.01)
