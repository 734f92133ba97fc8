"""An LSTM that reads each MNIST digit row by row."""

import sys

import keras
import keras_tuner as kt
import numpy as np
from keras import layers

seed = int(sys.argv[1])
keras.utils.set_random_seed(seed)
with np.load(sys.argv[2]) as mnist:
    x, y = mnist["x_train"][:8_000].astype("float32") / 255, mnist["y_train"][:8_000]
    x_test, y_test = mnist["x_test"].astype("float32") / 255, mnist["y_test"]


def build_model(hp):
    model = keras.Sequential([keras.Input((28, 28))])
    model.add(layers.LSTM(hp.Int("units", 16, 64, step=16)))
    model.add(layers.Dropout(hp.Float("dropout", 0, 0.5, step=0.1)))
    model.add(layers.Dense(10, activation="softmax"))
    learning_rate = hp.Float("learning_rate", 3e-4, 1e-2, sampling="log")
    model.compile(
        keras.optimizers.Adam(learning_rate),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model


tuner = kt.RandomSearch(build_model, "val_accuracy", max_trials=6, seed=seed, directory="results")
tuner.search(x, y, epochs=2, validation_split=0.2)
predictions = tuner.get_best_models()[0].predict(x_test, batch_size=1000, verbose=0)
print("test accuracy:", np.mean(predictions.argmax(axis=1) == y_test))
