import io
import json
import re
import zipfile

import httpx
import pytest

from hpo.settings.study import Settings
from hpo.web.service.schemas import REQUEST_SETTINGS
from tests.support.server import TOKEN, Server

NESTED = {"value": 1}
for _ in range(20):
    NESTED = {"value": 1, "when": {"depth": NESTED}}


def test_only_operator_settings_are_excluded_from_requests():
    assert Settings.model_fields.keys() - set(REQUEST_SETTINGS) == {"storage", "models", "ray"}


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"storage": "other.db"}, "storage"),
        ({"models": "elsewhere"}, "models"),
        ({"ray": "127.0.0.1:1"}, "ray"),
        ({"space": "{directory}/space.yaml"}, "space"),
        ({"space": {"model": "unlisted.py:build"}}, "space.model"),
        ({"space": {"model": "{directory}/nets.py:build"}}, "space.model"),
        ({"space": {"model": "nets.py:other"}}, "space.model"),
        ({"space": {"extends": "{directory}/space.yaml"}}, "space"),
        ({"space": {"model": "mlp", "params": {"depth": {"low": 3, "high": 1}}}}, "space"),
        ({"space": {"model": "mlp", "params": {"depth": 10**400}}}, "space"),
        ({"space": {"model": "mlp", "params": {"depth": NESTED}}}, "space"),
        ({"objective": "unlisted.py:build"}, "objective"),
        ({"objective": "{directory}/code/train.py:objective"}, "objective"),
        ({"sampler": "nets.py:build"}, "sampler"),
        ({"pruner": "{directory}/nets.py:build"}, "pruner"),
        ({"objective": "train.py:objective", "direction": "up"}, "direction"),
        ({"objective": "train.py:objective", "try": "x"}, "try"),
        ({"data": "{directory}/data/tiny.npz"}, "data"),
        ({"data": "../nets.py"}, "data"),
        ({"data": "uploads/../hpo.db"}, "data"),
        ({"data": "link.npz"}, "data"),
        ({"data": "."}, "data"),
        ({"data": "a\0b"}, "data"),
        ({"data": "x" * 5000}, "data"),
        ({"study": "from/a shell"}, "study"),
        ({"study": "new", "from": "from/a shell"}, "from"),
        ({"study": "new", "from": "nothing"}, "from"),
        ({"study": "two\nlines"}, "study"),
        ({"trials": -1}, "trials"),
        ({"trials": True}, "trials"),
        ({"trial-time": "soon"}, "trial_time"),
        ({"try": "depht=2"}, "try"),
        ({"workers": 2}, "workers"),
        ([], "body"),
    ],
)
def test_a_validation_error_names_the_field(server, body, field):
    content = json.dumps(body).replace("{directory}", str(server.command.directory))
    headers = {"content-type": "application/json"}
    response = server.http.post("/v1/studies", content=content, headers=headers)
    assert (response.status_code, response.json()["field"]) == (422, field)
    assert response.json()["detail"].startswith(f"{field}:")


@pytest.mark.parametrize("route", ["/v1/studies", "/v1/data", "/", "/dashboard", "/api/studies"])
def test_nothing_is_shown_without_the_token(server, route):
    assert httpx.get(server.url + route).status_code == 401
    wrong = {"authorization": "Bearer wr\xf6ng".encode()}
    assert httpx.get(server.url + route, headers=wrong).status_code == 401


def test_a_token_is_generated_if_none_is_set(tmp_path):
    with Server(tmp_path, token=None) as server:
        token = re.search(r"HPO_TOKEN=(\S{20,})", server.process.stdout.readline())[1]
        assert server.http.get("/v1/studies").status_code == 401
        response = server.http.get("/v1/studies", headers={"authorization": f"Bearer {token}"})
        assert response.json() == []


def test_a_browser_reads_by_a_cookie_that_other_sites_cannot_use(server):
    with httpx.Client(base_url=server.url, follow_redirects=True, timeout=60) as browser:
        page = browser.get("/", params={"token": TOKEN})
        assert "from/a shell" in page.text
        assert TOKEN not in str(page.url)
        assert "httponly" in page.history[0].headers["set-cookie"].lower()
        assert browser.get("/api/studies").json()["study_summaries"]
        assert browser.get("/v1/studies").status_code == 200
        foreign = {"origin": "http://elsewhere.example"}
        assert browser.post("/v1/studies", json={}, headers=foreign).status_code == 403
        assert browser.get("/v1/studies", headers={"host": "elsewhere.example"}).status_code == 403
        assert browser.delete("/api/studies/1").is_client_error
    assert server.http.delete("/api/studies/1").is_client_error
    assert server.get("from/a shell")["trials"] == 5


def test_bodies_have_limits(server):
    assert server.http.post("/v1/studies", json={"study": "x" * 300_000}).status_code == 413
    assert server.http.put("/v1/data/big.csv", content=bytes(2_000_001)).status_code == 413
    chunked_body = (bytes(100_000) for _ in range(21))
    assert server.http.put("/v1/data/big.csv", content=chunked_body).status_code == 413
    assert not list(server.command.directory.rglob("big.csv"))


@pytest.mark.parametrize("name", ["..%2Fescape", "%2E%2E", ".hidden", "a%00b", "x" * 300])
def test_an_upload_has_a_plain_name(server, name):
    response = server.http.put(f"/v1/data/{name}", content=b"1")
    assert (response.status_code, response.json()["field"]) == (422, "filename")


def test_an_upload_never_replaces_another(server):
    names = [server.http.put("/v1/data/a.csv", content=content).json()["data"] for content in "121"]
    assert names[0] == names[2] != names[1]
    listed = server.http.get("/v1/data").json()
    assert {*names, "mnist", "tiny.npz"} <= set(listed)
    assert "link.npz" not in listed


def test_an_archive_is_extracted_inside_its_directory_and_size_limit(server):
    def upload_archive(files):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        return server.http.put("/v1/data/pets?unzip=true", content=content.getvalue())

    directory = server.command.directory
    destination = (
        directory
        / "studies"
        / upload_archive({"cat/1.gif": "1", "../../up.gif": "2"}).json()["data"]
    )
    assert set(directory.rglob("*.gif")) == {destination / "cat/1.gif", destination / "up.gif"}
    assert upload_archive({"zeros": bytes(3_000_000)}).status_code == 413
    assert server.http.put("/v1/data/pets?unzip=true", content=b"no").status_code == 422


def test_uploads_share_a_quota(tmp_path):
    with Server(tmp_path, "--upload-room", 1) as server:
        responses = [server.http.put(f"/v1/data/{name}", content=bytes(600_000)) for name in "ab"]
    assert [response.status_code for response in responses] == [201, 413]
