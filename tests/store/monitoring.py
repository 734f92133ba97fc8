"""Following a run from outside."""

from pathlib import Path

from hpo.store.database import Store
from tests.support.command import TIMEOUT_SECONDS, wait_until

ROOT = Path(__file__).parents[2]
UNLIMITED_TIME = ("--time", "1h")


def read_stored_trials(storage=None, name="s"):
    with Store(storage) as store:
        study = store.find(name)
        return study.read_trials() if study else []


def wait_for_trials(count, storage=None):
    with Store(storage) as store:
        study = wait_until(lambda: store.find("s"))
        wait_until(lambda: sum(trial.is_counted for trial in study.read_trials()) >= count)


def wait_for_line(process, words):
    assert any(words in line for line in process.stderr)


def wait_for_exit(process, code=0):
    """Waits for the exit, and returns what was printed."""
    output = "".join(process.communicate(timeout=TIMEOUT_SECONDS))
    assert process.returncode == code, output
    assert "Traceback" not in output
    return output
