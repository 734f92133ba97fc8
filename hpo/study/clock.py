"""The time that a run has left, and the longest trial that still fits."""

import math
import time

_EXIT_SECONDS = 0.5  # to close the study, print the winner and exit
_SAVE_SECONDS = 0.25  # to save and test a trial's model
_SAFETY_FACTOR = 1.15  # for the estimates' error and a busy machine


def add_safety_margin(predicted_seconds: float) -> float:
    return predicted_seconds * _SAFETY_FACTOR + _SAVE_SECONDS


class Clock:
    def __init__(self, start_time: float, seconds: float | None) -> None:
        self._start_time = start_time
        self._deadline = math.inf if seconds is None else start_time + seconds - _EXIT_SECONDS
        self.reserved_seconds = 0.0  # for building the ensemble, which comes last

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def seconds_left(self) -> float:
        return self._deadline - self.reserved_seconds - time.monotonic()

    @property
    def share_left(self) -> float:
        return 1 - self.elapsed / max(self._deadline - self._start_time, 1e-9)

    def get_affordable_seconds(self) -> float:
        return (self.seconds_left - _SAVE_SECONDS) / _SAFETY_FACTOR
