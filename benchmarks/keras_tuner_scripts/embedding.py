"""An embedding model on synthetic texts, in which each of 5 topics has its own word counts."""

import sys

import keras
import keras_tuner as kt
import numpy as np
from keras import layers

seed = int(sys.argv[1])
keras.utils.set_random_seed(seed)
rng = np.random.default_rng(0)
frequencies = rng.lognormal(sigma=0.25, size=(5, 5000)) / np.arange(10, 5010)
frequencies /= frequencies.sum(axis=1, keepdims=True)
labels = rng.permutation(np.arange(25_000) % 5)
texts = np.empty((25_000, 100), "int32")
for topic in range(5):
    texts[labels == topic] = rng.choice(5000, (5000, 100), p=frequencies[topic])
x, y, x_test, y_test = texts[:20_000], labels[:20_000], texts[20_000:], labels[20_000:]


def build_model(hp):
    model = keras.Sequential([keras.Input((100,), dtype="int32")])
    model.add(layers.Embedding(5000, hp.Choice("dimensions", [16, 32, 64])))
    model.add(layers.GlobalAveragePooling1D())
    model.add(layers.Dense(hp.Int("units", 16, 64, step=16), activation="relu"))
    model.add(layers.Dense(5, activation="softmax"))
    learning_rate = hp.Float("learning_rate", 3e-4, 1e-2, sampling="log")
    model.compile(
        keras.optimizers.Adam(learning_rate),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model


tuner = kt.RandomSearch(build_model, "val_accuracy", max_trials=6, seed=seed, directory="results")
tuner.search(x, y, epochs=3, validation_split=0.2)
predictions = tuner.get_best_models()[0].predict(x_test, batch_size=1000, verbose=0)
print("test accuracy:", np.mean(predictions.argmax(axis=1) == y_test))
