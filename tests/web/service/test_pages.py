"""The forms of the service's pages, without a browser."""

import html
import io
import zipfile

import httpx
import pandas as pd
import pytest
from PIL import Image

from hpo.settings.data import NOT_A_FILE
from hpo.store.records import StudyRecord
from tests.support.command import wait_until
from tests.support.server import TOKEN


@pytest.fixture
def session(server):
    """Signed in by the form. Like a browser, it sends the cookie and an Origin header."""
    headers = {"origin": server.url, "accept": "text/html"}
    with httpx.Client(base_url=server.url, headers=headers, timeout=120) as session:
        assert session.post("/sign-in", data={"token": TOKEN}).status_code == 303
        yield session


def upload_file(session, filename, content):
    response = session.post("/data", files={"file": (filename, content)})
    return httpx.URL(response.headers["location"]).params["data"]


def create_archive(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def create_image(brightness):
    content = io.BytesIO()
    Image.new("L", (4, 4), brightness).save(content, "png")
    return content.getvalue()


def test_signing_in_returns_to_the_requested_page_on_this_server(session):
    session.post("/sign-out")
    sign_in_url = session.get("/studies/from%2Fa%20shell").headers["location"]
    assert "not correct" in session.post(sign_in_url, data={"token": "wrong"}).text
    assert not session.cookies
    page = session.post(sign_in_url, data={"token": TOKEN}, follow_redirects=True)
    assert "<h1>from/a shell</h1>" in page.text
    for target in ("//other.example", "/\\other.example", "/\t/other.example", "http://a.example"):
        response = session.post("/sign-in", params={"next": target}, data={"token": TOKEN})
        assert response.headers["location"][:2] in ("/o", "/%", "/h")


@pytest.mark.parametrize(
    "path", ["/new", "/data", "/data/delete", "/studies/s/stop", "/studies/s/resume", "/sign-out"]
)
def test_a_form_is_accepted_only_from_the_servers_own_pages(session, path):
    for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
        assert session.post(path, headers={"origin": origin}).status_code == 403
    del session.headers["origin"]
    assert session.post(path).status_code == 403


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"trials": "many"}, "trials: should be a valid integer"),
        ({"data": "../nets.py"}, "data: the server has no data"),
        ({"study": "from/a shell"}, "'from/a shell' exists"),
    ],
)
def test_the_form_gives_the_reason_for_a_refusal(session, fields, message):
    form = {"data": "tiny.npz", "space": "linear", "study": "refused"} | fields
    response = session.post("/new", data=form)
    assert response.is_client_error
    assert message in html.unescape(response.text)


def test_a_study_of_an_in_memory_objective_offers_no_resume_form(server, session):
    settings = {"study": "tuner", "objective": NOT_A_FILE}
    record = StudyRecord(
        kind="function", directory="tuner", directions=("minimize",), last_run=1, settings=settings
    )
    with server.open_store() as store:
        store.create("tuner", record)
        wait_until(lambda: session.get("/studies/tuner").is_success)
        assert "/resume" not in session.get("/studies/tuner").text
        store.delete("tuner")
    assert "/resume" in session.get("/studies/from%2Fa%20shell").text


def test_an_upload_is_deleted_only_when_no_active_study_uses_it(server, session):
    name = upload_file(session, "used.csv", b"x,y\n1,2\n")
    with server.open_store() as store, store.lock_study("waits"):  # keeps it queued
        server.submit(study="waits", data=name, label="y")
        assert "uses this data" in session.post("/data/delete", data={"name": name}).text
        server.stop("waits")
    for other in ("tiny.npz", "uploads/../hpo.db", name.rpartition("/")[0]):
        assert session.post("/data/delete", data={"name": other}).status_code == 404
    assert server.http.delete(f"/v1/data/{name}").status_code == 204
    assert name not in server.http.get("/v1/data").json()
    assert session.post("/data", files={"file": ("big.csv", bytes(2_000_001))}).status_code == 413


def test_a_workbook_in_an_archive_is_summarized(session):
    workbook = io.BytesIO()
    pd.DataFrame({"size": [3, 5] * 20, "kind": [*"ab"] * 20}).to_excel(workbook, index=False)
    files = {"sizes.xlsx": workbook.getvalue(), "__MACOSX/._sizes.xlsx": b"1"}
    name = upload_file(session, "archive.ZIP", create_archive(files))
    assert name.endswith("/sizes.xlsx")
    assert "<td>3 to 5</td>" in session.get("/new", params={"data": name, "label": "kind"}).text


def test_a_table_of_image_paths_reads_only_its_own_upload(server, session, tmp_path):
    def upload_table(name, directory):
        images = {f"{index}.png": create_image(index) for index in range(40)}
        rows = [f"{directory}{file},{'ab'[index % 2]}" for index, file in enumerate(images)]
        files = images | {"labels.csv": "\n".join(["file,kind", *rows])}
        archive = create_archive({f"wrapper/{file}": files[file] for file in files})
        return upload_file(session, f"{name}.zip", archive)

    own = upload_table("own", "")
    assert (
        "<dt>Rows</dt><dd>40</dd>"
        in session.get("/new", params={"data": own, "label": "kind"}).text
    )
    for index in range(40):
        (tmp_path / f"{index}.png").write_bytes(create_image(index))
    for directory in (f"{tmp_path}/", f"../../../{own}/"):
        settings = {"data": upload_table("foreign", directory), "label": "kind"}
        page = session.get("/new", params=settings).text
        assert "outside" in page
        assert "<dt>Rows</dt>" not in page
    server.submit(study="foreign images", trials=1, **settings)
    assert "outside" in server.wait_for_end("foreign images")["reason"]
