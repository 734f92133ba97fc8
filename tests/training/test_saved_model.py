"""The saved model is the scored one, or the trial fails with the cause."""

import errno
import io
import os
import subprocess
import sys

import keras
import numpy as np
import pandas as pd
import pytest

from hpo.data.memory import load_dataset_from_memory
from hpo.errors import SystemFaultError
from hpo.settings.data import DataSource
from hpo.training.keras_state import KerasState, get_keras_state, use_keras_state

PARAMS = {"epochs": 10, "learning_rate": 0.05, "batch_size": 64}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2)) * [20_000, 3] + [90_000, 2020]  # beyond the range of float16
Y = ((X[:, 0] - 90_000) / 20_000 + (X[:, 1] - 2020) / 3 + RNG.normal(0, 0.5, 400) > 0).astype(int)

BUILDER = """
import keras
import numpy as np
import tensorflow as tf
from keras.layers import Dense, Dropout, Lambda

PROJECTION = np.random.default_rng().normal(size=(2, 8)).astype("float32")

class RandomFeatures(keras.Layer):
    def build(self, shape):
        self.projection = keras.ops.convert_to_tensor(np.random.normal(size=(2, 8)), "float32")
    def call(self, x):
        return keras.ops.matmul(x, self.projection)

class Subclassed(keras.Model):
    def __init__(self, output_count, **kwargs):
        super().__init__(**kwargs)
        self.head = Dense(output_count)
    def call(self, x):
        return self.head(x)

class Scale(keras.Layer):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor
    def call(self, x):
        return x * self.factor

def project(x):
    return keras.ops.matmul(x, PROJECTION)

def squash(x):
    return keras.ops.tanh(x)

{setup}

def build(params, input_shape, outputs):
    class Local(keras.Layer):
        def call(self, x):
            return x
    x, head = keras.Input(input_shape), Dense(outputs)
    return {model}
"""
PLAIN_MODEL = "keras.Model(x, head(Dense(8, 'relu')(x)))"


@pytest.fixture(scope="module")
def data():
    return load_dataset_from_memory((X, Y), DataSource(folds=1))


def compute_test_loss(data, predictions):
    return -np.mean(np.log(predictions.probabilities[data.test, data.y[data.test]]))


@pytest.mark.parametrize(
    ("setup", "model"),
    [
        ("", "keras.Model([x], [head(x)])"),
        ("", "keras.Model({x.name: x}, {'logits': head(x)})"),
        ("", "Subclassed(outputs)"),
        ("", "keras.Sequential([x, Scale(2.0), Subclassed(4), head])"),
        ("", "keras.Model(x, head(Scale(2.0)(x + Lambda(lambda x: keras.ops.tanh(x))(x))))"),
        ("", "keras.Model(x, head(Lambda(squash)(x)))"),
        ("keras.config.set_dtype_policy('mixed_float16')", PLAIN_MODEL),
        ("keras.config.set_dtype_policy('float64')", PLAIN_MODEL),
        ("keras.config.set_image_data_format('channels_first')", PLAIN_MODEL),
    ],
)
def test_saved_builder_model_gets_the_test_score(setup, model, data, run_trial, predict_saved):
    state = get_keras_state()
    source = BUILDER.format(setup=setup, model=model)
    outcome = run_trial(data, PARAMS, source=source, metric="log_loss")
    assert outcome.ending == "finished", outcome.reason
    assert outcome.artifact.test < 0.55  # a constant prediction gets 0.69
    assert compute_test_loss(data, predict_saved(X)) == pytest.approx(
        outcome.artifact.test, rel=5e-3
    )
    assert get_keras_state() == state


def test_model_that_is_stochastic_at_inference_is_saved(data, run_trial):
    source = BUILDER.format(setup="", model="keras.Model(x, head(Dropout(0.3)(x, training=True)))")
    outcome = run_trial(data, PARAMS, source=source)
    assert outcome.artifact, outcome.reason


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ("RandomFeatures()", "does not reproduce the scored predictions"),
        ("Lambda(project)", "does not reproduce the scored predictions"),
        ("Lambda(lambda x: tf.tanh(x))", "give it a named function"),
        ("Local()", "cannot be reloaded: Could not locate class 'Local'"),
    ],
)
def test_model_that_changes_on_reload_fails_its_trial(layer, cause, data, run_trial):
    source = BUILDER.format(setup="", model=f"keras.Model(x, head({layer}(x)))")
    outcome = run_trial(data, PARAMS, source=source)
    assert (outcome.ending, outcome.validation, outcome.artifact) == ("error", None, None)
    assert cause in outcome.reason


