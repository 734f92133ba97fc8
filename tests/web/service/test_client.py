import contextlib
import json
import signal

import duckdb
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hpo.data.load import load_dataset
from hpo.errors import UsageError
from hpo.settings.data import DataSource
from hpo.web.client import Client
from tests.support.server import TOKEN


@pytest.fixture
def client(hpo):
    hpo.env["HPO_TOKEN"] = TOKEN
    return hpo


def test_run_uploads_its_data_and_uses_a_listed_builder(server, client, tiny_data):
    code = (server.command.directory / "nets.py").read_text()
    (client.directory / "own.yaml").write_text("model: nets.py:build\nparams: {epochs: [1, 2]}")
    command = ("run", "--server", server.url, "--space", "own.yaml", "--data", tiny_data)

    (client.directory / "nets.py").write_text(
        code.replace("outputs)]", "outputs, use_bias=False)]")
    )
    assert "other code for nets.py:build" in client(*command, code=2).stderr

    (client.directory / "nets.py").write_text(code)
    result = client(*command, "--trials", 2, "--json")
    best = json.loads(result.stdout)
    assert (best["study"], best["parameters"]) == ("own-tiny", 14 * 14 * 10 + 10)
    assert server.http.get(best["model"]).status_code == 200
    assert "Data: " in result.stderr
    assert "trial 0 COMPLETE accuracy" in result.stderr
    assert not (client.directory / "studies").exists()


def test_the_study_continues_without_its_client(server, client, tiny_space):
    flags = ("--space", tiny_space, "--data", "tiny.npz", "--time", "1h", "--study", "left")
    with client.start("run", "--server", server.url, *flags) as process:
        next(line for line in process.stderr if line.startswith("trial 0"))
        process.send_signal(signal.SIGINT)
        assert "The study continues" in process.stderr.read()
    assert process.returncode == 130
    assert server.get("left")["state"] == "running"
    server.stop("left")
    assert server.wait_for_end("left")["state"] == "stopped"


def test_usage_errors_name_their_cause(server, client):
    def get_error(*flags):
        return client("run", "--server", server.url, *flags, code=2).stderr

    assert "--storage is for the server" in get_error("--storage", "mine.db")
    assert "data: the server has no data 'absent.csv'" in get_error("--data", "absent.csv")
    client.env["HPO_TOKEN"] = "wrong"
    assert "does not accept the token" in get_error()


def test_an_upload_contains_only_the_files_that_a_local_run_reads(server, tmp_path, monkeypatch):
    images = ("zoo/cat/1.jpg", "dogs/2.jpg")
    unread = ("zoo/.env", "zoo/owners.csv", "zoo/cat/notes.txt")
    for name in (*images, *unread):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(bytes(10))
    (tmp_path / "zoo/dog").symlink_to(tmp_path / "dogs")
    monkeypatch.setenv("HPO_TOKEN", TOKEN)
    with contextlib.closing(Client(server.url)) as client:
        name = client.upload_data(tmp_path / "zoo", limit=20)
        assert client.upload_data(tmp_path / "zoo", limit=20) == name
        with pytest.raises(UsageError, match="has 20 bytes"):
            client.upload_data(tmp_path / "zoo", limit=19)
    root = server.command.directory / "studies" / name
    uploaded = {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}
    assert uploaded == {"cat/1.jpg", "dog/2.jpg"}


def test_each_format_is_read_on_the_server_as_it_is_locally(server, tmp_path, monkeypatch):
    labels = np.arange(40) % 2
    frame = pd.DataFrame({"size": np.arange(40) % 7, "kind": labels})
    for name in ("arrays", "parts", "photos/images", "photos/tables"):
        (tmp_path / name).mkdir(parents=True)
    np.save(tmp_path / "arrays/x_train.npy", frame[["size"]].to_numpy())
    np.save(tmp_path / "arrays/y_train.npy", labels)
    for index in range(2):
        duckdb.from_df(frame).write_parquet(str(tmp_path / f"parts/part-{index}.parquet"))
    for index in range(40):
        Image.new("L", (4, 4), index).save(tmp_path / f"photos/images/{index}.png")
    files = [f"../images/{index}.png" for index in range(40)]
    frame.assign(size=files).to_csv(tmp_path / "photos/tables/labels.csv", index=False)

    monkeypatch.setenv("HPO_TOKEN", TOKEN)
    for name, label in (("arrays", None), ("parts", "kind"), ("photos/tables/labels.csv", "kind")):
        local = DataSource(data=str(tmp_path / name), label=label)
        with contextlib.closing(Client(server.url)) as client:
            uploaded = client.upload_data(tmp_path / name, 100_000, local)
        remote = DataSource(data=str(server.command.directory / "studies" / uploaded), label=label)
        assert load_dataset(remote).metadata.fingerprint == load_dataset(local).metadata.fingerprint
