"""Learning-rate schedules."""

import numpy as np

from hpo.data.dataset import Array

WARMUP_FRACTION = 0.15  # of a one-cycle run


def compute_learning_rates(
    steps: Array, total_steps: int, schedule: str, peak_rate: float, decay: float, epochs: float
) -> Array:
    """The rate at each of `steps`, counted from 0, in a run of `total_steps`.

    Only the `exponential` schedule reads `decay`, its factor per epoch, and `epochs`.
    """
    progress = (steps + 0.5) / total_steps
    match schedule:
        case "constant":
            factor = np.ones_like(progress)
        case "exponential":
            factor = decay ** np.floor(progress * epochs)
        case "cosine":
            factor = (1 + np.cos(np.pi * progress)) / 2
        case "one_cycle":
            factor = np.minimum(progress / WARMUP_FRACTION, (1 - progress) / (1 - WARMUP_FRACTION))
    return np.asarray(peak_rate * factor)
