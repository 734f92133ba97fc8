import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from hpo.workers import resources

GB = 10**9


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 cores and 100 GB, under the control groups that a test writes."""
    monkeypatch.setattr(resources, "get_cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GB))
    monkeypatch.setattr("hpo.machine._OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("hpo.machine._GROUPS", tmp_path)

    def write_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write_files


V2 = {"own": "0::/pod/box"}
V1 = {"own": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/"}


@pytest.mark.parametrize(
    ("files", "workers"),
    [
        ({}, 64),
        (V2 | {"pod/box/cpu.max": "max 100000", "pod/box/memory.max": "max"}, 64),
        (V2 | {"memory.max": 6 * GB, "memory.current": GB}, 4),
        (V2 | {"memory.max": GB, "memory.current": GB}, 1),
        (V2 | {"memory.max": 6 * GB, "memory.current": 6 * GB,
               "memory.stat": f"anon {3 * GB}\ninactive_file {3 * GB}"}, 2),
        (V1 | {"memory/memory.limit_in_bytes": 4 * GB, "memory/memory.usage_in_bytes": 0}, 3),
    ],
)  # fmt: skip
def test_workers_fit_the_container(machine, files, workers):
    machine(files)
    assert resources.get_default_worker_count() == workers


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_a_process_bound_to_one_core_gets_one_worker():
    code = (
        "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))});"
        "from hpo.workers.resources import get_default_worker_count as count; print(count())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"
