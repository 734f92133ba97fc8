"""A Ray actor, which reserves a worker's resources and runs it as a local worker process.

So a trial has the same main thread and environment as without Ray, and the actor outlives its
crash to return its output.
"""

import contextlib
import os
import pickle
import shutil
import socket
import tempfile
import threading
import time
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ray

from hpo.errors import HpoError
from hpo.workers.local.process import WorkerProcess
from hpo.workers.protocol import Event, Lost, WorkerSpec
from hpo.workers.ray.mailbox import Mailbox, WorkerState
from hpo.workers.ray.node_payload import link_or_write_payload
from hpo.workers.ray.sizing import CPUS_PER_WORKER

_EXIT_CHECK_SECONDS = 1.0


@dataclass(frozen=True)
class RunInfo:
    id: str
    working_directory: str
    hpo_version: str


@dataclass(frozen=True)
class NodeInfo:
    id: str
    host: str


@dataclass(frozen=True)
class _Pickled:
    """Unpickles as the object in `content`, which only the worker process then has to import."""

    content: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.content,)


class WorkerActor:
    """Its calls run in several threads."""

    def __init__(self, spec: WorkerSpec, run: RunInfo) -> None:
        if (installed := version("hpo")) != run.hpo_version:
            raise HpoError(f"{socket.gethostname()} has hpo {installed}, not {run.hpo_version}")
        with contextlib.suppress(OSError):  # this node need not have that directory
            os.chdir(run.working_directory)
        self._prefix = f"hpo-{run.id}-"
        # If this process dies, the worker process removes the directory.
        self._directory = Path(tempfile.mkdtemp(prefix=self._prefix))
        self._mailbox = Mailbox(lambda command: self._process.send(_Pickled(command)))
        self._failure_reason = ""
        self._process = WorkerProcess(spec, 0, CPUS_PER_WORKER, self._directory, self._on_event)
        self._stop_lock = threading.Lock()
        self._lost: Lost | None = None
        threading.Thread(target=self._watch_exit, daemon=True).start()

    def get_node(self) -> NodeInfo:
        return NodeInfo(ray.get_runtime_context().get_node_id(), socket.gethostname())

    def share(self, references: list[Any]) -> None:
        """The payload's reference is in a list, because Ray would fetch a bare one."""
        directory = link_or_write_payload(
            self._directory, self._prefix, lambda: ray.get(references[0])
        )
        self._process.send(directory)

    def deliver(self, index: int, command: bytes) -> None:
        self._mailbox.deliver(index, command)

    def exchange(self, index: int, command: bytes | None) -> tuple[bytes, WorkerState]:
        return self._mailbox.exchange(index, command)

    def stop(self) -> Lost:
        """Kills the worker process if it is still running, and describes its end."""
        with self._stop_lock:
            self._lost = self._lost or self._process.close()
            shutil.rmtree(self._directory, ignore_errors=True)
        return replace(self._lost, reason=self._failure_reason or self._lost.reason)

    def _on_event(self, event: Event | None) -> None:
        if isinstance(event, Lost):  # its exit follows
            self._failure_reason = event.reason
        else:
            self._mailbox.events.put(event)

    def _watch_exit(self) -> None:
        while not self._process.has_exited:
            time.sleep(_EXIT_CHECK_SECONDS)
        self._process.kill()  # the processes that it forked hold its pipe open
