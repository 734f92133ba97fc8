import io
import zipfile

from hpo.store.database import Store
from hpo.web.urls import get_study_url
from tests.support.command import wait_until

NAME = "team/ä b?#%2F/trials"


def test_a_study_from_submission_to_model(server, space, tiny_data):
    data = server.http.put("/v1/data/digits.npz", content=tiny_data.read_bytes()).json()["data"]
    queued = server.submit(study=NAME, space=space, data=data, trials=4, **{"try": "width=9"})
    assert queued["state"] in ("queued", "running")

    events = list(server.stream_events(NAME))
    kind, study = events[-1]
    assert (kind, study["state"], study["trials"], study["data"]) == ("end", "done", 4, data)
    trials = server.get(NAME, "/trials")
    assert [content["trial"] for kind, content in events if kind == "trial"] == trials
    assert trials[0]["params"]["width"] == 9
    assert list(server.stream_events(NAME, **{"last-event-id": "9" * 18})) == [("end", study)]
    assert study in server.http.get("/v1/studies").json()

    best, local = server.get(NAME, "/best"), server.command.json("best", "--study", NAME)
    assert best == local | {"model": f"{get_study_url(NAME)}/model"}
    model = server.http.get(best["model"]).content
    assert model == (server.command.directory / local["model"]).read_bytes()
    assert "config.json" in zipfile.ZipFile(io.BytesIO(model)).namelist()

    server.submit(study=NAME, trials=5)
    assert server.wait_for_end(NAME)["trials"] == 5


def test_the_queue_keeps_order_and_studies_can_be_stopped(server, space):
    endless = {"space": space, "data": "tiny.npz", "trials": 100_000}
    server.submit(study="first", **endless)
    assert server.submit(study="waiting", **endless)["ahead"] == 1
    assert server.submit(study="..", **endless)["ahead"] == 2
    assert server.submit(study="waiting", **endless)["ahead"] == 1
    conflict = server.http.post("/v1/studies", json=endless | {"study": "waiting", "seed": 1})
    assert (conflict.status_code, conflict.json()["field"]) == (409, "study")
    assert server.get("waiting", "/trials") == []
    assert server.http.get("/v1/studies/waiting/best").status_code == 404

    assert server.stop("waiting")["state"] == "stopped"
    assert server.get("..")["ahead"] == 1
    server.stop("..")
    next(kind for kind, _ in server.stream_events("first") if kind == "trial")
    server.stop("first")
    study = server.wait_for_end("first")
    assert study["state"] == "stopped"
    assert study["trials"] >= 1
    assert "RUNNING" not in study["states"]
    assert server.get("waiting")["trials"] == 0

    server.command("delete", "--study", "first", "--yes")
    wait_until(lambda: server.http.get("/v1/studies/first").status_code == 404)


def test_a_config_with_a_parameter_that_its_study_began_without_is_refused(server):
    server.submit(
        study="early",
        space={"extends": "mlp", "params": {"adversarial": None}},
        data="tiny.npz",
        trials=0,
    )
    server.wait_for_end("early")
    with (
        Store(str(server.command.directory / "studies/hpo.db")) as store,
        store.lock_study("early"),
    ):
        study = store.open("early")
        settings = study.record.settings | {"space": "mlp"}
        study.save_record(study.record.model_copy(update={"settings": settings}))
    body = {"study": "early", "space": "mlp", "try": ["adversarial=0.05"]}
    response = server.http.post("/v1/studies", json=body)
    assert (response.status_code, response.json()["field"]) == (422, "try")


def test_a_config_is_checked_under_its_studys_own_metric(server):
    body = {"study": "weighted", "space": "mlp", "data": "tiny.npz", "trials": 0}
    server.submit(**body, metric="macro_f1")
    server.wait_for_end("weighted")
    assert server.http.post("/v1/studies", json=body | {"try": "class_weight=none"}).is_success
    server.wait_for_end("weighted")


def test_a_failure_reason_contains_no_server_path(server):
    data = server.http.put("/v1/data/broken.npz", content=b"PK\3\4 cut short").json()["data"]
    server.submit(study="broken", space="linear", data=data, trials=1)
    study = server.wait_for_end("broken")
    assert (study["state"], study["bad_input"]) == ("failed", True)
    assert "broken.npz" in study["reason"]
    assert str(server.command.directory) not in study["reason"]


def test_paths_of_a_cli_study_are_redacted(server, tiny_data, tiny_space):
    study = server.get("from/a shell")
    assert (study["state"], study["trials"], study["data"]) == ("done", 5, "tiny.npz")
    url = get_study_url("from/a shell")
    for route in ("/v1/studies", f"{url}/best", f"{url}/report", "/api/studies", "/api/studies/1"):
        text = server.http.get(route).raise_for_status().text
        assert "a shell" in text
        for directory in (tiny_data.parent, tiny_space.parent, server.command.directory):
            assert str(directory) not in text, route
