"""A Gaussian process with a Matérn 5/2 kernel and one length scale for each parameter."""

import math

import numpy as np

_MIN_LOG_NOISE = math.log(1e-8)
LENGTH_SCALE_PRIOR = 0.45  # the median, as a share of the diagonal of the unit cube
LENGTH_SCALE_DEVIATION = 0.7
FIT_STEP_COUNT = 14


def compute_squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    distances: np.ndarray = left @ (-2 * right.T)
    distances += np.einsum("ij,ij->i", left, left)[:, None]
    distances += np.einsum("ij,ij->i", right, right)
    np.maximum(distances, 0, out=distances)
    return distances


def _compute_kernel(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the correlations, and -2 times their derivative by the squared distance."""
    scaled = 5 * compute_squared_distances(left, right)
    radius = np.sqrt(scaled)
    decay = np.exp(-radius)
    linear = (1 + radius) * decay
    return linear + scaled * decay / 3, 5 / 3 * linear


def _invert_triangular(lower: np.ndarray) -> np.ndarray:
    """Invert a lower triangular matrix by blocks, which is faster than NumPy's general inverse."""
    if len(lower) <= 32:
        return np.linalg.inv(lower)
    half = len(lower) // 2
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = top = _invert_triangular(lower[:half, :half])
    inverse[half:, half:] = bottom = _invert_triangular(lower[half:, half:])
    inverse[half:, :half] = -bottom @ lower[half:, :half] @ top
    return inverse


class GaussianProcess:
    """The posterior for `targets`, which has one column for each output.

    The outputs share the hyperparameters; each has its own constant mean and amplitude.
    `hyperparameters` has the log length scales, followed by the log ratio of noise to amplitude.
    `feature_columns` maps each feature to the index of its length scale. The variance is reduced
    at `pending` features as if they had been observed at their predicted mean. Features beyond
    those of `feature_columns` enter linearly, so their effect extrapolates.
    """

    def __init__(
        self,
        features: np.ndarray,
        targets: np.ndarray,
        feature_columns: np.ndarray,
        hyperparameters: np.ndarray,
        pending: np.ndarray | None = None,
    ) -> None:
        count = len(features)
        self._feature_columns = feature_columns
        self._scales = np.exp(-hyperparameters[feature_columns])
        self._noise = math.exp(hyperparameters[-1])
        self._inputs, self._trends = self._split_features(
            features if pending is None else np.vstack([features, pending])
        )
        kernel, self._slopes = _compute_kernel(self._inputs, self._inputs)
        kernel += self._trends @ self._trends.T
        noise = np.full(len(kernel), self._noise)
        noise[count:] = 1e-6
        self._whitening = _invert_triangular(np.linalg.cholesky(kernel + np.diag(noise)))
        whitening = self._whitening[:count, :count]
        ones, whitened = whitening.sum(axis=1), whitening @ targets
        self._mean = ones @ whitened / (ones @ ones)
        residuals = whitened - np.outer(ones, self._mean)
        self._variance = ((residuals**2).sum(axis=0) + targets.var(axis=0) + 1e-9) / count
        self._weights = whitening.T @ residuals
        self.fitted = targets - self._noise * self._weights  # the posterior mean at `features`

    def _split_features(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(self._scales)
        return features[:, :count] * self._scales, features[:, count:]

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of each output, without the noise."""
        inputs, trends = self._split_features(features)
        kernel = _compute_kernel(inputs, self._inputs)[0] + trends @ self._trends.T
        whitened = kernel @ self._whitening.T
        explained = np.einsum("ij,ij->i", whitened, whitened)
        unexplained = np.maximum(1 + (trends**2).sum(axis=1) - explained, 1e-12)
        mean = self._mean + kernel[:, : len(self._weights)] @ self._weights
        return mean, np.sqrt(np.outer(unexplained, self._variance))

    def compute_gradient(self) -> np.ndarray:
        """Return the gradient of the log marginal likelihood by the hyperparameters."""
        weights = self._weights / np.sqrt(self._variance)
        outer = weights @ weights.T - weights.shape[1] * (self._whitening.T @ self._whitening)
        pairs = outer * self._slopes
        inputs = self._inputs
        by_feature = pairs.sum(axis=1) @ inputs**2 - (inputs * (pairs @ inputs)).sum(axis=0)
        by_noise = self._noise * np.trace(outer) / 2
        return np.append(np.bincount(self._feature_columns, by_feature), by_noise)


def get_prior_mean(dimension: int) -> np.ndarray:
    return np.append(np.full(dimension, math.log(LENGTH_SCALE_PRIOR * math.sqrt(dimension))), -4.0)


def fit_hyperparameters(
    features: np.ndarray, targets: np.ndarray, feature_columns: np.ndarray
) -> np.ndarray:
    """Return the maximum a posteriori hyperparameters under log-normal priors, found by Rprop."""
    dimension = feature_columns[-1] + 1
    prior_mean = get_prior_mean(dimension)
    prior_deviation = np.append(np.full(dimension, LENGTH_SCALE_DEVIATION), 3.0)
    hyperparameters = prior_mean.copy()
    steps, previous = 0.4 * prior_deviation, np.zeros(dimension + 1)
    for _ in range(FIT_STEP_COUNT):
        model = GaussianProcess(features, targets, feature_columns, hyperparameters)
        signs = np.sign(
            model.compute_gradient() - (hyperparameters - prior_mean) / prior_deviation**2
        )
        steps *= np.where(signs * previous < 0, 0.5, np.where(signs * previous > 0, 1.15, 1))
        hyperparameters += steps * signs
        hyperparameters[-1] = max(hyperparameters[-1], _MIN_LOG_NOISE)
        previous = signs
    return hyperparameters
