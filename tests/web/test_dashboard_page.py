"""What optuna-dashboard's page shows and stores, in Chromium."""

import threading

import optuna
import pytest
from optuna_dashboard import TextInputWidget, get_note, register_objective_form_widgets
from playwright.sync_api import expect

from hpo.store.database import Store
from hpo.web.dashboard import create_dashboard_app, open_server

TIMEOUT_MS = 60_000


@pytest.fixture
def store(storage):
    with Store(str(storage)) as store:
        yield store


@pytest.fixture
def open_page(store, browser):
    """Serve the storage, and return a page at a path under /dashboard."""
    expect.set_options(timeout=TIMEOUT_MS)
    with open_server(None, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        with browser.new_context(base_url=f"http://127.0.0.1:{server.server_port}") as context:
            context.set_default_timeout(TIMEOUT_MS)

            def open_page(path="", allow_edit=True):
                server.set_app(create_dashboard_app(store, allow_edit))
                page = context.new_page()
                page.goto(f"/dashboard{path}")
                return page

            yield open_page
        server.shutdown()


def click_card_button(page, heading, label):
    card = page.locator(".MuiCard-root", has=page.get_by_role("heading", name=heading))
    card.get_by_label(label).click()


def test_analytics_pairs_each_score_with_its_own_parameters(store, open_page):
    def objective(trial):
        score = trial.suggest_float("x", 1, 2) + trial.suggest_float("y", 1, 2)
        if trial.number == 0:
            raise optuna.TrialPruned
        return score

    store.get_engine()
    study = optuna.create_study(storage=store.storage)
    study.optimize(objective, 5)
    page = open_page("/studies/1/analytics")
    page.locator("#graph-rank .point").first.wait_for()
    [*_, trace] = page.evaluate("document.getElementById('graph-rank').data")
    points = sorted(zip(trace["marker"]["color"], trace["x"], trace["y"], strict=True))
    ranked = sorted(study.trials[1:], key=lambda trial: trial.value)
    assert [point[1:] for point in points] == [tuple(trial.params.values()) for trial in ranked]
    expect(page.get_by_text("Contour", exact=True)).to_be_hidden()


def test_renaming_and_deleting_do_what_the_dialogs_show(store, simulated, open_page):
    kept, removed = (simulated(trials=1, study=name).artifacts.directory for name in "ab")
    page = open_page()

    def rename(heading, name):
        click_card_button(page, heading, "rename study")
        # Typed and submitted in one task, well within the dialog's 500 ms delay.
        page.get_by_label("Study name").evaluate(
            """(input, name) => {
                document.execCommand("insertText", false, name);
                input.closest("[role=dialog]").querySelector("button:last-child").click();
            }""",
            name,
        )

    rename("1. a", "first")
    page.get_by_role("heading", name="1. first").wait_for()
    rename("2. b", "first")
    expect(page.locator("#hpo-alert")).to_have_text("A study called 'first' exists already.")
    rename("2. b", "")
    expect(page.locator("#hpo-alert")).to_contain_text("The name")
    assert store.list_names() == ["b", "first"]

    with store.lock_study("first"):
        click_card_button(page, "1. first", "delete study")
        page.get_by_role("button", name="Yes").click()
        expect(page.locator("#hpo-alert")).to_contain_text("'first' is running")
    for study_id, remove_artifacts in ((1, False), (2, True)):
        click_card_button(page, f"{study_id}. ", "delete study")
        page.get_by_label("Remove associated").set_checked(remove_artifacts)
        page.get_by_role("button", name="Yes").click()
        page.get_by_text(f"Success to delete a study (id={study_id})").wait_for()
    assert (store.list_names(), removed.exists()) == ([], False)
    assert (kept / "trial-0" / "model.keras").exists()


def test_a_note_is_saved_twice(simulated, open_page):
    study = simulated(trials=1)
    page = open_page("/studies/1/note")
    for text in ("first", "second"):
        page.get_by_test_id("EditIcon").click()
        page.get_by_role("textbox").fill(text)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Markdown Editor")).to_be_hidden()
        assert get_note(study.optuna) == text


def test_controls_for_refused_writes_are_not_offered(simulated, open_page):
    study = simulated(trials=0).optuna
    register_objective_form_widgets(study, [TextInputWidget(description="score")])
    study.ask()
    page = open_page("/studies/1/trials", allow_edit=False)
    page.get_by_text("Trial 0 (trial_id=1)").wait_for()
    for text in ("Fail Trial", "Set Objective Value Form", "Upload a New File"):
        expect(page.get_by_text(text)).to_be_hidden()
    expect(page.get_by_test_id("EditIcon")).to_be_hidden()
    page.get_by_test_id("HomeIcon").click()
    page.get_by_role("heading", name="1. s").wait_for()
    for name in ("Create", "rename study", "delete study"):
        expect(page.get_by_role("button", name=name)).to_be_hidden()


def test_an_open_tab_never_shows_a_deleted_studys_scores(store, simulated, open_page):
    simulated(trials=3)
    page = open_page("/studies/1/trials")
    page.get_by_text("3 Trials").wait_for()

    def replace_study(route):
        store.delete("s")
        assert simulated(trials=2, seed=1).id == 1
        route.continue_()

    page.route("**/api/studies/1?*", replace_study, times=1)  # between two polls
    expect(page.get_by_role("alert")).to_contain_text("This study has been deleted")
    expect(page.get_by_text("3 Trials")).to_be_hidden()
    page.get_by_role("link", name="Show all studies").click()
    with page.expect_response("**/api/studies/1?*") as response:
        page.get_by_role("heading", name="1. s").click()
    scores = [trial["values"] for trial in response.value.json()["trials"]]
    assert scores == [trial.values for trial in store.open("s").optuna.trials]
