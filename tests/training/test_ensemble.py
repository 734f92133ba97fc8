import io

import keras
import numpy as np
import pandas as pd
import pytest

from hpo.data.memory import load_dataset_from_memory
from hpo.settings.data import DataSource
from hpo.training.ensemble_archive import join_archives
from hpo.training.ensemble_selection import list_ensemble_weights, mix_outputs

CUSTOM_LAYER = """
import keras

class Gain(keras.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=shape[1:], initializer="normal")

    def call(self, x):
        return x * self.gain

def build(params, input_shape, outputs):
    inputs = {name: keras.Input(shape, name=name) for name, shape in input_shape.items()}
    shared = keras.layers.Dense(params["width"], activation="relu")
    x = keras.layers.Concatenate()([shared(values) for values in inputs.values()])
    return keras.Model(inputs, keras.layers.Dense(outputs)(Gain()(x)))
"""


def create_offset_table(rng):
    """Inputs and outputs in float64, a vocabulary, and a column with a layer's name."""
    seconds = rng.uniform(0, 60, 100)
    frame = pd.DataFrame({"ensemble_0": 1.7e9 + seconds, "site": ["north", "south"] * 50})
    return frame, 1.8e9 + 2 * seconds, "rmse", None


def create_named_inputs(rng):
    x = {name: rng.normal(size=(100, 3)) for name in ("right", "left")}
    return x, (x["right"] > x["left"]).astype(int), "log_loss", CUSTOM_LAYER


@pytest.mark.parametrize("create_case", [create_offset_table, create_named_inputs])
def test_joined_archive_outputs_the_weighted_sum(create_case, run_trial, predict_saved, tmp_path):
    x, y, metric, source = create_case(np.random.default_rng(0))
    data = load_dataset_from_memory((x, y), DataSource(folds=1))
    artifacts = [
        run_trial(data, {"epochs": 1, "width": 4}, "mlp", source, metric=metric, seed=seed).artifact
        for seed in range(3)
    ]
    outputs = [np.load(io.BytesIO(artifact.test_outputs)) for artifact in artifacts]
    weights = np.array([0.6, 0.3, 0.1], outputs[0].dtype)
    archive = join_archives([artifact.archive for artifact in artifacts], weights, None)
    (tmp_path / "model.keras").write_bytes(archive)
    predictions = predict_saved(x)
    actual = predictions.probabilities if source else np.array(predictions.labels)[:, None]
    expected = np.tensordot(weights, outputs, 1)
    np.testing.assert_allclose(actual[data.test], expected, rtol=0, atol=1e-4)
    assert np.abs(expected - np.tensordot(weights[::-1], outputs, 1)).max() > 1e-3
    if not source:  # a user may save it again
        keras.saving.load_model(tmp_path / "model.keras").save(tmp_path / "copy.keras")
        columns = {name: x[name].to_numpy() for name in x}
        copied = keras.saving.load_model(tmp_path / "copy.keras").predict_on_batch(columns)
        np.testing.assert_array_equal(copied, actual)


def test_selection_cancels_errors_within_the_size_limit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    data = load_dataset_from_memory((x, x.sum(1)), DataSource(folds=2))
    y = data.y[data.validation_rows, None]
    error = rng.normal(size=y.shape)
    outputs = [y + error, y + 10 * error, y - 1.5 * error, y + rng.normal(size=y.shape) * 1.5]
    best = list_ensemble_weights(outputs[:3], data, "rmse", [5, 1, 6], None)[0]
    np.testing.assert_allclose(mix_outputs(outputs[:3], best), y, atol=1e-9)
    np.testing.assert_array_equal(best, [0.6, 0, 0.4])
    limited = list_ensemble_weights(outputs, data, "rmse", [5, 1, 6, 5], 10)
    assert {tuple(np.flatnonzero(weights)) for weights in limited} == {(0, 3)}
    # The greedy path never leaves the exact second candidate.
    blends = list_ensemble_weights([y + error, y], data, "rmse", [1, 1], None)
    np.testing.assert_array_equal(blends, [[0.25, 0.75], [0.5, 0.5], [0.75, 0.25]])
