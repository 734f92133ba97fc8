import contextlib
import csv
import io

import httpx
import optuna
import pytest
import yaml

from hpo.report.data import ReportData
from hpo.report.importance.estimate import list_importances
from hpo.store.database import Store
from hpo.study.winner import find_winner
from hpo.web.dashboard import create_dashboard_app
from hpo.web.dashboard.storage import StorageView
from tests.support.browser import watched_page
from tests.support.plain_optuna import create_plain_studies


@pytest.fixture
def store(storage):
    with Store(str(storage)) as store:
        yield store


def create_client(store, **options):
    transport = httpx.WSGITransport(create_dashboard_app(store, **options))
    return httpx.Client(transport=transport, base_url="http://localhost")


def download_artifact(http, study_id, filename):
    artifacts = http.get(f"/api/studies/{study_id}").json()["artifacts"]
    artifact_ids = {artifact["filename"]: artifact["artifact_id"] for artifact in artifacts}
    return http.get(f"/artifacts/{study_id}/{artifact_ids[filename]}")


@contextlib.contextmanager
def run_dashboard(hpo, *flags):
    with hpo.start("dashboard", "--port", 0, *flags) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
        assert process.stderr.read().count("\n") <= 1


def test_a_browser_sees_the_trials_and_downloads_the_winner(finished, browser, tmp_path):
    finished("export", "--out", tmp_path / "winner.yaml")
    best = finished.json("best")
    with run_dashboard(finished, "--study", "small-tiny") as address:
        assert httpx.get(address, headers={"Host": "other.example"}).status_code == 403
        with watched_page(browser, "http://127.0.0.1:") as page:
            page.goto(address)
            page.get_by_text(f"Best Trial (number={best['trial']})").wait_for()
            page.locator(".ytitle", has_text="accuracy").first.wait_for()
            for name, file in (("yaml", tmp_path / "winner.yaml"), ("keras", best["model"])):
                with page.expect_download() as download:
                    page.locator(f"a[download='winner.{name}']").click()
                assert (
                    download.value.path().read_bytes() == (finished.directory / file).read_bytes()
                )
            page.locator("a[href$='/smartSelection']").click()
            page.locator("th", has_text="epochs_trained").wait_for()
        study = httpx.get(address.replace("/dashboard", "/api")).json()
    sortable = {
        attribute["key"] for attribute in study["union_user_attrs"] if attribute["sortable"]
    }
    assert sortable >= {"parameters", "seconds", "epochs_trained"}
    assert all(trial["intermediate_values"] for trial in study["trials"])


def test_plain_optuna_studies_are_shown_and_their_file_is_unchanged(hpo, storage, browser):
    create_plain_studies(storage, "low", "pair")
    content = storage.read_bytes()
    with run_dashboard(hpo) as address, httpx.Client(base_url=address, timeout=120) as http:
        for study_id, expected in ((1, [10]), (2, [0, 1, 3])):
            detail = http.get(f"/api/studies/{study_id}", params={"after": 3}).json()
            assert [trial["number"] for trial in detail["best_trials"]] == expected
            assert (detail["trials"][0]["number"], detail["trials"][-1]["constraints"]) == (3, [1])
            assert [artifact["filename"] for artifact in detail["artifacts"]] == ["winner.yaml"]
            config = yaml.safe_load(download_artifact(http, study_id, "winner.yaml").text)
            assert config["trial"] == expected[0]
        with watched_page(browser, "http://127.0.0.1:") as page:
            page.goto(f"{address}dashboard/studies/2")
            page.get_by_text("Trial 3", exact=True).wait_for()
    assert (storage.read_bytes(), list(storage.parent.iterdir())) == (content, [storage])


def test_an_objectives_study_has_a_config_and_no_model(hpo, store):
    code = "def objective(trial):\n    return trial.suggest_int('x', 7, 7), -trial.number\n"
    (hpo.directory / "train.py").write_text(code)
    flags = ("--direction", "minimize") * 2 + ("--trials", 2, "--workers", 1, "--sampler", "random")
    hpo("run", "--objective", "train.py:objective", *flags)
    http = create_client(store)
    detail = http.get("/api/studies/1").json()
    assert [trial["values"] for trial in detail["best_trials"]] == [[7, -1]]
    assert [attribute["key"] for attribute in detail["user_attrs"]] == ["objective"]
    assert [artifact["filename"] for artifact in detail["artifacts"]] == ["winner.yaml"]
    assert yaml.safe_load(download_artifact(http, 1, "winner.yaml").text)["params"] == {"x": 7}


def test_an_additional_host_name_needs_the_token(hpo, simulated):
    with run_dashboard(hpo, "--allow-host", "proxy.example") as address, httpx.Client() as http:
        studies = address.partition("?")[0] + "api/studies"
        assert http.get(studies).status_code == 401
        assert http.get(address).status_code == 303
        assert http.get(studies).json() == {"study_summaries": []}  # the storage is absent
        simulated(trials=1)
        assert http.get(studies).json()["study_summaries"][0]["study_name"] == "s"
        assert "--port 0" in hpo("dashboard", "--port", httpx.URL(address).port, code=2).stderr


def test_it_shows_the_winner_under_a_limit_and_follows_new_trials(store, simulated):
    http = create_client(store)
    assert http.get("/api/studies").json() == {"study_summaries": []}
    simulated(trials=0)
    assert download_artifact(http, 1, "winner.yaml").status_code == 404
    simulated(pruner="none")
    study = simulated(max_parameters=4000)
    winner = find_winner(study, study.read_trials())
    assert winner.overruled
    with store.lock_study("s"):
        detail = create_client(store).get("/api/studies/1").json()
        config = download_artifact(http, 1, "winner.yaml")
    assert detail["best_trials"][0]["number"] == winner.trial.number
    assert {"key": "winner", "value": winner.why} in detail["user_attrs"]
    assert f"trial: {winner.trial.number}\n" in config.text
    assert "access-control-allow-origin" not in config.headers


