"""Ridge and logistic regression on one fold, fitted by L-BFGS."""

from collections import deque
from collections.abc import Callable

import numpy as np

from hpo.data.dataset import Array, Dataset, Fold, iterate_blocks
from hpo.training.calibration import compute_log_softmax

_MAX_FEATURES, _MAX_OUTPUTS = 2000, 100
_MAX_VALUES = 1_500_000  # of the features and outputs in one fit
_MIN_ROWS = 2000
# Beside the summed loss, as `alpha` in scikit-learn.
_PENALTIES = (3000.0, 300.0, 30.0, 3.0, 0.3, 0.03, 0.003)
_MAX_ITERATIONS = 40
_TOLERANCE = 1e-4  # the relative decrease of the loss in one iteration
_PINBALL_SMOOTHING = 0.01  # in standard deviations of the target

type _Loss = Callable[[Array], tuple[float, Array]]  # the value and its gradient


def is_affordable(feature_count: int, output_count: int) -> bool:
    return feature_count <= _MAX_FEATURES and output_count <= _MAX_OUTPUTS


def estimate_fit_seconds(row_count: int, feature_count: int) -> float:
    """Of the iterations and of inverting the Hessian, on one core."""
    return 4e-8 * min(row_count * feature_count, _MAX_VALUES) + 6e-11 * feature_count**3


class LinearProblem:
    """One fold's features and loss. The last feature is the constant 1."""

    def __init__(self, data: Dataset, fold: Fold, quantile_level: float | None) -> None:
        self._data, self._fold, self._level = data, fold, quantile_level
        self._max_rows = max(_MIN_ROWS, _MAX_VALUES // (data.x[0].size + 10 * data.schema.outputs))
        rows = self._sample_rows(fold.train)
        self._features = self._scale_features(data.x[rows])
        self._loss = self._create_loss(rows)
        # Estimates the Hessian, so that correlated features do not slow the optimizer.
        curvature = 0.1 if data.schema.classes else 1.0
        self._hessian = curvature * (self._features.T @ self._features).astype(np.float64)

    def choose_penalty(self) -> tuple[float, Array]:
        """The penalty with the lowest validation loss, and its coefficients."""
        rows = self._sample_rows(self._fold.validation)
        features, compute_loss = self._scale_features(self._data.x[rows]), self._create_loss(rows)
        fits: list[tuple[float, float, Array]] = []
        for penalty in _PENALTIES:
            coefficients = self.fit_model(penalty, fits[-1][2] if fits else None)
            fits.append((compute_loss(features @ coefficients)[0], penalty, coefficients))
            if fits[2:] and fits[-1][0] > fits[-2][0]:  # weaker penalties converge more slowly
                break
        return min(fits, key=lambda fit: fit[0])[1:]

    def fit_model(self, penalty: float, start: Array | None = None) -> Array:
        features = self._features
        penalties = np.r_[np.full(features.shape[1] - 1, penalty), 0][:, None]

        def compute_loss(coefficients: Array) -> tuple[float, Array]:
            # The transposes make the outputs column-major, which NumPy reduces faster.
            loss, gradient = self._loss((coefficients.T.astype(np.float32) @ features.T).T)
            shrinkage = penalties * coefficients
            return loss + np.vdot(shrinkage, coefficients) / 2, features.T @ gradient + shrinkage

        inverse_hessian = np.linalg.inv(self._hessian + np.diagflat(penalties))
        if start is None:
            start = np.zeros((features.shape[1], self._data.schema.outputs))
        return _minimize_loss(compute_loss, start, inverse_hessian).astype(np.float32)

    def predict_validation_rows(self, coefficients: Array) -> Array:
        data, scaling = self._data, self._fold.scaling
        blocks = iterate_blocks(data.x, self._fold.validation)
        outputs = np.concatenate([self._scale_features(block) @ coefficients for block in blocks])
        if data.schema.has_exclusive_classes:
            return np.asarray(np.exp(compute_log_softmax(outputs)))
        if data.schema.is_multi_label:
            return np.asarray(np.exp(-np.logaddexp(0, -outputs)))
        return np.asarray(outputs * scaling.target_spread + scaling.target_center)

    def _sample_rows(self, rows: Array) -> Array:
        return np.random.default_rng(0).choice(rows, min(len(rows), self._max_rows), replace=False)

    def _scale_features(self, x: Array) -> Array:
        scaling = self._fold.scaling
        features = np.ones((len(x), x[0].size + 1), np.float32)
        features[:, :-1] = (x * scaling.scale + scaling.offset).reshape(len(x), -1)
        features[np.isnan(features)] = 0
        return features

    def _create_loss(self, rows: Array) -> _Loss:
        """The loss of the outputs in `rows`, summed."""
        data, scaling, level = self._data, self._fold.scaling, self._level
        schema, y = data.schema, data.y[rows].reshape(len(rows), -1)
        if schema.has_exclusive_classes:
            y = y == np.arange(schema.outputs)
        targets = np.asfortranarray((y - scaling.target_center) / scaling.target_spread, np.float32)
        weights = data.get_weights(rows)
        weights = np.ones(len(rows), np.float32) if weights is None else weights / weights.mean()

        def compute_loss(outputs: Array) -> tuple[float, Array]:
            losses: Array
            gradient: Array
            if schema.has_exclusive_classes:
                logarithms = compute_log_softmax(outputs)
                losses, gradient = -targets * logarithms, np.exp(logarithms) - targets
            elif schema.is_multi_label:
                softplus = np.logaddexp(0, outputs)
                losses, gradient = (
                    softplus - targets * outputs,
                    np.exp(outputs - softplus) - targets,
                )
            elif level is None:
                gradient = outputs - targets
                losses = gradient**2 / 2
            else:
                errors = outputs - targets
                magnitudes = np.sqrt(errors**2 + _PINBALL_SMOOTHING**2)
                losses = magnitudes + (1 - 2 * level) * errors
                gradient = errors / magnitudes + (1 - 2 * level)
            return float((weights @ losses).sum()), gradient * weights[:, None]

        return compute_loss


def _minimize_loss(compute_loss: _Loss, point: Array, inverse_hessian: Array) -> Array:
    """L-BFGS with a preconditioner, which SciPy's lacks, and a backtracking line search."""
    history: deque[tuple[Array, Array, float]] = deque(maxlen=10)
    loss, gradient = compute_loss(point)
    for _ in range(_MAX_ITERATIONS):
        step, factors = -gradient, []
        for move, change, product in reversed(history):
            factors.append(np.vdot(move, step) / product)
            step = step - factors[-1] * change
        step = inverse_hessian @ step
        for (move, change, product), factor in zip(history, reversed(factors), strict=True):
            step = step + (factor - np.vdot(change, step) / product) * move
        for _ in range(_MAX_ITERATIONS):
            next_loss, next_gradient = compute_loss(point + step)
            if next_loss <= loss + 0.1 * np.vdot(gradient, step):
                break
            step = step / 2
        change, point = next_gradient - gradient, point + step
        product = float(np.vdot(step, change))
        if not (product > 0 and loss - next_loss > _TOLERANCE * loss):
            break
        history.append((step, change, product))
        loss, gradient = next_loss, next_gradient
    return point
