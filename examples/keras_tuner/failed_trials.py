"""Retrying a trial, skipping one, and ending the search."""

import keras

import hpo.keras_tuner as keras_tuner


class SizeModel(keras_tuner.HyperModel):
    """Its score is its parameter count. A model with over 100 parameters raises `error_class`."""

    def __init__(self, error_class):
        super().__init__()
        self.error_class = error_class

    def build(self, hp):
        dense = keras.layers.Dense(hp.Int("units", 5, 15, step=5))
        model = keras.Sequential([keras.Input((8,)), dense])
        if model.count_params() > 100:
            raise self.error_class(f"The model has {model.count_params()} parameters.")
        return model

    def fit(self, hp, model, **kwargs):
        return float(model.count_params())


def search_grid(error_class):
    tuner = keras_tuner.GridSearch(
        SizeModel(error_class),
        max_retries_per_trial=2,
        max_consecutive_failed_trials=4,
        overwrite=True,
        directory="results",
        project_name=error_class.__name__,
    )
    tuner.search()
    tuner.results_summary()
    return tuner


retried = search_grid(ValueError)
skipped = search_grid(keras_tuner.errors.FailedTrialError)
try:
    search_grid(keras_tuner.errors.FatalError)
except keras_tuner.errors.FatalError as error:
    fatal_message = str(error)
    print("The search ended:", fatal_message)
