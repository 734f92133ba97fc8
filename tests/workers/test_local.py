"""The local pool, with real workers on a runtime that loads no TensorFlow."""

import os

import numpy as np
import psutil
import pytest

from hpo.workers.local import pool as pool_module
from hpo.workers.local.payload import read_payload, write_payload
from hpo.workers.protocol import Lost, Ready, TrialRequest, WorkerSpec
from tests.support.command import wait_until

RUNTIME = """\
import os, pathlib, time
from hpo.outcome import Outcome

class Runtime:
    def __init__(self, gpu_count, slot):
        self.gpu_count, self.slot = gpu_count, slot
        marker = pathlib.Path(__file__).with_name("hang")
        if marker.exists():
            marker.unlink()
            time.sleep(1000)
    def load(self, payload): pass
    def release_memory(self): pass
    def run_trial(self, trial, job):
        return Outcome("finished", f"{self.slot} {os.environ['OMP_NUM_THREADS']}")
"""


def make_spec(gpu_count=0):
    return WorkerSpec("fake_runtime:Runtime", gpu_count)


@pytest.fixture
def create_pool(tmp_path, monkeypatch):
    (tmp_path / "fake_runtime.py").write_text(RUNTIME)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(pool_module, "get_default_worker_count", lambda: 5)
    monkeypatch.setattr(pool_module, "get_cpu_count", lambda: 8)
    pools = []
    yield lambda: pools.append(pool_module.LocalPool()) or pools[-1]
    for pool in pools:
        pool.close()


def collect_events(pool, count):
    events = []
    wait_until(lambda: events.extend(pool.poll(0.01)) or len(events) >= count)
    return events


def count_workers():
    children = psutil.Process().children()
    return sum("hpo.workers.local.main" in child.cmdline() for child in children)


def get_slot_and_threads(pool, worker):
    pool.send(worker, TrialRequest(0))
    [(_, finished)] = collect_events(pool, 1)
    return finished.outcome.reason


@pytest.mark.parametrize(
    ("has_driver", "gpu_count", "requested", "initial_count", "final_count"),
    [
        (True, 2, None, 2, 4),
        (True, 0, None, 2, 5),  # TensorFlow lacks its CUDA libraries
        (False, 1, None, 5, 2),  # another vendor's GPU
        (True, 1, 3, 3, 3),
    ],
)
def test_the_worker_count_follows_the_gpus(
    create_pool, monkeypatch, has_driver, gpu_count, requested, initial_count, final_count
):
    monkeypatch.setattr(pool_module.shutil, "which", lambda _: has_driver)
    pool = create_pool()
    pool.start(requested, make_spec(gpu_count))
    wait_until(lambda: count_workers() == initial_count)
    pool.share(None)
    events = collect_events(pool, final_count)
    assert [event for _, event in events] == [Ready(gpu_count)] * final_count
    assert count_workers() == final_count


def test_a_replacement_inherits_the_slot_and_the_share_of_the_cores(create_pool):
    pool = create_pool()
    pool.start(2, make_spec())
    pool.share(None)
    pool.replace("1")
    assert {worker for worker, _ in collect_events(pool, 2)} == {"2", "3"}
    assert [get_slot_and_threads(pool, worker) for worker in "32"] == ["0 4", "1 4"]


def test_a_worker_that_hangs_while_starting_is_replaced(create_pool, tmp_path, monkeypatch):
    (tmp_path / "hang").touch()
    pool = create_pool()
    pool.start(1, make_spec())
    pool.share(None)
    wait_until(lambda: not (tmp_path / "hang").exists())
    with monkeypatch.context() as patch:
        patch.setattr(pool_module, "_HEALTH_CHECK_SECONDS", 0)
        patch.setattr(pool_module, "_MAX_IDLE_CHECKS", 3)
        assert collect_events(pool, 1) == [("1", Lost("its worker hung while starting"))]
    assert collect_events(pool, 1) == [("2", Ready())]


def test_arrays_in_a_payload_are_mapped_aligned_and_writable(tmp_path):
    arrays = [np.arange(3, dtype=np.uint8), np.ones((5, 7))]
    write_payload(tmp_path, arrays)
    for actual, expected in zip(read_payload(tmp_path), arrays, strict=True):
        assert np.array_equal(actual, expected)
        assert (actual.ctypes.data % 64, actual.flags.writeable, actual.flags.owndata) == (0, 1, 0)
