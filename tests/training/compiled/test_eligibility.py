"""Which fits run in Keras' own loop, and the reason that is reported."""

import keras
import keras_tuner
import numpy as np
import pytest
import tensorflow as tf
from keras import callbacks
from keras_tuner.src.engine.tuner_utils import TunerCallback

from hpo.training.compiled import accelerate_fit
from hpo.training.compiled.eligibility import UnsupportedFitError, check_callbacks
from tests.training.compiled.parity import LABELS, X, create_classifier, fit_arrays


class CustomStepModel(keras.Sequential):
    def train_step(self, data):
        return super().train_step(data)


class InterruptedFitError(Exception):
    pass


def get_reason(model, x=X, y=LABELS, **arguments):
    def interrupt_fit(reason):
        raise InterruptedFitError(reason)

    with accelerate_fit(interrupt_fit), pytest.raises(InterruptedFitError) as error:
        model.fit(x, y, **arguments)
    return error.value.args[0]


def test_models_that_need_keras_fit():
    model = CustomStepModel([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    assert get_reason(model) == "a custom train_step"
    assert get_reason(create_classifier(run_eagerly=True)) == "eager execution"
    assert get_reason(create_classifier(jit_compile=True)) == "jit_compile=True"
    assert get_reason(create_classifier(steps_per_execution=2)) == "steps_per_execution above 1"
    assert get_reason(create_classifier()) is None


def test_data_that_needs_keras_fit():
    model = create_classifier()
    padded = tf.data.Dataset.range(4).map(tf.range).padded_batch(2)
    assert get_reason(model, padded, None) == "a dataset whose rows have no fixed shape"
    assert get_reason(model, (row for row in X), None) == "data of type generator"
    assert get_reason(model, tf.ragged.constant([[1], []])) == "data of type RaggedTensor"
    assert get_reason(model, np.array(["text"] * 70)) == "arrays that are not numeric"
    assert get_reason(model, shuffle="batch") == 'shuffle="batch"'


def test_keras_reports_invalid_data():
    with accelerate_fit(lambda _: None), pytest.raises(ValueError, match="cardinality"):
        fit_arrays(create_classifier(), y=LABELS[:5])


def test_batch_hooks_run_after_every_batch_and_fit_is_restored():
    reasons, batches, original_fit = [], [], keras.Model.fit
    callback = callbacks.LambdaCallback(on_train_batch_end=lambda i, logs: batches.append(i))
    with accelerate_fit(reasons.append):
        fit_arrays(create_classifier(), batch_size=35, callbacks=[callback])
    assert (reasons, batches) == (["the batch hooks of LambdaCallback"], [0, 1, 0, 1])
    assert keras.Model.fit is original_fit


def test_built_in_callbacks_are_accepted_unless_they_act_on_batches(tmp_path):
    class BatchTuner(keras_tuner.Tuner):
        def on_batch_end(self, trial, model, batch, logs=None):
            model.stop_training = True

    def create_tuner_callback(tuner_class):
        tuner = tuner_class.__new__(tuner_class)
        return TunerCallback(tuner, None)

    path = tmp_path / "model.keras"
    check_callbacks([
        callbacks.ModelCheckpoint(path), callbacks.TensorBoard(tmp_path),
        callbacks.BackupAndRestore(tmp_path), create_tuner_callback(keras_tuner.Tuner),
    ])  # fmt: skip
    for callback in (
        callbacks.ModelCheckpoint(path, save_freq=2),
        callbacks.TensorBoard(tmp_path, update_freq="batch"),
        create_tuner_callback(BatchTuner),
    ):
        with pytest.raises(UnsupportedFitError, match=f"batch hooks of {type(callback).__name__}"):
            check_callbacks([callback])
