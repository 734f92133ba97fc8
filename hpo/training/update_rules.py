"""An optimizer's parameters as the coefficients of one of four update rules."""

import numpy as np

from hpo.data.dataset import Array
from hpo.space.parameters import Training

EPSILON = 1e-7  # Keras' defaults
_RMSPROP_RHO = 0.9


def get_update_rule(params: Training) -> tuple[str, float, float]:
    """The algorithm, its momentum or Adam's beta_1, and its decay of squared gradients."""
    momentum = params.optimizer_momentum
    match params.optimizer:
        case "sgd" | "momentum":
            return "momentum" if momentum > 0 else "sgd", momentum, 0.0
        case "rmsprop":
            return "rmsprop", momentum, _RMSPROP_RHO
        case "adam" | "adamw":
            return "adam", momentum, params.beta_2


def compute_step_sizes(params: Training, rates: Array, steps: Array) -> Array:
    """`rates` with Adam's bias correction, which is cheaper here than in a compiled step."""
    if not params.optimizer.startswith("adam"):
        return rates
    first, second = params.momentum ** (steps + 1), params.beta_2 ** (steps + 1)
    return np.asarray(rates * np.sqrt(1 - second) / (1 - first))
