"""Tuning only part of a space, fixing a value, and overriding the arguments of `compile`."""

import keras
import numpy as np

import hpo.keras_tuner as keras_tuner

rng = np.random.default_rng(0)
images = rng.random((240, 8, 8, 1), dtype="float32")
labels = (images[:, :4].mean(axis=(1, 2, 3)) > images[:, 4:].mean(axis=(1, 2, 3))).astype("int32")
training, validation = (images[:192], labels[:192]), (images[192:], labels[192:])


def build_model(hp):
    hidden = keras.layers.Dense(hp.Int("units", 8, 32, step=8, default=16), "relu")
    output = keras.layers.Dense(2, "softmax")
    model = keras.Sequential([keras.Input((8, 8, 1)), keras.layers.Flatten(), hidden, output])
    optimizer = keras.optimizers.Adam(hp.Choice("learning_rate", [1e-2, 1e-3]))
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def search_space(name, **options):
    tuner = keras_tuner.RandomSearch(
        build_model,
        "val_loss",
        max_trials=2,
        overwrite=True,
        directory="results",
        project_name=name,
        **options,
    )
    tuner.search(*training, validation_data=validation)
    return tuner


hp = keras_tuner.HyperParameters()
hp.Float("learning_rate", 1e-4, 1e-1, sampling="log")
only_rate = search_space("only_rate", hyperparameters=hp, tune_new_entries=False)

hp = keras_tuner.HyperParameters()
hp.Fixed("learning_rate", 0.005)
fixed_rate = search_space("fixed_rate", hyperparameters=hp)

recompiled = search_space(
    "recompiled", optimizer=keras.optimizers.SGD(0.1), metrics=["sparse_categorical_accuracy"]
)
