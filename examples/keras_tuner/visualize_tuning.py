"""Conditional scopes, with each trial logged for `tensorboard --logdir results/logs`."""

import keras
import numpy as np
from keras import layers

import hpo.keras_tuner as keras_tuner

rng = np.random.default_rng(0)
images = rng.random((240, 8, 8, 1), dtype="float32")
labels = (images[:, :4].mean(axis=(1, 2, 3)) > images[:, 4:].mean(axis=(1, 2, 3))).astype("int32")
training, validation = (images[:192], labels[:192]), (images[192:], labels[192:])


def build_model(hp):
    hidden = inputs = keras.Input((8, 8, 1))
    family = hp.Choice("family", ["mlp", "cnn"])
    with hp.conditional_scope("family", ["cnn"]):
        if family == "cnn":
            hidden = layers.Conv2D(hp.Int("filters", 4, 8, step=4), 3, activation="relu")(hidden)
    hidden = layers.Flatten()(hidden)
    with hp.conditional_scope("family", ["mlp"]):
        if family == "mlp":
            hidden = layers.Dense(hp.Int("units", 8, 32, step=8), activation="relu")(hidden)
    model = keras.Model(inputs, layers.Dense(2, activation="softmax")(hidden))
    model.compile(
        hp.Fixed("optimizer", "adam"), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    return model


tuner = keras_tuner.RandomSearch(
    build_model,
    "val_accuracy",
    max_trials=2,
    seed=3,
    overwrite=True,
    directory="results",
    project_name="visualize",
)
callbacks = [
    keras.callbacks.TensorBoard("results/logs"),
    keras.callbacks.ReduceLROnPlateau(patience=1),
]
tuner.search(*training, epochs=2, validation_data=validation, callbacks=callbacks)
