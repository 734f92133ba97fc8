"""Acquisition functions of a normal posterior over losses, as logarithms."""

import math

import numpy as np

_GRID = np.linspace(-20, 8, 1401)
_CDF = np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in _GRID])
_LOG_CDF = np.log(_CDF)
_LOG_IMPROVEMENT = np.log(_GRID * _CDF + np.exp(-(_GRID**2) / 2) / math.sqrt(2 * math.pi))


def _interpolate(z: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Look `z` up in `table`, and continue below its grid with the normal density's decay."""
    decay = (np.minimum(z, _GRID[0]) ** 2 - _GRID[0] ** 2) / 2
    values: np.ndarray = np.interp(z, _GRID, table) - decay
    return values


def compute_log_probability(mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Return the log probability of a value of at most 0."""
    return _interpolate(-mean / deviation, _LOG_CDF)


def compute_log_improvement(mean: np.ndarray, deviation: np.ndarray, best: float) -> np.ndarray:
    """Return the log expected improvement on `best`."""
    z = (best - mean) / deviation
    scale = deviation * np.maximum(z / _GRID[-1], 1)  # the improvement is linear above the grid
    values: np.ndarray = _interpolate(z, _LOG_IMPROVEMENT) + np.log(scale)
    return values


class HypervolumeImprovement:
    """A Monte Carlo estimate of the expected gain in the hypervolume that `losses` dominate.

    It averages over random rays from a reference point (hypervolume scalarization).
    """

    def __init__(self, losses: np.ndarray, rng: np.random.Generator) -> None:
        is_dominated = (
            (losses[:, None] >= losses).all(axis=2) & (losses[:, None] > losses).any(axis=2)
        ).any(axis=1)
        front = losses[~is_dominated]
        extent = np.maximum(np.ptp(front, axis=0), 0.5)
        self._reference = front.max(axis=0) + 0.2 * extent
        self._rays = np.abs(rng.standard_normal((64, losses.shape[1])))
        self._rays *= extent / np.linalg.norm(self._rays, axis=1, keepdims=True)
        self._noise = rng.standard_normal(self._rays.shape)
        lengths = self._measure_lengths(losses, np.zeros_like(losses))
        self._best = lengths.max(axis=0)
        self.leaders = rng.permutation(np.unique(lengths.argmax(axis=0)))

    def _measure_lengths(self, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        gaps = (self._reference - mean).T[:, :, None]
        gaps = gaps + deviation.T[:, :, None] * self._noise.T[:, None]
        lengths: np.ndarray = (gaps / self._rays.T[:, None]).min(axis=0)
        return lengths

    def compute_log_improvement(self, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        lengths, power = self._measure_lengths(mean, deviation), mean.shape[1]
        gains = (np.maximum(lengths, self._best) ** power - self._best**power).mean(axis=1)
        # Where no draw improves, the nearest miss still gives the optimizer a direction.
        values: np.ndarray = np.log(gains + 1e-9) + np.minimum(
            (lengths - self._best).max(axis=1), 0
        )
        return values