def test_keras_settings_of_the_process_change_nothing(digits, run_trial, predict_saved):
    params, images = {"depth": 1, "filters": 2, "width": 8}, digits.data.x[:20, ..., 0]
    run_trial(digits.data, params, "cnn")
    expected = predict_saved(images).probabilities
    with use_keras_state(KerasState("float16", "mixed_bfloat16", "channels_first")):
        state = get_keras_state()
        assert run_trial(digits.data, params, "cnn").artifact
        np.testing.assert_array_equal(predict_saved(images).probabilities, expected)
        assert get_keras_state() == state


def test_failed_write_is_a_system_fault(data, run_trial, monkeypatch):
    def fail_write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("zipfile.ZipFile.writestr", fail_write)
    with pytest.raises(SystemFaultError, match="No space left"):
        run_trial(data, PARAMS)


@pytest.mark.parametrize("has_text", [False, True])
def test_large_offsets_keep_their_precision(has_text, run_trial, predict_saved):
    seconds = np.random.default_rng(0).uniform(0, 60, 400)
    frame = pd.DataFrame({"start": 1.7e9 + seconds, "end": 1.8e9 + 2 * seconds})
    if has_text:
        frame.insert(0, "site", ["north", "south"] * 200)
    data = load_dataset_from_memory(frame, DataSource(label="end", task="regression", folds=2))
    outcome = run_trial(data, PARAMS | {"epochs": 80}, metric="rmse")
    errors = (np.array(predict_saved(frame).labels) - frame["end"].to_numpy())[data.test]
    assert np.abs(errors).max() < 0.5  # float32 has steps of 128 here
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(outcome.artifact.test, abs=1e-4)


def test_wide_table_has_two_inputs(run_trial, predict_saved, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 1100))).add_prefix("x")
    for index in range(0, 1100, 100):  # the same words, with another meaning in each column
        frame.insert(index, f"text{index}", rng.choice(["a", "b", f"c{index}"], 120))
    data = load_dataset_from_memory((frame, np.arange(120) % 2), DataSource(folds=1))
    outcome = run_trial(data, {"epochs": 1}, metric="log_loss")
    assert compute_test_loss(data, predict_saved(frame)) == pytest.approx(
        outcome.artifact.test, 1e-4
    )
    inputs = keras.saving.load_model(tmp_path / "model.keras").input
    assert {name: tensor.shape[1] for name, tensor in inputs.items()} == {
        "numbers": 1100,
        "text": 11,
    }


JAX_CALLER = """
import sys
from pathlib import Path
import keras, numpy as np, pandas as pd
from hpo.data.inputs import read_inputs
from hpo.export.saved_model import write_saved_model
from hpo.training.archive import load_model
from hpo.training.prediction import predict, read_schema

path = Path("model.keras")
model, schema = load_model(path), read_schema(path)
predictions = predict(model, schema, read_inputs(pd.read_pickle("frame.pickle"), schema))
write_saved_model(lambda: model, Path("served"), False)
assert keras.config.backend() == "jax"
np.save(sys.stdout.buffer, predictions.probabilities)
"""


def test_caller_with_the_jax_back_end_predicts_and_exports(run_trial, predict_saved, tmp_path):
    frame = pd.DataFrame({"income": X[:, 0], "color": np.where(Y, "red", "blue")})
    frame.to_pickle(tmp_path / "frame.pickle")
    run_trial(load_dataset_from_memory((frame, Y), DataSource(folds=1)), PARAMS)
    process = subprocess.run(
        [sys.executable, "-c", JAX_CALLER],
        cwd=tmp_path,
        env=os.environ | {"KERAS_BACKEND": "jax"},
        capture_output=True,
    )
    assert process.returncode == 0, process.stderr.decode()
    expected = predict_saved(frame).probabilities
    np.testing.assert_allclose(np.load(io.BytesIO(process.stdout)), expected, atol=1e-6)
    assert (tmp_path / "served" / "saved_model.pb").exists()
