"""The report of each task, on simulated trials whose winner has given predictions."""

import io

import numpy as np
import pytest

from hpo.outcome import ModelArtifact
from hpo.study.winner import find_winner
from tests.support.report_page import read_cells, read_figure, read_table, show_studies
from tests.support.simulation import SimulatedPool


@pytest.fixture
def show_predictions(simulated, page, tmp_path):
    def run_and_show(labels, true, predicted, pool=None):
        if np.ndim(labels) == 2:
            flags = {"data": tmp_path / "t.npz"}
            np.savez(flags["data"], x=np.random.default_rng(0).random((len(labels), 3)), y=labels)
        else:
            flags = {"data": tmp_path / "t.csv", "label": "sale price"}
            rows = (f"{index % 89},{index % 7},{label}" for index, label in enumerate(labels))
            flags["data"].write_text("\n".join(["a,b,sale price", *rows]))
        study = simulated(pool, trials=4, folds=1, pruner="none", **flags)
        np.savez(evidence := io.BytesIO(), true=true, predicted=predicted)
        winner = find_winner(study, study.read_trials()).trial
        study.save_model(winner.number, ModelArtifact(b"model", evidence.getvalue(), None, None))
        show_studies(page, tmp_path, study)
        return study

    return run_and_show


def test_regression_has_plain_numbers_the_label_s_name_and_the_baseline(show_predictions, page):
    prices, scores = np.linspace(100_000.5, 200_000, 300), {}

    def compute_rmse(config, done):
        return scores.setdefault(repr(config.params), 25_843.2 + 500 * (3 - len(scores)))

    study = show_predictions(prices, prices, prices + 9, SimulatedPool(compute_rmse))
    assert page.inner_text(".cards strong") == "25,843"
    shown = [row["validation"] for row in read_table(page, "trials").values()]
    assert shown == ["25,843", "26,343", "26,843", "27,343"]
    assert "predicting sale price" in page.inner_text("h1 + p")
    assert "Lower is better" in page.inner_text("h2:text('How the score improved') + p")
    texts = page.locator("[data-name=errors] text").all_text_contents()
    assert {"true sale price", "predicted sale price", "200,000"} <= set(texts)
    assert "27,000" in page.locator("[data-name=history] .ytick").all_text_contents()
    baseline = study.record.baseline
    for name in ("history", "curves"):
        assert read_figure(page, name)[0][f"baseline {baseline:,.0f}"]["y"] == [baseline] * 2


def test_the_confusion_matrix_of_many_classes_has_names_counts_and_a_key(show_predictions, page):
    names = [
        f"Household appliances and <b>accessories</b> of department {n}" for n in range(10, 40)
    ]
    true = np.repeat(np.arange(30), 20)
    predicted = np.r_[[29] * 7, true[7:-1], 3]
    show_predictions(names * 20, true, predicted)
    header, *rows = read_cells(page, "confusion")
    assert [row[0] for row in rows] == [
        f"{key} {name}" for key, name in zip(header[1:], names, strict=True)
    ]
    expected = np.zeros((30, 30), int)
    np.add.at(expected, (true, predicted), 1)
    assert [[int(cell or 0) for cell in row[1:]] for row in rows] == expected.tolist()
    assert page.text_content("[data-name=confusion] .legend") == "correctwrong: 17"
    script = "all => new Set(all.map(e => getComputedStyle(e).backgroundColor)).size"
    assert page.eval_on_selector_all(".confusion td.error", script) == 2


def test_several_labels_have_their_errors_counted(show_predictions, page):
    true = np.tile([[1, 1, 0], [0, 1, 1], [0, 0, 1], [1, 0, 0]], (50, 1))
    predicted = true.copy()
    predicted[:3, 2] ^= 1
    show_predictions(true, true, predicted)
    assert read_cells(page, "labels")[:3] == [
        ["label", "rows that have it", "false negatives", "false positives"],
        ["2", "100", "2", "1"],
        ["0", "100", "0", "0"],
    ]


def test_several_targets_have_a_panel_each(show_predictions, page):
    true = np.random.default_rng(0).normal(size=(200, 2))
    show_predictions(true, true, 2 * true)
    rows = read_figure(page, "errors", "target 1")[0]["rows"]
    assert (rows["x"], rows["y"]) == (true[:, 1].tolist(), (2 * true[:, 1]).tolist())
