"""A real `hpo serve` on loopback."""

import contextlib
import re

import httpx
import psutil
from httpx_sse import connect_sse

from hpo.store.database import Store
from hpo.web.urls import get_study_url
from tests.support.command import TIMEOUT_SECONDS, Command, wait_until

TOKEN = "a-token-for-tests"


def _is_job(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return "hpo.web.service.job" in process.cmdline()
    return False


class Server:
    def __init__(self, directory, *flags, token=TOKEN):
        self.command = Command(directory)
        self.command.env |= {"HPO_TOKEN": token} if token else {}
        self.flags = flags
        self.log = directory / "server.log"
        self.port = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Start the server, on its previous port if it had one."""
        with self.log.open("a") as log:
            self.process = self.command.start("serve", "--port", self.port, *self.flags, stderr=log)
        self.startup_line = self.process.stdout.readline()
        address = re.search(r"http://127\.0\.0\.1:(\d+)", self.startup_line)
        assert address, self.log.read_text()
        self.url, self.port = address[0], int(address[1])
        headers = {"authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=TIMEOUT_SECONDS)

    def list_descendants(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def list_jobs(self):
        """The processes that run a study. Others inspect uploads."""
        with contextlib.suppress(psutil.NoSuchProcess):
            children = psutil.Process(self.process.pid).children()
            return [child for child in children if _is_job(child)]
        return []

    def kill(self):
        """Send SIGKILL to the server only, and wait for its descendants to exit."""
        descendants = self.list_descendants() if self.process.poll() is None else []
        self.http.close()
        with self.process:
            self.process.kill()
        wait_until(lambda: not any(map(_is_alive, descendants)))

    def open_store(self):
        return Store(str(self.command.directory / "studies" / "hpo.db"))

    def submit(self, **body):
        response = self.http.post("/v1/studies", json=body)
        assert response.status_code == 202, response.text
        return response.json()

    def get(self, study, route=""):
        return self.http.get(get_study_url(study) + route).raise_for_status().json()

    def stop(self, study):
        return self.http.post(f"{get_study_url(study)}/stop").raise_for_status().json()

    def stream_events(self, study, **headers):
        """Yield (kind, content) for each event, until the stream ends."""
        route = f"{get_study_url(study)}/events"
        with connect_sse(self.http, "GET", route, headers=headers) as source:
            source.response.raise_for_status()
            yield from ((event.event, event.json()) for event in source.iter_sse() if event.data)

    def wait_for_end(self, study):
        wait_until(lambda: self.get(study)["state"] not in ("queued", "running"))
        return self.get(study)


def _is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
