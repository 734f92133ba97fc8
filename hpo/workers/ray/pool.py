"""Workers on a Ray cluster.

Ray's driver runs in a process of its own. Ray takes over signals, allows a process one cluster,
and ends that process when the cluster dies, none of which suits a server or a notebook. And when
the driver exits, for any reason, Ray kills its actors.
"""

import contextlib
import os
import pickle
import queue
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hpo.errors import HpoError, UsageError, require_extra
from hpo.ipc import ChildProcess
from hpo.workers.protocol import Command, Event, WorkerSpec
from hpo.workers.ray.messages import DriverMessage, EventBatch, LastOutput, Note

_CONNECT_TIMEOUT_SECONDS = 5
_CLOSE_TIMEOUT_SECONDS = 3
_OUTPUT_TIMEOUT_SECONDS = 2.0  # in total, for all calls of `replace` between two of `poll`

# Ray reads these as it is imported.
DRIVER_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, on any system: take 127.0.0.1 as written. Otherwise Ray swaps it for this
    # machine's outer address, which it finds by pointing a socket at a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, it would upload the working directory
}


class RayPool:
    """A `Pool`. Each call becomes a call of the same name on the driver's `ActorGroup`."""

    def __init__(self, address: str, driver_module: str = "hpo.workers.ray.driver") -> None:
        require_extra("ray", "ray")
        check_address(address)
        self._address = address
        self._inbox: queue.SimpleQueue[EventBatch | Note | HpoError] = queue.SimpleQueue()
        self._outputs: queue.SimpleQueue[LastOutput] = queue.SimpleQueue()
        self._calls: queue.SimpleQueue[tuple[Any, ...] | None] = queue.SimpleQueue()
        self._replaced: set[str] = set()
        self._output_deadline: float | None = None  # from the first `replace` since a `poll`
        self._has_workers = self._is_closed = False
        environment = os.environ | DRIVER_ENVIRONMENT
        with Path(os.devnull).open("wb") as stderr:  # Ray's log files have the same text
            self.driver = ChildProcess(
                driver_module, [address], environment, self._on_messages, stderr
            )
        threading.Thread(target=self._write_calls, daemon=True).start()

    def start(
        self, worker_count: int | None, spec: WorkerSpec, max_workers: int | None = None
    ) -> None:
        self._calls.put(("start", worker_count, spec, max_workers))

    def share(self, payload: Any) -> None:
        self._calls.put(("share", payload))

    def poll(self, timeout: float) -> list[tuple[str, Event]]:
        if self._output_deadline is not None:
            self._output_deadline = None
            self._calls.put(("resize",))
        events: list[tuple[str, Event]] = []
        with contextlib.suppress(queue.Empty):
            events += self._unpack_events(self._inbox.get(timeout=timeout))
            for _ in range(self._inbox.qsize()):
                events += self._unpack_events(self._inbox.get_nowait())
        return events

    def send(self, worker: str, message: Command) -> None:
        self._calls.put(("send", worker, pickle.dumps(message, pickle.HIGHEST_PROTOCOL)))

    def replace(self, worker: str) -> str:
        self._replaced.add(worker)
        self._calls.put(("replace", worker))
        deadline = self._output_deadline or time.monotonic() + _OUTPUT_TIMEOUT_SECONDS
        self._output_deadline = deadline
        with contextlib.suppress(queue.Empty):
            while True:
                output = self._outputs.get(timeout=max(0, deadline - time.monotonic()))
                if output.worker == worker:
                    return output.text
        return ""

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self._calls.put(None)
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.driver.process.wait(_CLOSE_TIMEOUT_SECONDS if self._has_workers else 0)
        finally:
            self.driver.close()

    def _unpack_events(self, message: EventBatch | Note | HpoError) -> list[tuple[str, Event]]:
        if isinstance(message, HpoError):
            raise message
        if isinstance(message, Note):
            print(message.text, file=sys.stderr)
            return []
        worker, content = message
        self._has_workers = True
        events = [] if worker in self._replaced else pickle.loads(content)
        return [(worker, event) for event in events]

    def _write_calls(self) -> None:
        """In a thread, because a write blocks while the driver starts or reads the payload."""
        is_open = True
        while is_open:
            calls = [self._calls.get()]
            calls += [self._calls.get() for _ in range(self._calls.qsize())]
            with contextlib.suppress(ValueError):  # `close` has closed the pipe
                self.driver.send(calls)
            is_open = None not in calls

    def _on_messages(self, messages: list[DriverMessage] | None) -> None:
        if messages is None:
            error = HpoError(
                f"The connection to the Ray cluster at {self._address} is lost. "
                "Finished trials are stored: the same command resumes the study."
            )
            messages = [error]
        for message in messages:
            if isinstance(message, LastOutput):
                self._outputs.put(message)
            else:
                self._inbox.put(message)


def check_address(address: str) -> None:
    """Ray would retry a dead address for minutes, and start a cluster for the address `local`."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
        if not (host and port) or parts.netloc != address or "@" in address:
            raise ValueError(address)
        socket.create_connection((host, port), _CONNECT_TIMEOUT_SECONDS).close()
    except ValueError as error:
        raise UsageError(
            f"--ray should be the head node's HOST:PORT, such as 127.0.0.1:6379, not {address!r}."
        ) from error
    except OSError as error:
        raise UsageError(
            f"No Ray cluster answers at {address}: {error.strerror or error}."
        ) from error
