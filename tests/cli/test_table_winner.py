"""What follows a search on a table: its threshold, column importance, report and exports."""

import json
import zipfile
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from sklearn import metrics

from hpo import UsageError, load
from tests.support.browser import watched_page
from tests.support.command import Command
from tests.support.report_page import open_report, read_cells, read_figure
from tests.support.samples import load_data, write_csv

# Wide and long enough to memorize the column `tag`, which is noise.
SPACE = """
model: mlp
params: {depth: 1, width: 64, activation: gelu, learning_rate: 0.02, batch_size: 64, epochs: 12}
"""
RNG = np.random.default_rng(0)
SECONDS = RNG.integers(0, 60_000_000, 900)
COLUMNS = {
    "Income (€)": np.where(np.arange(900) % 17, RNG.normal(5e4, 1e4, 900).round(), np.nan),
    "city": RNG.choice(["Oslo", "Zürich", "New York", ""], 900),
    "signed up": SECONDS + 1_672_531_200.0,
    "meter": 4e9 + RNG.integers(0, 50, 900),  # which float32 cannot resolve
    "tag": RNG.choice([f"tag {index}" for index in range(90)], 900),
}
Y = np.nan_to_num(COLUMNS["Income (€)"] / 5e3 - 10) + 2 * (COLUMNS["city"] == "Oslo")
Y = (Y + RNG.logistic(size=900) > 3).astype(int)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    hpo = Command(directory := tmp_path_factory.mktemp("table"))
    dates = [datetime(2023, 1, 1) + timedelta(seconds=int(seconds)) for seconds in SECONDS]
    cells = COLUMNS | {"signed up": dates, "churn": np.array(["no", "yes"])[Y]}
    write_csv(directory / "t.csv", [list(cells), *zip(*cells.values(), strict=True)])
    (directory / "space.yaml").write_text(SPACE)
    flags = ("--data", "t.csv", "--label", "churn", "--metric", "macro_f1", "--folds", 2)
    best = hpo.json("run", "--space", "space.yaml", *flags, "--trials", 1, "--workers", 1)
    data = load_data(directory / "t.csv", label="churn", folds=2)
    result = load(storage=directory / "studies" / "hpo.db")
    return SimpleNamespace(hpo=hpo, best=best, data=data, result=result)


def run_onnx(path, inputs):
    session = onnxruntime.InferenceSession(path)
    return session.run(["outputs"], inputs)[0]


def run_litert(path, inputs):
    return Interpreter(str(path)).get_signature_runner()(**inputs)["outputs"]


@pytest.mark.parametrize(("name", "run_model"), [("m.onnx", run_onnx), ("m.tflite", run_litert)])
def test_export_gets_the_printed_score_in_its_runtime(study, name, run_model):
    study.result.export(path := study.hpo.directory / name)
    rows = study.data.test
    inputs = {
        column: values[rows, None].astype(object if values.dtype.kind == "U" else np.float64)
        for column, values in COLUMNS.items()
    }
    labels = run_model(path, inputs)[:, 1] > study.best["threshold"]
    assert metrics.f1_score(Y[rows], labels, average="macro") == pytest.approx(study.best["test"])
    schema = json.loads(zipfile.ZipFile(study.result.model_path).read("hpo.json"))
    assert json.dumps(schema["decision_weights"], separators=",:").encode() in path.read_bytes()


def test_export_is_refused_if_its_runtime_gives_other_outputs(study, monkeypatch, tmp_path):
    from hpo import HpoError
    from hpo.export import onnx_model

    monkeypatch.setattr(onnx_model, "convert_model", lambda *_: b"")
    with pytest.raises(UsageError, match="ONNX cannot run this model"):
        study.result.export(tmp_path / "m.onnx")
    monkeypatch.setattr(
        onnx_model, "create_runner", lambda _: lambda x: np.full((len(x["city"]), 2), 0.5)
    )
    with pytest.raises(HpoError, match="differ from those in Keras"):
        study.result.export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_importance_is_out_of_fold_and_by_the_users_columns(study):
    summary = study.hpo.json("importance", "--features")
    losses, margins = summary["features"], summary["feature_margins"]
    assert losses.keys() == COLUMNS.keys()
    assert next(iter(losses)) == "Income (€)"
    assert losses["Income (€)"] > margins["Income (€)"]
    assert abs(losses["tag"]) < margins["tag"]  # on training rows it would matter


def test_report_shows_columns_precision_and_calibration(study, browser):
    study.hpo("report")
    study.hpo("export", "--out", "v.csv", "--predictions")
    with watched_page(browser, "file:") as page:
        open_report(page, study.hpo.directory / "report.html")
        assert read_cells(page, "features")[1][0] == "Income (€)"
        curves, _ = read_figure(page, "precision", "yes")
        observed = read_figure(page, "calibration")[0]["observed"]
    saved = np.genfromtxt(study.hpo.directory / "v.csv", None, delimiter=",", skip_header=1)
    _, true, predicted, _, probabilities = map(np.array, zip(*saved, strict=True))
    point = curves["the model's labels"]
    expected = metrics.precision_recall_fscore_support(
        true, predicted, labels=["yes"], average=None
    )
    assert (point["y"], point["x"]) == (pytest.approx(expected[0]), pytest.approx(expected[1]))
    curve = curves["every threshold"]
    assert np.diff(curve["x"], prepend=0) @ curve["y"] == pytest.approx(
        metrics.average_precision_score(true == "yes", probabilities), abs=0.005
    )
    assert np.abs(np.subtract(observed["x"], observed["y"])).mean() < 0.15
