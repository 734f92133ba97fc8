import subprocess
import sys

import pytest

from tests.store.monitoring import ROOT
from tests.support.postgres import postgres_server, postgres_url  # noqa: F401
from tests.support.simulation import simulate_study


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HPO_STORAGE", raising=False)


@pytest.fixture(params=["sqlite", "postgresql"])
def storage(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "studies" / "hpo.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def run(tiny_space, tiny_data):
    """Runs the study `s` on synthetic curves."""

    def run(pool=None, **flags):
        usual = {"space": tiny_space, "data": tiny_data, "study": "s", "trials": 3}
        return simulate_study(pool, **usual | flags)

    return run


@pytest.fixture
def start(hpo, tiny_space, tiny_data):
    """Starts `hpo run` for the study `s` on synthetic curves, as a process of its own."""
    processes = []

    def start(*flags, under=()):
        study = ("run", "--space", tiny_space, "--data", tiny_data, "--study", "s", *flags)
        argv = [*under, sys.executable, "-m", "tests.store.simulated_hpo", *study]
        piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        env = hpo.env | {"PYTHONPATH": str(ROOT)}
        processes.append(subprocess.Popen(list(map(str, argv)), env=env, **piped))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()
