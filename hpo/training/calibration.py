"""Calibration: an affine map of the logits that makes the softmax match observed frequencies.

Label smoothing, class weights, the mse loss and short training all bias a network's softmax.
"""

import math
from dataclasses import dataclass

import numpy as np

from hpo.data.dataset import Array

_MIN_LOGIT_SCALE, _MAX_LOGIT_SCALE = 0.01, 20.0
_MAX_LOGITS = 200_000  # larger validation sets are subsampled
_MAX_BIASED_CLASSES = 256  # a Newton step is quadratic in the number of biases
_MAX_ITERATIONS = 30
_TOLERANCE = 1e-2  # nats, summed over the rows
_RIDGE = 0.1  # on each bias, so that a class without rows keeps a finite one


@dataclass(frozen=True)
class Calibration:
    """Probabilities are `softmax(scale * logits + bias)`."""

    scale: float
    bias: Array

    def compute_probabilities(self, logits: Array) -> Array:
        return np.asarray(np.exp(compute_log_softmax(self.scale * logits + self.bias)), np.float32)


def compute_log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))


def fit_calibration(
    logits: Array, labels: Array, class_weights: Array, fits_biases: bool = True
) -> Calibration:
    """Temperature scaling on held-out rows, after dividing out the loss's `class_weights`.

    A bias for each class is added only where the Bayesian information criterion supports it, so
    few rows or a well-trained network get one fitted parameter, which changes no label.
    Without `fits_biases`, the preferences of a custom loss or of sample weights are kept.
    """
    class_count = logits.shape[1]
    rows = np.random.default_rng(0).permutation(len(labels))[
        : max(1000, _MAX_LOGITS // class_count)
    ]
    prior_correction = -np.log(class_weights, dtype=np.float64)
    # Column-major, because NumPy reduces over few classes much faster in that order.
    corrected, labels = np.asfortranarray(logits[rows] + prior_correction), labels[rows]
    # One pseudo-row with the overall class frequencies keeps the scale finite on separable data.
    frequencies = np.bincount(labels, minlength=class_count) / len(labels)
    smoothing = 1 / (len(labels) + 1)
    targets = np.full_like(corrected, smoothing * frequencies)
    targets[np.arange(len(labels)), labels] += 1 - smoothing

    parameters, loss = _minimize_cross_entropy(corrected, targets, np.ones(1))
    bias = np.zeros(class_count)
    if fits_biases and class_count <= _MAX_BIASED_CLASSES:
        biased, biased_loss = _minimize_cross_entropy(corrected, targets, np.r_[parameters, bias])
        if loss - biased_loss > (class_count - 1) / 2 * math.log(len(labels)):
            parameters, bias = biased, biased[1:]
    scale = float(parameters[0])
    return Calibration(scale, scale * prior_correction + bias)


def _minimize_cross_entropy(logits: Array, targets: Array, start: Array) -> tuple[Array, float]:
    """Newton's method on `[scale]` or `[scale, *biases]`. Returns the minimum and its loss."""

    def evaluate_loss(parameters: Array) -> tuple[float, Array]:
        scale, bias = parameters[0], parameters[1:]
        log_probabilities = compute_log_softmax(scale * logits + (bias if len(bias) else 0))
        penalty = _RIDGE / 2 * (bias @ bias)
        return float(penalty - np.sum(targets * log_probabilities)), np.exp(log_probabilities)

    parameters = start
    loss, probabilities = evaluate_loss(parameters)
    for _ in range(_MAX_ITERATIONS):
        gradient, hessian = _compute_derivatives(logits, targets, probabilities, parameters[1:])
        step = np.linalg.solve(hessian, gradient)
        # At a bound the scale stays there, and the biases take the step that is best beside it.
        bounded = np.clip(parameters[0] - step[0], _MIN_LOGIT_SCALE, _MAX_LOGIT_SCALE)
        step[0] = parameters[0] - bounded
        step[1:] = np.linalg.solve(hessian[1:, 1:], gradient[1:] - hessian[1:, 0] * step[0])
        if gradient @ step < _TOLERANCE:
            break
        for _ in range(_MAX_ITERATIONS):
            next_loss, probabilities = evaluate_loss(parameters - step)
            if next_loss <= loss:
                break
            step /= 2
        parameters, loss = parameters - step, next_loss
    return parameters, loss


def _compute_derivatives(
    logits: Array, targets: Array, probabilities: Array, bias: Array
) -> tuple[Array, Array]:
    """The gradient and the Hessian of the loss with respect to `[scale, *bias]`."""
    errors = probabilities - targets
    centered = logits - (probabilities * logits).sum(1, keepdims=True)
    weighted = probabilities * centered
    gradient, hessian = np.empty(1 + len(bias)), np.empty((1 + len(bias), 1 + len(bias)))
    gradient[0], hessian[0, 0] = np.sum(errors * logits), np.sum(weighted * centered) + 1e-6
    if len(bias):
        gradient[1:] = errors.sum(0) + _RIDGE * bias
        hessian[0, 1:] = hessian[1:, 0] = weighted.sum(0)
        hessian[1:, 1:] = np.diag(probabilities.sum(0) + _RIDGE) - probabilities.T @ probabilities
    return gradient, hessian
