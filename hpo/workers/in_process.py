"""One worker as a thread of the calling process, for code that cannot be pickled."""

import contextlib
import itertools
import queue
import threading
from dataclasses import replace
from typing import Any

from hpo.workers.protocol import Cancel, Command, Event, Finished, Lost, WorkerSpec
from hpo.workers.worker import create_runtime, serve_trials


class _QueueChannel:
    def __init__(self, name: str, events: queue.SimpleQueue[tuple[str, Event]]) -> None:
        self.name = name
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._events = events

    def close(self) -> None:
        self.inbox.put(Cancel())
        self.inbox.put(None)

    def send(self, message: Event) -> None:
        if isinstance(message, Finished):  # a new thread would return no memory
            message = replace(message, memory=0)
        self._events.put((self.name, message))


class InProcessPool:
    """A `Pool`. A thread cannot be killed, so a replaced worker ends at its next proxy call."""

    def __init__(self) -> None:
        self._events: queue.SimpleQueue[tuple[str, Event]] = queue.SimpleQueue()
        self._names = map(str, itertools.count(1))
        self._spec: WorkerSpec | None = None
        self._payload: Any = None
        self._channel: _QueueChannel | None = None
        self._thread: threading.Thread | None = None

    def start(
        self, worker_count: int | None, spec: WorkerSpec, max_workers: int | None = None
    ) -> None:
        self._spec = spec

    def share(self, payload: Any) -> None:
        self._payload = payload

    def poll(self, timeout: float) -> list[tuple[str, Event]]:
        # The objective need not be thread-safe, so a replacement waits for its predecessor.
        is_busy = self._channel or (self._thread and self._thread.is_alive())
        if self._spec and self._payload is not None and not is_busy:
            self._channel = _QueueChannel(next(self._names), self._events)
            arguments = (self._channel, self._spec)
            self._thread = threading.Thread(target=self._serve, args=arguments, daemon=True)
            self._thread.start()
        with contextlib.suppress(queue.Empty):
            worker, event = self._events.get(timeout=timeout)
            if self._channel and worker == self._channel.name:
                if isinstance(event, Lost):
                    self._channel = None
                return [(worker, event)]
        return []

    def send(self, worker: str, message: Command) -> None:
        if self._channel and worker == self._channel.name:
            self._channel.inbox.put(message)

    def replace(self, worker: str) -> str:
        if self._channel and worker == self._channel.name:
            self._channel.close()
            self._channel = None
        return ""

    def close(self) -> None:
        self._spec = None
        if self._channel:
            self.replace(self._channel.name)

    def _serve(self, channel: _QueueChannel, spec: WorkerSpec) -> None:
        try:
            serve_trials(channel, create_runtime(spec), self._payload)
        except BaseException as error:
            channel.send(Lost(f"its worker failed with {type(error).__name__}: {error}"))
