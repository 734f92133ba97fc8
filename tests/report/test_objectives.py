import math
import sys

import numpy as np
import pytest

from hpo.report.figures.axes import ValueAxis
from hpo.store.database import Store
from tests.support.plain_optuna import MARKUP, create_plain_studies
from tests.support.report_page import read_figure, read_table, show_studies

OBJECTIVE = """\
def objective(trial):
    trial.set_user_attr("double", 2 * trial.number)
    trial.suggest_int("x", 1, 1000, log=True)
    return -5 + trial.number
"""


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "optuna.db"
    create_plain_studies(path, "low", "fewer", "high", "pair")
    return path


@pytest.fixture
def open_report(page, tmp_path):
    def write_and_open(database, *names):
        with Store(str(database)) as store:
            return show_studies(page, tmp_path, *map(store.open, names))

    return write_and_open


def test_a_plain_study_is_shown_and_its_file_is_unchanged(database, open_report):
    content = database.read_bytes()
    page = open_report(database, "low")
    assert (database.read_bytes(), list(database.parent.iterdir())) == (content, [database])
    assert page.locator("h2").all_inner_texts() == [
        *("Trial 10 won", "How the score improved", "Which parameters mattered"),
        *("Learning curves", "All trials"),
    ]
    assert page.locator(".cards strong").all_inner_texts() == ["-1000.01"]

    traces, _ = read_figure(page, "history")
    assert (traces["infeasible"]["x"], traces["infeasible"]["y"]) == ([11], [-1000.011])
    assert traces["best so far"]["x"] == [0, *range(3, 12)]
    ticks = page.locator("[data-name=history] .ytick").all_text_contents()
    assert len(set(ticks)) == len(ticks) > 2

    traces, layout = read_figure(page, "curves")
    assert layout["xaxis"]["title"]["text"] == "step"
    assert (traces["pruned here"]["x"], traces["pruned here"]["y"]) == ([1], [-1000])

    scales = [read_figure(page, "slices", name)[1]["xaxis"]["type"] for name in ("rate", "offset")]
    assert scales == ["log", "linear"]
    ticks = page.locator("[data-name=slices] text").all_text_contents()
    assert {"null", "2", "0.5", "</script><im…c=x><b>%{x}"} <= set(ticks)
    assert MARKUP in page.locator("[data-name=parallel] title").all_text_contents()

    rows = read_table(page, "trials")
    assert (rows[11]["state"], rows[11]["value"]) == ("INFEASIBLE", "-1000.011")
    assert (rows[2]["value"], rows[2]["depth"]) == ("inf", "")
    assert (rows[2]["user_attrs.remark"], rows[2]["user_attrs.sizes"]) == (MARKUP, "[2, 1]")
    assert rows[3]["kind"] == "null"
    assert "worker" not in rows[2]
    assert page.locator("main img").count() == 0


def test_several_objectives_have_a_front_of_feasible_trials(database, open_report):
    page = open_report(database, "pair")
    traces, layout = read_figure(page, "pareto")
    assert (traces["Pareto front"]["x"], traces["Pareto front"]["y"]) == ([1, 2, 4], [10, 20, 40])
    assert (traces["infeasible"]["x"], traces["infeasible"]["y"]) == ([0], [50])
    assert layout["yaxis"]["title"]["text"] == "value 2 (maximize)"
    front = read_table(page, "front")
    assert {number: row["value 2"] for number, row in front.items()} == {0: "10", 1: "20", 3: "40"}
    script = "plots => plots.map(plot => plot.data[0].y)"
    best_so_far = page.eval_on_selector_all("[data-name=history] > div", script)
    assert best_so_far == [[1, 1], [10, 20, 40, 40]]


def test_only_studies_with_one_metric_and_direction_are_compared(database, open_report):
    page = open_report(database, "high", "low", "fewer")
    script = "all => all.map(e => [...e.querySelectorAll('td:nth-child(3)')].map(c => c.innerText))"
    assert page.eval_on_selector_all(".group", script) == [["inf"], ["-1000.01", "-1000.003"]]
    legend = page.locator("[data-name=comparison] .legendtext")
    assert legend.all_text_contents() == ["low", "fewer"]


def test_an_objective_that_hpo_ran_and_maximized(hpo, storage, open_report):
    (hpo.directory / "train.py").write_text(OBJECTIVE)
    flags = ("--direction", "maximize", "--trials", 3, "--workers", 1, "--sampler", "random")
    hpo("run", "--objective", "train.py:objective", *flags)
    page = open_report(storage, "train-objective")
    assert page.inner_text("h1 + p").startswith("train.py:objective · maximize")
    assert page.inner_text("h2") == "Trial 2 won"
    assert read_figure(page, "history")[0]["best so far"]["y"] == [-5, -4, -3, -3]
    assert len(read_figure(page, "timeline")[0]["complete"]["x"]) == 2
    assert read_table(page, "trials")[2]["user_attrs.double"] == "4"


@pytest.mark.parametrize(
    ("direction", "scores"),
    [
        ("minimize", [1e-9, 1e-3, 5.0]),
        ("minimize", [0.0, 1e-3, 5.0]),
        ("minimize", [-3.0, -1.0, 0.0, 2.0, sys.float_info.max]),
        ("maximize", [-1e6, -2.0, -1e-3]),
        ("maximize", [-1e6, 0.0, 0.9]),
    ],
)
def test_a_logarithmic_value_axis_is_monotonic_and_its_ticks_match(direction, scores):
    axis = ValueAxis(direction, [*scores, math.inf, math.nan, None])
    assert np.all(np.diff([axis.transform_score(score) for score in scores]) > 0)
    ticks = axis.build_ticks()
    assert len(ticks["tickvals"]) > 3
    assert [
        axis.transform_score(float(text.replace(",", ""))) for text in ticks["ticktext"]
    ] == ticks["tickvals"]
