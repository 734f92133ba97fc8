"""A search space, tuned training, custom objectives, and a `run_trial` override."""

import keras
import numpy as np
from keras import layers

import hpo.keras_tuner as keras_tuner

rng = np.random.default_rng(0)
images = rng.random((240, 8, 8, 1), dtype="float32")
labels = (images[:, :4].mean(axis=(1, 2, 3)) > images[:, 4:].mean(axis=(1, 2, 3))).astype("int32")
training, validation = (images[:192], labels[:192]), (images[192:], labels[192:])


def build_model(hp):
    model = keras.Sequential([layers.Flatten()])
    for index in range(hp.Int("layer_count", 1, 3)):
        units = hp.Int(f"units_{index}", 8, 32, step=8)
        model.add(layers.Dense(units, activation=hp.Choice("activation", ["relu", "tanh"])))
    if hp.Boolean("dropout"):
        model.add(layers.Dropout(0.25))
    model.add(layers.Dense(2, activation="softmax"))
    optimizer = keras.optimizers.Adam(hp.Float("learning_rate", 1e-3, 1e-1, sampling="log"))
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


tuner = keras_tuner.RandomSearch(
    build_model,
    "val_accuracy",
    max_trials=2,
    executions_per_trial=2,
    overwrite=True,
    directory="results",
    project_name="space",
)
tuner.search_space_summary()
tuner.search(*training, epochs=2, validation_data=validation)
tuner.results_summary()
best_model, second_model = tuner.get_best_models(num_models=2)
best_model.summary()
build_model(tuner.get_best_hyperparameters()[0]).fit(images, labels, epochs=1)


# Tuning the preprocessing and the training, with a metric of one's own as the objective.
class WorstError(keras.metrics.Metric):
    def __init__(self, **kwargs):
        super().__init__(name="worst_error", **kwargs)
        self.maximum = self.add_weight(shape=(), initializer="zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        errors = keras.ops.abs(keras.ops.ravel(y_pred) - keras.ops.ravel(y_true))
        self.maximum.assign(keras.ops.maximum(self.maximum, keras.ops.max(errors)))

    def result(self):
        return self.maximum


class CroppingRegressor(keras_tuner.HyperModel):
    def build(self, hp):
        size = hp.Int("image_size", 4, 8)
        model = keras.Sequential([keras.Input((size, size, 1)), layers.Flatten(), layers.Dense(1)])
        model.compile("adam", "mse", metrics=[WorstError()])
        return model

    def fit(self, hp, model, x, y, **kwargs):
        size = hp.get("image_size")
        x = x[:, :size, :size] - (0.5 if hp.Boolean("center") else 0)
        return model.fit(x, y.astype("float32"), shuffle=hp.Boolean("shuffle"), **kwargs)


objective = keras_tuner.Objective("val_worst_error", direction="min")
tuner = keras_tuner.BayesianOptimization(
    CroppingRegressor(),
    objective,
    max_trials=2,
    overwrite=True,
    directory="results",
    project_name="training",
)
tuner.search(images, labels, epochs=2, validation_split=0.2)
tuner.results_summary(1)


# Any function of the hyperparameters, without a model.
class ParabolaTuner(keras_tuner.RandomSearch):
    def run_trial(self, trial, *args, **kwargs):
        x = trial.hyperparameters.Float("x", -1, 1)
        return x * x + 1


tuner = ParabolaTuner(max_trials=20, overwrite=True, directory="results", project_name="function")
tuner.search(verbose=0)
print("best x:", tuner.get_best_hyperparameters()[0].get("x"))
