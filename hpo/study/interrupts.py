"""Deferring Ctrl-C and SIGTERM to a point where no operation is half done.

Python raises KeyboardInterrupt wherever the program happens to be: within an import, between a
model file and its record, or in a finalizer, which swallows it.
"""

import _thread
import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

_MAX_DEFERRAL_SECONDS = 1.5  # as while large data is read, or the database is unavailable


class InterruptGuard:
    def __init__(self) -> None:
        self._handlers: dict[int, Callable[[int, FrameType | None], Any]] = {}
        self._pending: int | None = None
        self._timer: threading.Timer | None = None
        self._is_overdue = False
        self._is_limited = False

    @contextlib.contextmanager
    def defer_signals(self) -> Iterator[None]:
        if threading.current_thread() is threading.main_thread():  # no other receives signals
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    self._handlers[number] = handler
                    signal.signal(number, self._receive_signal)
        try:
            yield
        finally:
            self._stop_timer()
            for deferred, handler in self._handlers.items():
                signal.signal(deferred, handler)

    def limit_deferral(self) -> None:
        """From now on, a signal that `raise_pending` has not handled in time is raised anywhere."""
        self._is_limited = True
        self._start_timer()

    def raise_pending(self) -> None:
        """Passes a deferred signal to its own handler, which normally raises KeyboardInterrupt."""
        if number := self._pending:
            self._stop_timer()
            self._pending, self._is_overdue = None, False
            self._handlers[number](number, None)

    def _receive_signal(self, number: int, _: FrameType | None) -> None:
        if self._pending is None:
            self._pending = number
            self._start_timer()
        elif self._is_overdue:
            self.raise_pending()

    def _force_signal(self, number: int) -> None:
        self._is_overdue = True
        _thread.interrupt_main(signal.Signals(number))

    def _start_timer(self) -> None:
        if self._is_limited and self._pending:
            self._stop_timer()
            self._timer = threading.Timer(
                _MAX_DEFERRAL_SECONDS, self._force_signal, [self._pending]
            )
            self._timer.start()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
