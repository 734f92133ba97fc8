"""Small data, and the comparison of a fused fit with Keras' own."""

import contextlib
import warnings

import keras
import numpy as np

from hpo.training.compiled import accelerate_fit

RNG = np.random.default_rng(0)
X = RNG.normal(size=(70, 6))
LABELS = RNG.integers(3, size=70)
TARGETS = RNG.normal(size=70)
WEIGHTS = RNG.uniform(0.5, 2, size=70)
TOKENS = RNG.integers(12, size=(70, 5))


def create_classifier(*hidden, optimizer="adam", metrics=("accuracy",), **options):
    model = keras.Sequential([*hidden, keras.layers.Dense(3, activation="softmax")])
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=list(metrics), **options)
    return model


def fit_arrays(model, x=X, y=LABELS, **arguments):
    return model.fit(x, y, **{"epochs": 2, "batch_size": 16, "verbose": 0} | arguments)


def get_state(model):
    """Every variable that a fit may change: weights, random seeds, optimizer slots and metrics."""
    variables = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
    return [(variable.path, variable.numpy()) for variable in variables]


def assert_same_as_keras(create_model, train):
    """Runs `train(create_model())` with and without the fused loop, and returns the history."""
    reasons, results = [], []
    for context in (contextlib.nullcontext(), accelerate_fit(reasons.append)):
        keras.utils.clear_session(free_memory=False)
        keras.utils.set_random_seed(0)
        model = create_model()
        with context, warnings.catch_warnings(action="ignore", category=UserWarning):
            results.append((train(model), get_state(model)))
    (expected, expected_state), (actual, actual_state) = results
    assert set(reasons) == {None}
    assert (actual.epoch, actual.params) == (expected.epoch, expected.params)
    assert list(actual.history) == list(expected.history)
    for name, values in expected.history.items():
        assert type(actual.history[name][0]) is type(values[0])
        np.testing.assert_allclose(actual.history[name], values, 2e-5, 1e-6, err_msg=name)
    for (_, value), (path, expected_value) in zip(actual_state, expected_state, strict=True):
        tolerance = 1e-4 * np.abs(expected_value).max() * (expected_value.dtype.kind == "f")
        np.testing.assert_allclose(value, expected_value, rtol=0, atol=tolerance, err_msg=path)
    return actual
