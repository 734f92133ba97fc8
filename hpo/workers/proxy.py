"""A worker's handle on its trial, which lives in the coordinator."""

import threading
import time
from typing import Any

from hpo.workers.protocol import Call, Cancel, Channel, Event, Progress, Scored

HEARTBEAT_SECONDS = 0.5


class TrialCancelledError(BaseException):
    """The coordinator has ended the trial. `except Exception` in an objective lets it pass."""


class TrialProxy:
    """Does not import Optuna, which would slow the start of every training worker."""

    def __init__(self, channel: Channel, number: int) -> None:
        self.number = number
        self._channel = channel
        self._lock = threading.Lock()  # an objective may use its trial from several threads
        self._is_cancelled = False
        self._last_heartbeat = 0.0

    def forward(self, call: Call) -> Any:
        return self._exchange(call, call.is_blocking)

    def report(self, value: float, step: int) -> None:
        self.forward(Call("report", (value, step), is_blocking=False))

    def should_prune(self) -> bool:
        return bool(self.forward(Call("should_prune")))

    def send_heartbeat(self, done: float, parameters: int | None, force: bool = False) -> None:
        if force or time.monotonic() - self._last_heartbeat > HEARTBEAT_SECONDS:
            self._last_heartbeat = time.monotonic()
            self._exchange(Progress(done, parameters), is_blocking=False)
        else:
            self._exchange(None, is_blocking=False)

    def should_save_model(self, validation: float | None, parameters: int) -> bool:
        return bool(self._exchange(Scored(validation, parameters), is_blocking=True))

    def close(self) -> None:
        """A reference that outlives the trial must not act on the next one."""
        with self._lock:
            self._is_cancelled = True

    def _exchange(self, event: Event | None, is_blocking: bool) -> Any:
        inbox, reply = self._channel.inbox, None
        with self._lock:
            if self._is_cancelled:
                raise TrialCancelledError
            if event:
                self._channel.send(event)
            while (is_blocking and reply is None) or not inbox.empty():
                if isinstance(reply := inbox.get(), Cancel):
                    self._is_cancelled = True
                    raise TrialCancelledError
        if reply and reply.error:
            raise reply.error
        return reply and reply.value
