"""Learning curves, and what a partial curve says about a trial's final loss."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np


class Curve:
    """A trial's reports as losses: `sign` is -1 if the study maximizes, and NaN becomes inf."""

    def __init__(self, reports: Mapping[int, float], sign: float) -> None:
        ordered = sorted(reports.items())
        self.steps = [step for step, _ in ordered]
        self.losses = [math.inf if math.isnan(value) else sign * value for _, value in ordered]
        self.last_step = self.steps[-1] if ordered else -1
        self._smoothed: dict[int, float] = {}

    def covers(self, step: int) -> bool:
        return self.last_step >= step >= self.steps[0]

    def get_loss(self, step: int) -> float:
        """Return the smoothed loss at a covered `step`, interpolated between reports."""
        if step not in self._smoothed:
            index = bisect_left(self.steps, step)
            loss = self._smooth(index)
            if self.steps[index] > step and math.isfinite(previous := self._smooth(index - 1)):
                start, end = self.steps[index - 1 : index + 1]
                loss = previous + (loss - previous) * (step - start) / (end - start)
            self._smoothed[step] = loss
        return self._smoothed[step]

    def _smooth(self, index: int) -> float:
        """Return the mean finite loss over the last quarter of the steps up to report `index`."""
        if not math.isfinite(self.losses[index]):
            return self.losses[index]
        start = min(index, bisect_right(self.steps, 0.75 * self.steps[index]))
        window = [loss for loss in self.losses[start : index + 1] if math.isfinite(loss)]
        return math.fsum(loss / len(window) for loss in window)


def estimate_final_losses(curves: Sequence[Curve], losses: np.ndarray) -> np.ndarray:
    """Fill each NaN in `losses` for which there is a partial curve.

    A trial that stopped at some step is ranked, at that step, among the trials that went further,
    and gets the final loss of the same rank. The longest curves are handled first, so that their
    estimates serve the shorter ones.
    """
    estimates = losses.copy()
    rows_by_step = defaultdict(list)
    for row in np.flatnonzero(np.isnan(losses)).tolist():
        if curves[row].steps:
            rows_by_step[curves[row].last_step].append(row)
    for step, rows in sorted(rows_by_step.items(), reverse=True):
        stopped = np.array([curves[row].get_loss(step) for row in rows])
        known = np.flatnonzero(np.isfinite(estimates)).tolist()
        peers = [
            row
            for row in known
            if curves[row].covers(step) and math.isfinite(curves[row].get_loss(step))
        ]
        if peers:
            early = np.sort([curves[row].get_loss(step) for row in peers])
            excess = np.maximum(stopped - early[-1], 0)
            stopped = np.interp(stopped, early, np.sort(estimates[peers])) + excess
        estimates[rows] = stopped
    return estimates
