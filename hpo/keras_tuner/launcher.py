"""The process's one fork server, from which every search starts its local workers."""

import os
import sys

from hpo.workers.local.fork_server import ForkServer
from hpo.workers.local.pool import LocalPool
from hpo.workers.resources import WORKER_VARIABLE

RUNTIME_MODULE = "hpo.keras_tuner.runtime"

_server: ForkServer | None = None


def is_worker() -> bool:
    return WORKER_VARIABLE in os.environ


def fork_server_early() -> None:
    """Call when Keras is imported, and before the script uses it."""
    global _server
    if sys.platform == "linux" and not is_worker():
        _server = ForkServer.fork(RUNTIME_MODULE)


def create_local_pool() -> LocalPool:
    global _server
    if sys.platform != "linux":
        return LocalPool()
    _server = _server or ForkServer.spawn(RUNTIME_MODULE)
    return LocalPool(_server.start_child)
