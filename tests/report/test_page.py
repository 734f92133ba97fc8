import json
import math
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest

from hpo.errors import UsageError
from hpo.report.data import ReportData
from hpo.report.figures.axes import MetricAxis
from hpo.report.figures.timeline import compute_time_spans
from hpo.report.page import render_report, write_report
from hpo.report.sections import build_curve_section
from hpo.study.winner import find_winner
from tests.support.report_page import open_report, read_figure
from tests.support.simulation import SimulatedPool

TAG = "</script><img>$a %{x}"


def test_a_real_study_in_a_browser(finished, page, tmp_path):
    finished("report", "--out", tmp_path / "r.html")
    best = finished.json("best")
    open_report(page, tmp_path / "r.html")
    assert page.inner_text("h2") == f"Trial {best['trial']} won"
    scores = page.locator(".cards strong").all_inner_texts()
    assert scores[:3] == [f"{best[key]:.2%}" for key in ("validation", "baseline", "test")]
    script = "all => all.map(e => e.dataset.name).join(' ')"
    drawn = page.eval_on_selector_all("[data-name]:has(svg)", script)
    assert drawn == "history slices parallel curves losses costs timeline precision calibration"
    assert page.eval_on_selector(".examples img", "image => image.naturalWidth") == 14

    right, wrong = (
        sum(map(int, page.locator(f".confusion td.{name}").all_inner_texts()))
        for name in ("correct", "error")
    )
    assert right / (right + wrong) == pytest.approx(best["validation"])

    stored = finished.json("show", best["trial"])
    traces, _ = read_figure(page, "losses")
    for name in ("training", "validation"):
        assert traces[name]["y"] == list(stored[f"{name}_loss"].values())
        assert traces[name]["x"][-1] == 2
    assert traces["training"]["y"] != traces["validation"]["y"]


def test_user_text_is_escaped_in_a_comparison(simulated, page, tmp_path):
    (tmp_path / "own.py").write_text("def build(params, shape, outputs): ...")
    space = {"model": "own.py:build", "params": {"style": [TAG, "plain"], "epochs": 1}}
    (tmp_path / "own.yaml").write_text(json.dumps(space))
    first = simulated(study=TAG, space=tmp_path / "own.yaml", trials=2)
    write_report([first, simulated(trials=1), simulated(study="e", trials=0)], tmp_path / "r.html")
    open_report(page, tmp_path / "r.html")
    assert page.locator("h1:visible").all_inner_texts() == ["3 studies compared", TAG]
    assert page.locator("[data-name=comparison] .legendtext").all_text_contents() == [TAG, "s"]
    assert TAG in page.locator("[data-name=slices] .xtick").all_text_contents()
    assert TAG in page.locator(".trials td").all_text_contents()
    assert page.locator("main img").count() == 0
    page.get_by_role("button", name="s", exact=True).click()
    page.wait_for_selector("article:visible [data-name=timeline] svg")
    page.get_by_role("button", name="e", exact=True).click()
    assert "No winner yet" in page.inner_text("article:visible")


def test_a_study_without_a_winner_says_why(simulated):
    study = simulated(trials=0)
    assert "no trials yet" in render_report([study])
    study = simulated(SimulatedPool(lambda config, done: math.nan), trials=3)
    page = render_report([study])
    assert "No winner yet" in page
    assert "3 x the loss became NaN" in page


def test_an_overruled_best_trial_is_named(simulated):
    simulated(pruner="none")
    study = simulated(max_parameters=4000)
    winner, page = find_winner(study, study.read_trials()), render_report([study])
    assert f"<h2>Trial {winner.trial.number} won" in page
    assert f"Trial {winner.overruled.number} has the best single score" in page


def test_the_losses_of_folds_are_not_drawn_as_a_curve(simulated):
    report = ReportData(simulated(trials=1, folds=3))
    log = report.winner.trial.log
    log.training_loss, log.validation_loss = {1: 0.3, 2: 0.2, 3: 0.1}, {1: 0.4, 2: 0.5, 3: 0.6}
    figure = build_curve_section(report).context["figures"][-1]
    assert "one fold's network" in figure.caption
    assert [trace["mode"] for trace in figure.content["data"]] == ["markers"] * 2


def test_only_an_earlier_report_is_overwritten(simulated, tmp_path):
    out = tmp_path / "r.html"
    out.write_text("mine")
    with pytest.raises(UsageError, match="--force"):
        write_report([simulated(trials=0)], out)
    assert out.read_text() == "mine"
    write_report([simulated(trials=0)], out, force=True)
    write_report([simulated(trials=1)], out)
    assert "Trial 0 won" in out.read_text()


def test_time_spans_exclude_gaps_between_runs(simulated):
    [trial], day = simulated(trials=1).read_trials(), 86_400

    def create_trial(start, end, ending="finished"):
        times = (datetime(2026, 1, 1) + timedelta(seconds=offset) for offset in (start, end))
        return replace(trial, started=next(times), ended=next(times), ending=ending)

    trials = [
        create_trial(0, 10),
        create_trial(2, day, "interrupted"),
        create_trial(day + 1, day + 4),
    ]
    assert list(compute_time_spans(trials).values()) == [(0, 10), (2, 10), (10, 13)]


@pytest.mark.parametrize(
    ("metric", "scores"), [("accuracy", [0.1, 0.9, 0.999, 1.0]), ("rmse", [0.0, 2.0, 30.0, 4e5])]
)
def test_the_log_axis_is_monotonic_and_its_ticks_match_their_labels(metric, scores):
    axis = MetricAxis(metric, scores)
    assert np.all(np.diff([axis.transform_score(score) for score in scores]) > 0)
    ticks = axis.build_ticks()
    assert len(ticks["tickvals"]) > 3
    for position, text in zip(ticks["tickvals"], ticks["ticktext"], strict=True):
        score = float(text.rstrip("%").replace(",", "")) / (100 if "%" in text else 1)
        assert axis.transform_score(score) == pytest.approx(position, abs=1e-4)
