"""An in-memory log of recent progress events."""

import itertools
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

_MAX_EVENTS = 5000


@dataclass(frozen=True)
class Event:
    id: int
    job_id: int
    kind: str
    content: dict[str, Any]


class EventLog:
    def __init__(self) -> None:
        # IDs keep increasing across restarts, so a client's Last-Event-ID stays valid.
        self._ids = itertools.count(time.time_ns() // 1000)
        self._events: deque[Event] = deque(maxlen=_MAX_EVENTS)
        self._snapshot: tuple[tuple[Event, ...], Event | None] = ((), None)

    def append_event(self, job_id: int, kind: str, content: dict[str, Any]) -> None:
        """Call from one thread only. A status event replaces the previous one."""
        event, (events, status) = Event(next(self._ids), job_id, kind, content), self._snapshot
        if kind == "status":
            self._snapshot = events, event
        else:
            self._events.append(event)
            self._snapshot = tuple(self._events), status

    def get_status(self, job_id: int) -> dict[str, Any] | None:
        _, status = self._snapshot
        return status.content if status and status.job_id == job_id else None

    def list_events_after(self, job_id: int, last_id: int) -> list[Event]:
        events, status = self._snapshot
        new_events = list(itertools.takewhile(lambda event: event.id > last_id, reversed(events)))
        if status and status.id > last_id:
            new_events.append(status)
        return sorted(
            (event for event in new_events if event.job_id == job_id), key=lambda event: event.id
        )
