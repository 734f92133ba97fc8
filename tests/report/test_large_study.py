"""One report of 700 trials on the space mlp: its table, its figures, and a phone's view of it."""

from collections import Counter

import numpy as np
import pytest

from hpo.report.page import write_report
from hpo.store.database import Store
from tests.support.browser import watched_page
from tests.support.bulk import create_large_study
from tests.support.report_page import open_report, read_cells, read_figure, read_table

TRIAL_COUNT = 700


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("large")


@pytest.fixture(scope="module")
def trials(directory, tiny_data):
    create_large_study(directory / "hpo.db", TRIAL_COUNT, data=tiny_data)
    with Store(str(directory / "hpo.db")) as store:
        write_report([store.open()], directory / "r.html")
        return store.open().read_trials()


@pytest.fixture(scope="module")
def page(browser, directory, trials):
    with watched_page(browser, "file:") as page:
        open_report(page, directory / "r.html")
        yield page


@pytest.fixture(scope="module")
def phone(browser, directory, trials):
    options = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
    with watched_page(browser, "file:", color_scheme="dark", **options) as page:
        open_report(page, directory / "r.html")
        yield page


@pytest.mark.parametrize(
    ("query", "is_expected"),
    [
        ("adam", lambda t: t.params["optimizer"] == "adam"),
        ("optimizer=adam", lambda t: t.params["optimizer"] == "adam"),
        (
            "Optimizer != adam, depth>=3",
            lambda t: t.params["optimizer"] != "adam" and t.params["depth"] >= 3,
        ),
        ("validation>96% state=complete", lambda t: t.validation > 0.96 and t.state == "COMPLETE"),
        ("lr_decay<7e-1", lambda t: t.params.get("lr_decay", 1) < 0.7),
        ("trial=12", lambda t: t.number == 12),
    ],
)
def test_the_table_is_filtered_by_column_and_value(page, trials, query, is_expected):
    expected = {trial.number for trial in trials if is_expected(trial)}
    page.get_by_role("searchbox").fill(query)
    assert page.text_content(".trials output").startswith(f"{len(expected)} of 700 trials")
    shown = set(read_table(page, "trials"))
    assert shown <= expected
    assert len(shown) == min(len(expected), 50) > 0


def test_the_filtered_column_and_the_trial_number_are_in_view(page):
    page.get_by_role("searchbox").fill("colour=red")
    assert page.text_content(".trials output") == "No column is named colour."
    page.get_by_role("searchbox").fill("")
    page.get_by_role("combobox").select_option("optimizer=adam")
    header, *rows = read_cells(page, "trials")
    assert header[:4] == ["trial", "state", "validation", "optimizer"]
    assert {row[3] for row in rows} == {"adam"}
    number = page.locator(".trials td").first
    left = number.bounding_box()["x"]
    assert page.eval_on_selector(".trials .scroll", "e => (e.scrollLeft = 500, e.scrollLeft)") > 0
    assert number.bounding_box()["x"] == left


def test_the_score_sorts_best_first(page, trials):
    complete = [trial for trial in trials if trial.state == "COMPLETE"]
    expected = [trial.number for trial in sorted(complete, key=lambda t: -t.validation)]
    page.get_by_role("searchbox").fill("")
    assert list(read_table(page, "trials")) == expected[:50]
    page.get_by_role("button", name="trial", exact=True).click()
    assert list(read_table(page, "trials")) == list(range(50))
    page.get_by_role("button", name="validation", exact=True).click()
    assert list(read_table(page, "trials")) == expected[:50]
    assert page.text_content(".trials output") == "700 trials"


def test_a_density_counts_every_trial_that_used_the_parameter(page, trials):
    script = "plot => plot.data.filter(trace => trace.type === 'heatmap').map(trace => trace.z)"
    for name in ("learning_rate", "lr_decay"):
        panel = f'figure:has(figcaption:text-is("{name}")) .js-plotly-plot'
        counts = Counter(trial.state for trial in trials if name in trial.params)
        densities = page.eval_on_selector(panel, script)
        assert [np.sum(z) for z in densities] == [counts["PRUNED"], counts["COMPLETE"]]
    assert read_figure(page, "slices", "learning_rate")[1]["xaxis"]["type"] == "log"


def test_only_searched_parameters_have_importances(page):
    verdicts = {row[0]: row[3] for row in read_cells(page, "importances")[1:]}
    assert not {"beta_2", "epochs"} & set(verdicts)
    detected = {name for name, verdict in verdicts.items() if verdict == "matters"}
    assert detected == {
        "optimizer",
        "learning_rate",
        "width",
    }  # the optimizer sets the rate's range


def test_parallel_coordinates_keep_unused_parameters_and_filter_by_dragging(page):
    axis = page.locator(".parallel g:has(title:text-is('lr_decay'))")
    assert "unused" in axis.text_content()
    lines = page.locator(".parallel svg").first.locator("polyline:not(.excluded) title")
    scores = [float(text.split()[2].strip("%,")) for text in lines.all_text_contents()]
    handle = page.locator(".parallel .handle").first
    handle.drag_to(handle, source_position={"x": 12, "y": 2}, target_position={"x": 12, "y": 40})
    kept = [float(text.split()[2].strip("%,")) for text in lines.all_text_contents()]
    assert 0 < len(kept) < len(scores)
    assert sorted(kept) == sorted(scores)[-len(kept) :]


def test_nothing_is_cut_off_or_overprinted_on_a_phone(phone):
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    script = "all => all.map(e => e.getBoundingClientRect().toJSON())"
    boxes = phone.eval_on_selector_all(".main-svg, .main-svg text, .parallel svg", script)
    assert min(box["left"] for box in boxes) >= 0
    assert max(box["right"] for box in boxes) <= 390
    titles = phone.eval_on_selector_all("[data-name=slices] figcaption", script)
    assert len(titles) == 17
    assert np.all(np.diff([title["top"] for title in titles]) > 200)


def test_a_swipe_over_a_figure_scrolls_the_page(phone):
    figure = phone.locator("[data-name=history]")
    figure.evaluate("e => e.scrollIntoView({block: 'center'})")
    top, x_range = phone.evaluate("scrollY"), read_figure(phone, "history")[1]["xaxis"]["range"]
    session = phone.context.new_cdp_session(phone)
    for event, y in [("touchStart", 480), *(("touchMove", y) for y in range(460, 330, -20))]:
        points = [{"x": 200 + (480 - y) // 4, "y": y}]
        session.send("Input.dispatchTouchEvent", {"type": event, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    phone.wait_for_function(f"() => scrollY > {top + 80}", timeout=10_000)
    assert read_figure(phone, "history")[1]["xaxis"]["range"] == x_range


def test_the_page_and_its_figures_follow_the_color_scheme(phone):
    script = """([background, text]) =>
        getComputedStyle(document.body).backgroundColor === background &&
        document.querySelector(".main-svg").style.backgroundColor === background &&
        document.querySelector(".ytick text").style.fill === text"""
    assert phone.evaluate(script, ["rgb(20, 24, 31)", "rgb(228, 232, 238)"])
    phone.emulate_media(color_scheme="light")
    phone.wait_for_function(script, arg=["rgb(255, 255, 255)", "rgb(29, 36, 48)"])
