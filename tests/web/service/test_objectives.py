import json
import time

import jsonschema
import pytest

from hpo.store.database import Store
from hpo.store.records import StudyRecord, Trial
from hpo.web.service.job import MAX_TRIAL_EVENTS_PER_SECOND, EventReporter
from tests.support.plain_optuna import create_plain_studies
from tests.support.server import TOKEN


def read_strict_json(response):
    return json.loads(response.raise_for_status().text, parse_constant=pytest.fail)


def store_shell_study(server, name, **settings):
    objective = f"{server.command.directory}/code/train.py:objective"
    record = StudyRecord(
        kind="function",
        directory="shell",
        directions=("minimize",),
        last_run=1,
        settings={"study": name, "objective": objective} | settings,
    )
    with Store(str(server.command.directory / "studies/hpo.db")) as store, store.lock_study(name):
        store.create(name, record)


def test_a_client_runs_a_listed_objective_with_infinite_values(server, hpo):
    hpo.env["HPO_TOKEN"] = TOKEN
    code = (server.command.directory / "code/train.py").read_text()
    command = ("run", "--server", server.url, "--objective", "train.py:objective", "--trials", 3)
    (hpo.directory / "train.py").write_text(code.replace("math.inf", "0"))
    assert "other code for train.py:objective" in hpo(*command, code=2).stderr

    (hpo.directory / "train.py").write_text(code)
    result = hpo(*command, "--direction", "minimize", "--direction", "maximize")
    assert "trial 2 COMPLETE value 2, inf" in result.stderr
    assert "2, inf" in result.stdout.partition("Pareto front")[2]

    components = server.http.get("/openapi.json").json()["components"]
    url = "/v1/studies/train-objective"
    study, best, trials = (
        read_strict_json(server.http.get(url + route)) for route in ("", "/best", "/trials")
    )
    for name, body in (("Study", study), ("Best", best), ("Trial", trials[2])):
        schema = {"$ref": f"#/components/schemas/{name}", "components": components}
        jsonschema.validate(body, schema)
    assert (study["objective"], study["validation"]) == ("train.py:objective", [0, 0])
    assert [member["validation"] for member in best["pareto"]] == [[0, 0], [1, 1], [2, "Infinity"]]
    assert best["user_attrs"] == {"loss": "NaN", "study": "train.py", "directory": "."}
    assert (best["model"], server.http.get(f"{url}/model").status_code) == (None, 404)
    for route in ("/v1/studies", f"{url}/report", f"{url}/events", "/api/studies"):
        text = server.http.get(route).raise_for_status().text
        assert str(server.command.directory) not in text, route


@pytest.mark.parametrize("key", ["objective", "sampler", "pruner"])
def test_unlisted_code_cannot_be_resumed_or_inherited(server, key):
    name = f"shell-{key}"
    store_shell_study(server, name, **{key: f"{server.command.directory}/unlisted.py:build"})
    for body in ({"study": name}, {"study": name, "objective": None}, {"study": "n", "from": name}):
        response = server.http.post("/v1/studies", json=body)
        assert response.status_code == 422
        assert f"the {key} of {name!r} is not available" in response.json()["detail"]


def test_a_queued_job_is_authorized_again_when_it_starts(server):
    with Store(str(server.command.directory / "studies/hpo.db")) as store, store.lock_study("late"):
        assert server.submit(study="late", trials=1)["state"] == "queued"
        settings = {"objective": f"{server.command.directory}/unlisted.py:build"}
        fields = {"directory": "late", "directions": ("minimize",), "last_run": 1}
        store.create("late", StudyRecord(kind="function", settings=settings, **fields))
    study = server.wait_for_end("late")
    assert (study["state"], study["bad_input"], study["states"]) == ("failed", True, {})
    assert "the objective of 'late' is not available" in study["reason"]


def test_plain_optuna_studies_are_neither_listed_nor_run(server):
    storage = server.command.directory / "studies/hpo.db"
    create_plain_studies(storage, "pair")
    with Store(str(storage)) as store:
        study_id = store.open("pair").id
    for route in ("/v1/studies", "/api/studies"):
        assert '"pair"' not in server.http.get(route).text
    for route in ("/v1/studies/pair", f"/api/studies/{study_id}", f"/csv/{study_id}"):
        assert server.http.get(route).status_code == 404
    for field in ("study", "from"):
        body = {"objective": "train.py:objective", field: "pair"}
        response = server.http.post("/v1/studies", json=body)
        assert (response.status_code, response.json()["field"]) == (422, field)


def test_trial_events_are_rate_limited_and_keep_the_last_leader(monkeypatch):
    events, limit = [], MAX_TRIAL_EVENTS_PER_SECOND
    reporter = EventReporter(events.append)
    with monkeypatch.context() as patch:
        for number in range(1000):
            patch.setattr(time, "monotonic", lambda second=number // 500: 1 + second)
            reporter.on_trial_end(Trial(number, {}), "value", is_leader=number <= 300)
    reporter.flush_omitted_trials()
    numbers = [content["trial"]["trial"] for kind, content in events if kind == "trial"]
    assert numbers == [*range(limit), 300, *range(500, 500 + limit)]
    notes = [content["text"] for kind, content in events if kind == "note"]
    assert notes == [f"{count - limit} more trials ended." for count in (499, 500)]
