"""The service's pages in Chromium."""

import re

import pytest
import yaml
from playwright.sync_api import expect

from hpo.study.winner import find_winner
from tests.support.browser import watched_page
from tests.support.plain_optuna import MARKUP
from tests.support.server import TOKEN

PHONE = {"width": 390, "height": 844}


@pytest.fixture
def page(server, browser):
    expect.set_options(timeout=120_000)
    with watched_page(browser, server.url) as page:
        page.set_viewport_size(PHONE)
        yield page
    for study in server.http.get("/v1/studies").json():
        server.stop(study["study"])


def assert_fits_viewport(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def get_figure(scope, name):
    return scope.locator(f"dt:text-is('{name}') + dd")


def download_file(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    return download.value.path().read_bytes()


def test_a_csv_goes_from_sign_in_to_a_downloaded_model(server, page, tmp_path):
    rows = [f"{index % 50 / 10},{'ab'[index % 2]},{index % 50 > 9}" for index in range(200)]
    (tmp_path / "plants.csv").write_text("\n".join(["height,<b>soil</b>,tall", *rows]))

    page.goto(server.url)
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("link", name="New study").click()
    page.get_by_label("File").set_input_files(tmp_path / "plants.csv")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_label("Column to predict")).to_be_visible()
    expect(page.get_by_role("button", name="Start study")).to_be_hidden()
    page.get_by_label("Column to predict").select_option("tall")
    expect(get_figure(page, "Rows")).to_have_text("200")
    expect(page.get_by_role("row", name="height")).to_contain_text("0 to 4.9")
    expect(page.get_by_role("row", name="<b>soil</b>")).to_contain_text("2 values")
    expect(page.get_by_role("listitem").filter(has_text="40 rows")).to_contain_text("False")
    page.get_by_text("Data options").click()
    page.get_by_label("Folds").fill("1")
    page.get_by_label("Model", exact=True).select_option("linear")
    page.get_by_label("Trials", exact=True).fill("1")
    assert_fits_viewport(page)
    page.get_by_role("button", name="Start study").click()

    expect(page.locator(".state")).to_have_text("done")
    with server.open_store() as store:
        study = store.open("plants")
        winner = find_winner(study, study.read_trials())
    assert (study.settings.label, study.settings.folds, study.space.model) == ("tall", 1, "linear")
    expect(get_figure(page, "Best accuracy")).to_have_text(f"{winner.validation:.2%}")
    assert download_file(page, "Model") == winner.model.read_bytes()
    config = download_file(page, "Config").decode()
    assert yaml.safe_load(config)["params"] == winner.trial.params
    assert str(server.command.directory) not in config
    assert_fits_viewport(page)
    for link, text in (("Report", "plants"), ("Dashboard", "Best Trial (number=0)")):
        page.get_by_role("article").get_by_role("link", name=link).click()
        page.wait_for_url(re.compile(link.lower()))
        page.get_by_text(text).first.wait_for()
        page.go_back()

    page.get_by_role("link", name="Data", exact=True).click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator(".row", has_text="plants.csv").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("plants.csv")).to_be_hidden()
    assert not list(server.command.directory.rglob("plants.csv"))


def test_the_home_page_follows_the_queue(server, page):
    def get_card(name):
        return page.get_by_role("article").filter(has=page.get_by_text(name, exact=True))

    page.goto(f"{server.url}/?token={TOKEN}")
    assert TOKEN not in page.url
    damaged = server.http.put("/v1/data/damaged.npz", content=b"PK").json()["data"]
    objective = {"objective": "train.py:objective", "direction": ["minimize"] * 2}
    server.submit(study="damaged", data=damaged)
    server.submit(study=MARKUP, time="1h", sampler="random", **objective)
    server.submit(study="second", trials=3, sampler="random", **objective)
    server.submit(study="third", trials=1, **objective)

    expect(get_card("damaged").locator(".reason")).to_contain_text("damaged.npz")
    expect(get_figure(get_card(MARKUP), "Best value")).to_have_text("0, 0")
    expect(get_card(MARKUP).locator(".progress")).to_contain_text(re.compile(r"\d% · 0:0"))
    expect(get_card("second")).to_contain_text("Next to run")
    expect(get_card("third")).to_contain_text("Behind 2 studies")
    assert page.locator(".state").all_inner_texts()[:3] == ["running", "queued", "queued"]
    assert_fits_viewport(page)

    for name in ("third", "second", MARKUP):
        get_card(name).get_by_role("button", name="Stop").click()
        expect(get_card(name).locator(".state")).to_have_text("stopped")
    get_card("second").get_by_role("button", name="Resume").click()  # it has never started
    expect(get_card("second").locator(".state")).to_have_text("done")
    expect(get_figure(get_card("second"), "Trials")).to_have_text("3")
    page.get_by_role("link", name="second").click()
    page.get_by_label("Trials").fill("5")
    page.get_by_role("button", name="Resume").click()
    expect(get_figure(page, "Trials")).to_have_text("5")