def test_cached_trials_track_a_study_that_grows_or_is_recreated(store, simulated):
    view = StorageView(store)
    for trials, recreate in ((2, False), (4, False), (3, True)):
        if recreate:
            store.delete("s")
        expected = simulated(trials=trials, seed=int(recreate)).optuna.trials
        assert len(expected) == trials
        assert view.get_all_trials(1, deepcopy=False) == expected


def test_writes_need_allow_edit_and_an_idle_study(store, simulated):
    simulated(trials=2)
    reader, editor = create_client(store), create_client(store, allow_edit=True)
    note, name = {"body": "x", "version": 1}, {"study_name": "t"}
    assert reader.put("/api/studies/1/note", json=note).status_code == 403
    assert reader.delete("/api/studies/1").status_code == 403
    with store.lock_study("s"):
        for path in ("/api/studies/1/", "/api/studies/01"):
            assert "is running" in editor.delete(path).json()["reason"]
        assert "is running" in editor.post("/api/studies/1/rename", json=name).json()["reason"]
    assert store.list_names() == ["s"]


def test_a_renamed_study_keeps_its_notes_and_model_and_resumes(store, simulated):
    simulated(trials=2)
    simulated(trials=0, study="other")
    editor = create_client(store, allow_edit=True)
    editor.put("/api/studies/1/2/note", json={"body": "x", "version": 1})
    for name in ("", " ", "a\0b", "x" * 201, "other", "s", 5):
        assert editor.post("/api/studies/1/rename", json={"study_name": name}).status_code == 400
    editor.post("/api/studies/1/rename", json={"study_name": "t"}).raise_for_status()
    detail = editor.get("/api/studies/1").json()
    assert (detail["name"], detail["objective_names"]) == ("t", ["accuracy"])
    assert [trial["note"]["body"] for trial in detail["trials"]] == ["", "x"]
    assert download_artifact(editor, 1, "winner.keras").status_code == 200
    assert (simulated(trials=3, study="t").id, store.list_names()) == (1, ["t", "other"])


def test_a_study_whose_name_has_nul_opens_and_can_be_renamed(store, simulated):
    simulated(trials=1)
    store.rename("s", "a\0b")
    assert [store.open(name).name for name in store.list_names()] == ["a\0b"]
    create_client(store, allow_edit=True).post("/api/studies/1/rename", json={"study_name": "t"})
    assert store.list_names() == ["t"]


def test_no_request_changes_a_trial_or_a_plain_optuna_study(store, storage):
    create_plain_studies(storage, "fewer")
    study = store.open("fewer").optuna
    study.ask()
    expected, editor = repr(study.trials), create_client(store, allow_edit=True)
    for path, body in {
        "/api/trials/5/tell": {"state": "Complete", "values": [-9999]},
        "/api/trials/5/user-attrs": {"user_attrs": {"a": 1}},
        "/api/studies": {"study_name": "new", "directions": ["minimize"]},
        "/api/artifacts/1": {"file": "data:,", "filename": "a"},
    }.items():
        assert editor.post(path, json=body).status_code == 403
    renaming = editor.post("/api/studies/1/rename", json={"study_name": "t"})
    for response in (renaming, editor.delete("/api/studies/1")):
        assert "not created by hpo" in response.json()["reason"]
    assert store.list_names(include_foreign=True) == ["fewer"]
    assert repr(store.open("fewer").read_optuna_trials()) == expected


def test_there_is_no_best_trial_if_none_qualifies(store, simulated):
    simulated(trials=2)
    simulated(trials=0, max_parameters=1)
    infeasible = optuna.create_study(storage=store.storage)
    trial = infeasible.ask()
    trial.set_constraint("budget", 1)
    infeasible.tell(trial, 0)
    for study_id in (1, 2):
        assert create_client(store).get(f"/api/studies/{study_id}").json()["best_trials"] == []


def test_the_importance_chart_has_the_reports_shares(store):
    store.get_engine()
    study = optuna.create_study(storage=store.storage, sampler=optuna.samplers.RandomSampler(0))
    http, shares = create_client(store), []
    for count in (3, 17):
        study.optimize(lambda t: t.suggest_float("x", 0, 1) + 0 * t.suggest_float("y", 0, 1), count)
        [bars] = http.get("/api/studies/1/param_importances").json()["param_importances"]
        shares.append({bar["name"]: bar["importance"] for bar in bars})
    [expected] = list_importances(ReportData(store.open()))
    assert shares == [{"cannot tell yet": 0}, expected.summarize()["params"]]
    assert shares[1]["x"] > 0.9


def test_its_csv_holds_no_formula(store, simulated):
    study = simulated(trials=0).optuna
    trial = study.ask()
    trial.set_user_attr("remark", "=1+1")
    study.tell(trial, -0.5)
    [row] = csv.DictReader(io.StringIO(create_client(store).get("/csv/1").text))
    assert (row["accuracy"], row["UserAttribute remark"]) == ("-0.5", "'=1+1")


def test_the_users_token_is_never_printed_even_with_a_line_end(finished, monkeypatch):
    monkeypatch.setitem(finished.env, "HPO_TOKEN", "secret\r\n")
    with finished.start("dashboard", "--port", 0, "--allow-host", "proxy.example") as process:
        try:
            address = process.stdout.readline().strip()
            assert "secret" not in address
            headers = {"authorization": "Bearer secret"}
            assert httpx.get(f"{address}api/studies", headers=headers).status_code == 200
        finally:
            process.kill()
