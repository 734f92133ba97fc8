"""Sharing GPUs among workers, with a stand-in for nvidia-smi."""

import contextlib
import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from hpo import gpus
from hpo.objectives import backend_choice
from hpo.workers.local.pool import LocalPool
from hpo.workers.multiplexing import MultiplexingPool
from tests.workers.test_pool_contract import SPEC


@pytest.fixture(autouse=True)
def three_gpus(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\nprintf '16000\\n8000\\n16000\\n'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS", "XLA_PYTHON_CLIENT_MEM_FRACTION"):
        monkeypatch.delenv(name, raising=False)
    gpus._query_megabytes.cache_clear()
    yield
    gpus._query_megabytes.cache_clear()


def list_worker_shares(worker_count, **spec_fields):
    """The visible GPUs, JAX's share and TensorFlow's limit of each process that a pool starts."""
    names = ("CUDA_VISIBLE_DEVICES", "XLA_PYTHON_CLIENT_MEM_FRACTION", gpus.MEMORY_LIMIT_VARIABLE)
    shares = []

    def start_child(module, arguments, environment, *_):
        shares.append(tuple(map(environment.get, names)))
        return SimpleNamespace(send=lambda message: None, kill=lambda: None, close=lambda: 0)

    with contextlib.closing(MultiplexingPool(LocalPool(start_child))) as pool:
        pool.start(worker_count, replace(SPEC, **spec_fields))
    return shares


def test_objectives_take_the_gpus_in_turn():
    expected = [(gpu, "0.4500", "3600") for gpu in "0120"]
    assert list_worker_shares(4, assigns_gpus=True) == expected
    assert [share[0] for share in list_worker_shares(2, assigns_gpus=True)] == ["0,2", "1"]
    assert list_worker_shares(1, assigns_gpus=True) == [("0,1,2", "0.9000", None)]


def test_tensorflow_workers_get_a_memory_limit():
    assert list_worker_shares(9) == [(None, "0.3000", "2400")] * 9


def test_jax_gets_one_process_for_each_visible_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2, 0,-1,1")
    shares = list_worker_shares(None, assigns_gpus=True, is_multiplexed=True)
    assert shares == [("2", "0.9000", None), ("0", "0.9000", None)]


def test_jax_is_the_default_where_it_has_a_gpu(monkeypatch):
    plugins = []
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: plugins)
    assert backend_choice.choose_backend("mlp", None) == ("tensorflow", [])
    plugins.append(SimpleNamespace(name="xla_cuda13"))
    assert backend_choice.choose_backend("mlp", None) == ("jax", [])
    assert backend_choice.choose_backend("mlp", None, "tensorflow") == ("tensorflow", [])
    assert backend_choice.choose_backend("mlp", "tensorflow", "jax") == (
        "tensorflow",
        ["The study last ran on jax. New trials and reruns use tensorflow."],
    )
    backend, [note] = backend_choice.choose_backend("model.py:build", "jax")
    assert backend == "tensorflow"
    assert note.startswith("Training on TensorFlow")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert backend_choice.choose_backend("mlp", None) == ("tensorflow", [])
