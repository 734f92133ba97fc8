import contextlib
import signal
import sqlite3

import psutil

from hpo.store.database import Store
from hpo.web.service.runner import SERVER_LOCK_NAME
from tests.support.command import TIMEOUT_SECONDS, wait_until
from tests.support.server import Server


def test_a_restarted_server_resumes_its_queue_and_the_client_reconnects(
    own_server, space, tiny_space
):
    server = own_server
    flags = ("--space", tiny_space, "--data", "tiny.npz", "--trials", 20, "--study", "long")
    with server.command.start("run", "--server", server.url, *flags) as client:
        try:
            wait_until(lambda: server.http.get("/v1/studies").json())
            server.submit(study="next", space=space, data="tiny.npz", trials=0)
            next(kind for kind, _ in server.stream_events("long") if kind == "trial")
            server.kill()
            before = [
                trial for trial in server.command.json("trials") if trial["state"] != "RUNNING"
            ]
            assert 0 < len(before) < 20
            server.start()
            result, progress = client.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            client.kill()
    assert client.returncode == 0, progress
    assert "Lost the connection" in progress
    assert "Winner of long" in result
    study = server.get("long")
    assert (study["state"], study["trials"]) == ("done", 20)
    assert "RUNNING" not in study["states"]
    assert server.get("long", "/trials")[: len(before)] == before
    assert server.wait_for_end("next")["state"] == "done"


def test_elapsed_time_persists_across_a_job_crash_and_a_server_restart(own_server, space):
    server = own_server

    def get_elapsed_seconds():
        statuses = (content for kind, content in server.stream_events("s") if kind == "status")
        return next(statuses)["elapsed"]

    second = server.command("serve", "--port", 0, code=1)
    assert "Another `hpo serve`" in second.stderr

    server.submit(study="s", space=space, data="tiny.npz", time="1h")
    wait_until(lambda: server.get("s")["trials"])
    server.list_jobs()[0].kill()
    notes = (content["text"] for kind, content in server.stream_events("s") if kind == "note")
    assert any(note.startswith("Resuming") for note in notes)

    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(TIMEOUT_SECONDS) == 143
    server.kill()
    assert "RUNNING" not in server.command.json("studies")[0]["states"]
    with contextlib.closing(
        sqlite3.connect(server.command.directory / "studies/hpo.db")
    ) as database:
        assert database.execute("SELECT spent FROM hpo_jobs").fetchone()[0] > 0
        database.execute("UPDATE hpo_jobs SET spent = 1800")
        database.commit()
    server.start()
    assert get_elapsed_seconds() >= 1800
    assert "Traceback" not in server.log.read_text()


def test_a_study_fails_after_three_crashes(server):
    server.submit(study="crashing", space="linear", data="tiny.npz", time="1h")

    def kill_job_and_check_failure():
        for process in server.list_jobs():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        return server.get("crashing")["state"] == "failed"

    try:
        wait_until(kill_job_and_check_failure)
    finally:  # or it would block the shared server's queue for an hour
        server.http.post("/v1/studies/crashing/stop")
    assert "exit code -9, 3 times" in server.get("crashing")["reason"]


def test_the_server_reconnects_after_a_postgres_restart(tmp_path, postgres_server, postgres_url):
    with Server(tmp_path, "--storage", postgres_url) as server:
        postgres_server.stop()
        postgres_server.start()
        with Store(postgres_url) as store:
            wait_until(lambda: store.is_running(SERVER_LOCK_NAME))
        assert server.http.get("/v1/studies").json() == []
