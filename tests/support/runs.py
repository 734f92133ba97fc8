"""Watching a real run from outside: its database, its processes and its scratch directory."""

import contextlib
import signal

import psutil

from hpo.store.database import Store
from tests.support.command import TIMEOUT_SECONDS, wait_until


class BackgroundRun:
    """`hpo run` in the background, with a temporary directory of its own."""

    def __init__(self, hpo, *args):
        self.hpo = hpo
        self.temporary = hpo.directory / "temporary"
        self.temporary.mkdir(exist_ok=True)
        hpo.env["TMPDIR"] = str(self.temporary)
        self.process = hpo.start("run", *args, start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers():
            with contextlib.suppress(psutil.Error):
                worker.kill()
        self.process.kill()
        self.process.communicate()

    def workers(self):
        return psutil.Process(self.process.pid).children() if self.process.poll() is None else []

    def end(self, number=None):
        """Waits for the end, after a signal if one is given, and checks that nothing is left."""
        workers = self.workers()
        if number:
            self.process.send_signal(number)
        stdout, stderr = self.process.communicate(timeout=TIMEOUT_SECONDS)
        if number == signal.SIGKILL:
            wait_until(lambda: not any(map(is_alive, workers)))
        assert not any(map(is_alive, workers))
        assert not list(self.temporary.iterdir())
        assert "Traceback" not in stderr
        return self.process.returncode, stdout, stderr


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def read_stored_trials(hpo):
    with Store(str(hpo.directory / "studies" / "hpo.db")) as store:
        return store.open().read_trials() if store.list_names() else []
