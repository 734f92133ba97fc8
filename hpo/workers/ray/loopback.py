"""A real Ray cluster on this machine that listens on loopback alone and contacts nothing else.

`python -m hpo.workers.ray.loopback` runs one of two nodes until Ctrl-C.

`ray start` cannot do this. Even with the dashboard and usage statistics off, its head starts a
process that queries three clouds' metadata services, and it refuses to add a node under the one
setting that keeps 127.0.0.1 as written. So each node is started from Ray's private `Node` class.
"""

import contextlib
import logging
import os
import queue
import secrets
import shutil
import signal
import sys
import tempfile
import threading
from typing import Any, Self

import psutil

from hpo.errors import HpoError, require_extra
from hpo.ipc import ChildProcess, ParentConnection
from hpo.workers.ray.pool import DRIVER_ENVIRONMENT

LOOPBACK = "127.0.0.1"
_NODE_ENVIRONMENT = DRIVER_ENVIRONMENT | {
    "RAY_AUTH_MODE": "token",
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_niceness": "0",  # at Ray's 15, workers starve on a busy machine
    # A killed node refuses connections at once, so it is declared dead in a second, not 15.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "200",
}


class LoopbackNode:
    def __init__(self, environment: dict[str, str], **options: Any) -> None:
        """`options` are for Ray's `RayParams`."""
        replies: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._child = ChildProcess(__spec__.name, ["--node"], environment, replies.put)
        self._child.send(options)
        if (address := replies.get()) is None:
            self._child.close()
            raise HpoError("The Ray node did not start.")
        self.head_address = address

    def list_processes(self) -> list[psutil.Process]:
        if self._child.process.poll() is not None:
            return []
        return psutil.Process(self._child.process.pid).children(recursive=True)

    def kill(self) -> None:
        """With SIGKILL, so that no process reports its exit."""
        if self._child.process.returncode is None:
            _kill_processes(self.list_processes())
            self._child.close()


class LoopbackCluster:
    node_class = LoopbackNode

    def __init__(self, token: str, cpus: int = 1, gpus: int = 0) -> None:
        self.directory = tempfile.mkdtemp(prefix="ray")  # short, as it will hold Unix sockets
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")}
        own = {"RAY_AUTH_TOKEN": token, "TMPDIR": self.directory}
        self._environment = inherited | _NODE_ENVIRONMENT | own
        self.nodes: list[LoopbackNode] = []
        self.head = self.add_node(cpus, gpus)
        self.address = self.head.head_address

    def add_node(self, cpus: int = 1, gpus: int = 0) -> LoopbackNode:
        node = self.node_class(
            self._environment,
            gcs_address=self.nodes[0].head_address if self.nodes else None,
            num_cpus=cpus,
            num_gpus=gpus,
            memory=2**31 * max(1, cpus),
            temp_dir=self.directory,
        )
        self.nodes.append(node)
        return node

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for node in reversed(self.nodes):
            node.kill()
        shutil.rmtree(self.directory, ignore_errors=True)


def _kill_processes(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _kill_children() -> None:
    _kill_processes(psutil.Process().children(recursive=True))


def _run_node() -> None:
    parent = ParentConnection(_kill_children)
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class OfflineNode(Node):
        def start_api_server(self, **_: Any) -> None:
            """Not started: this is the process of the dashboard and of usage statistics."""

    if not hasattr(Node, "start_api_server"):
        raise HpoError("This version of Ray has no Node.start_api_server to disable.")
    logging.getLogger("ray").setLevel(logging.ERROR)
    options = parent.inbox.get()
    params = RayParams(
        node_ip_address=LOOPBACK,
        resources={"TPU": 0},  # if it found one, Ray would query Google's metadata service
        object_store_memory=2**28,
        include_dashboard=False,
        include_log_monitor=False,  # type: ignore[arg-type]
        no_monitor=True,
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
        **options,
    )
    try:
        is_head = options["gcs_address"] is None
        node = OfflineNode(params, head=is_head, shutdown_at_exit=False, spawn_reaper=False)
        parent.send(node.gcs_address)
        threading.Event().wait()
    finally:
        _kill_children()


def main() -> None:
    require_extra("ray", "ray")
    token = secrets.token_hex()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), LoopbackCluster(token) as cluster:
        cluster.add_node()
        print(f"export RAY_AUTH_TOKEN={token} HEAD={cluster.address}", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    try:
        _run_node() if sys.argv[1:] == ["--node"] else main()
    except HpoError as error:
        sys.exit(str(error))
