"""Replacing workers whose memory has grown.

oneDNN compiles code for each new layer shape, a few megabytes a trial, and TensorFlow has no way
to free it. The user's code may leak too. Only a new process returns that memory.
"""

import time

import psutil

_MAX_GROWTH_BYTES = 250_000_000
_MAX_GROWTH_BYTES_WHEN_OLD = 50_000_000
_OLD_AFTER_SECONDS = 100.0
_OLD_AFTER_STARTUPS = 30  # so that restarts take at most a few percent of a worker's time


def get_private_memory() -> int:
    """Without libraries and the mapped data, where the system reports them separately."""
    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


class MemoryMonitor:
    """Of one worker, from the end of its first trial."""

    def __init__(self, initial_bytes: int, startup_seconds: float) -> None:
        self._initial_bytes = initial_bytes
        age = max(_OLD_AFTER_SECONDS, _OLD_AFTER_STARTUPS * startup_seconds)
        self._old_from = time.monotonic() + age

    def is_excessive(self, current_bytes: int) -> bool:
        is_old = time.monotonic() > self._old_from
        limit = _MAX_GROWTH_BYTES_WHEN_OLD if is_old else _MAX_GROWTH_BYTES
        return current_bytes - self._initial_bytes > limit
