import pytest

from hpo.keras_tuner import placement


@pytest.fixture(autouse=True)
def isolate_search(tmp_path, monkeypatch):
    """Each test has its own directory, and two workers on any machine."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(placement, "get_default_worker_count", lambda: 2)
    for name in ("HPO_WORKERS", "HPO_RAY"):
        monkeypatch.delenv(name, raising=False)
