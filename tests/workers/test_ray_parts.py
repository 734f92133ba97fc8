"""The parts of the Ray pool that need no cluster."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from hpo.objectives import keras_runtime
from hpo.outcome import Outcome
from hpo.training.config import Config
from hpo.training.kernels import Kernels
from hpo.workers.local.payload import read_payload
from hpo.workers.protocol import Call, Finished, Progress
from hpo.workers.ray import mailbox
from hpo.workers.ray.node_payload import link_or_write_payload
from hpo.workers.ray.sizing import PoolSize, compute_pool_size
from hpo.workers.resources import WORKER_BYTES


def make_node(cpus, gpus=0, memory=1000):
    return {"CPU": cpus, "GPU": gpus, "memory": memory * WORKER_BYTES}


@pytest.mark.parametrize(
    ("nodes", "requested_count", "max_workers", "expected"),
    [
        ([make_node(0), make_node(8), make_node(4)], None, None, PoolSize(12)),
        ([make_node(8, memory=3), make_node(4)], None, None, PoolSize(7)),
        ([make_node(8)], None, 5, PoolSize(5)),
        ([make_node(8)], 20, None, PoolSize(20)),
        ([make_node(0)], None, None, PoolSize(1)),
        ([make_node(8, gpus=2)], None, 0, PoolSize(0)),
        ([make_node(64), make_node(8, gpus=2), make_node(8, gpus=1)], None, None, PoolSize(6, 0.5)),
        ([make_node(4, gpus=3)], None, None, PoolSize(3, 1)),
        ([make_node(8, gpus=4)], 2, None, PoolSize(2, 1)),
        ([make_node(8, gpus=2)], 6, None, PoolSize(6, 0.3333)),
        ([make_node(0, gpus=2), make_node(4)], None, None, PoolSize(4)),
    ],
)
def test_sizing(nodes, requested_count, max_workers, expected):
    assert compute_pool_size(nodes, requested_count, max_workers) == expected


@pytest.mark.parametrize(
    ("is_requested", "features", "expected"),
    [(True, (), False), (True, ("avx512_bf16",), True), (False, ("avx512_bf16",), False)],
)
def test_bfloat16_needs_the_workers_processor(
    monkeypatch, capsys, is_requested, features, expected
):
    def make_config(bfloat16):
        return Config(model="mlp", params={}, kernels=Kernels(onednn=True, bfloat16=bfloat16))

    monkeypatch.setattr(keras_runtime, "get_cpu_features", lambda: features)
    assert keras_runtime.adapt_to_processor(make_config(is_requested)) == make_config(expected)
    assert ("trains in float32" in capsys.readouterr().out) == (is_requested != expected)


def test_commands_are_delivered_in_the_order_of_their_indexes():
    commands = []
    box = mailbox.Mailbox(commands.append)
    for index in (2, 0, 3, 1):
        box.deliver(index, bytes([index]))
    assert commands == [b"\0", b"\1", b"\2", b"\3"]


def test_events_are_batched_up_to_one_that_blocks_the_worker(monkeypatch):
    monkeypatch.setattr(mailbox, "_BATCH_SECONDS", 60)
    box = mailbox.Mailbox(print)
    events = [Progress(0.5), Call("report", (1.0, 1), is_blocking=False), Call("should_prune")]
    for event in [*events, None]:
        box.events.put(event)
    results = [box.exchange(0, None) for _ in range(2)]
    batches = [(pickle.loads(content), state) for content, state in results]
    assert batches == [(events, "blocked"), ([], "exited")]


def test_frequent_heartbeats_are_dropped_except_the_first_of_a_trial(monkeypatch):
    monkeypatch.setattr(mailbox, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(mailbox, "_HEARTBEAT_SECONDS", 60)
    box, finished = mailbox.Mailbox(print), Finished(Outcome("finished"))
    for event in (Progress(0.1), Progress(0.2), finished, Progress(0.3)):
        box.events.put(event)
    batches = [pickle.loads(box.exchange(0, None)[0]) for _ in range(3)]
    assert batches == [[Progress(0.1)], [finished], [Progress(0.3)]]


def test_the_workers_of_a_node_share_one_writable_copy_of_the_payload(tmp_path):
    rows = np.arange(1000)
    rows.flags.writeable = False  # as from Ray's object store
    payloads = [rows]  # a second fetch would fail

    def add_worker(name):
        (tmp_path / name).mkdir()
        return link_or_write_payload(tmp_path / name, "run-", payloads.pop)

    first, second = add_worker("run-1"), add_worker("run-2")
    shutil.rmtree(first.parent)
    third = add_worker("run-3")
    assert (third / "buffers").samefile(second / "buffers")
    assert read_payload(third).flags.writeable
    assert read_payload(third).tolist() == rows.tolist()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run-2", "run-3"]


def test_the_pool_imports_no_large_library():
    code = "import sys, hpo.workers.ray.pool; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ray", "numpy", "optuna", "pydantic"} & set(modules)
