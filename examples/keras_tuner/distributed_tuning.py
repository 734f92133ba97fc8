"""Hyperband with a distribution strategy and `tf.data`, on a Ray cluster.

python -m hpo.workers.ray.loopback  # or any cluster; it prints an `export` line to run first
HPO_RAY=$HEAD python distributed_tuning.py
"""

import keras
import numpy as np
import tensorflow as tf

import hpo.keras_tuner as keras_tuner

rng = np.random.default_rng(0)
images = rng.random((240, 8, 8, 1), dtype="float32")
labels = (images[:, :4].mean(axis=(1, 2, 3)) > images[:, 4:].mean(axis=(1, 2, 3))).astype("int32")
training, validation = (images[:192], labels[:192]), (images[192:], labels[192:])


def build_model(hp):
    convolution = keras.layers.Conv2D(hp.Int("filters", 2, 16), 3, activation="relu")
    output = keras.layers.Dense(2, "softmax")
    model = keras.Sequential([keras.Input((8, 8, 1)), convolution, keras.layers.Flatten(), output])
    model.compile(
        hp.Choice("optimizer", ["adam", "sgd"]),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model


tuner = keras_tuner.Hyperband(
    build_model,
    "val_accuracy",
    max_epochs=2,
    factor=2,
    distribution_strategy=tf.distribute.MirroredStrategy(),
    overwrite=True,
    directory="results",
    project_name="distributed",
)
tuner.search(
    tf.data.Dataset.from_tensor_slices(training).shuffle(192).batch(32).repeat(),
    steps_per_epoch=6,
    validation_data=tf.data.Dataset.from_tensor_slices(validation).batch(48),
    callbacks=[keras.callbacks.EarlyStopping("val_accuracy")],
)
best_model = tuner.get_best_models()[0]
