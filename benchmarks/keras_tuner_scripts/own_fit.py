"""Dense networks on MNIST with a callback after every batch, which only `fit` itself runs."""

import sys

import keras
import keras_tuner as kt
import numpy as np
from keras import layers

seed = int(sys.argv[1])
keras.utils.set_random_seed(seed)
with np.load(sys.argv[2]) as mnist:
    x, y = mnist["x_train"][:20_000].astype("float32") / 255, mnist["y_train"][:20_000]
    x_test, y_test = mnist["x_test"].astype("float32") / 255, mnist["y_test"]


class LearningRateDecay(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if batch % 100 == 99:
            self.model.optimizer.learning_rate *= 0.9


def build_model(hp):
    model = keras.Sequential([keras.Input((28, 28)), layers.Flatten()])
    activation = hp.Choice("activation", ["relu", "tanh"])
    for index in range(hp.Int("layer_count", 1, 3)):
        model.add(layers.Dense(hp.Int(f"units_{index}", 32, 256, step=32), activation=activation))
    if hp.Boolean("dropout"):
        model.add(layers.Dropout(0.25))
    model.add(layers.Dense(10, activation="softmax"))
    learning_rate = hp.Float("learning_rate", 3e-4, 1e-2, sampling="log")
    model.compile(
        keras.optimizers.Adam(learning_rate),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model


tuner = kt.RandomSearch(build_model, "val_accuracy", max_trials=6, seed=seed, directory="results")
tuner.search(x, y, epochs=3, validation_split=0.2, callbacks=[LearningRateDecay()])
predictions = tuner.get_best_models()[0].predict(x_test, batch_size=1000, verbose=0)
print("test accuracy:", np.mean(predictions.argmax(axis=1) == y_test))
