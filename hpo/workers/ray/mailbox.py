"""An actor's end of the transport: commands in their order, and events in batches."""

import contextlib
import pickle
import queue
import threading
import time
from collections.abc import Callable
from typing import Literal

from hpo.workers.protocol import Call, Event, Finished, Progress

# A worker that is "blocked" sends nothing until it gets a command.
type WorkerState = Literal["running", "blocked", "exited"]

_BATCH_SECONDS = 0.005  # a checkpoint's `Progress`, `report` and `should_prune` share one call
_HEARTBEAT_SECONDS = 2.0  # more frequent ones would be most of the driver's work


class Mailbox:
    """Messages cross Ray as pickles, so that the driver spends no time on their content."""

    def __init__(self, on_command: Callable[[bytes], None]) -> None:
        self.events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()  # None after the last
        self._on_command = on_command
        self._lock = threading.Lock()
        self._early_commands: dict[int, bytes] = {}
        self._next_index = 0
        self._heartbeat_due_time = 0.0

    def deliver(self, index: int, command: bytes) -> None:
        """Ray does not order the calls of a threaded actor, so each command has an `index`."""
        with self._lock:
            self._early_commands[index] = command
            while self._next_index in self._early_commands:
                self._on_command(self._early_commands.pop(self._next_index))
                self._next_index += 1

    def exchange(self, index: int, command: bytes | None) -> tuple[bytes, WorkerState]:
        """Delivers `command`, if any, and waits for a list of events."""
        if command:
            self.deliver(index, command)
        events = self._collect_batch()
        while self._is_early_heartbeat(events):
            events = self._collect_batch()
        if isinstance(events[-1], Finished):  # a trial's first heartbeat has its model's size
            self._heartbeat_due_time = 0.0
        elif any(isinstance(event, Progress) for event in events):
            self._heartbeat_due_time = time.monotonic() + _HEARTBEAT_SECONDS
        return pickle.dumps([event for event in events if event]), _get_state(events[-1])

    def _is_early_heartbeat(self, events: list[Event | None]) -> bool:
        is_heartbeat = all(isinstance(event, Progress) for event in events)
        return is_heartbeat and time.monotonic() < self._heartbeat_due_time

    def _collect_batch(self) -> list[Event | None]:
        events = [self.events.get()]
        deadline = time.monotonic() + _BATCH_SECONDS
        with contextlib.suppress(queue.Empty):
            while _get_state(events[-1]) == "running" and (left := deadline - time.monotonic()) > 0:
                events.append(self.events.get(timeout=left))
        return events


def _get_state(last_event: Event | None) -> WorkerState:
    match last_event:
        case None:
            return "exited"
        case Progress() | Call(is_blocking=False):
            return "running"
    return "blocked"
