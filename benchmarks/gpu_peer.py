"""One process of Optuna with Keras' `fit` on JAX, which searches on MNIST until it is ended.

python -m benchmarks.gpu_peer SPACE search|throughput SEED DIRECTORY

It appends each epoch's time, validation accuracy and test accuracy to DIRECTORY/SEED.jsonl. The
test accuracy is null unless a search has improved on its validation accuracy.
"""

import json
import math
import sys
import time
from pathlib import Path

import keras
import numpy as np
import optuna

from benchmarks.stock import stock_arrays, stock_model
from hpo.data.load import load_dataset
from hpo.settings.data import DataSource
from hpo.space.distributions import CaseSpace
from hpo.space.reader import load_space
from hpo.training.config import Config
from hpo.training.networks import build_network

MAX_EPOCHS = 27  # for a space that leaves them to the search


def main(space_name: str, mode: str, seed: str, directory: str) -> None:
    data, is_search = load_dataset(DataSource()), mode == "search"
    train, validation, test = (
        stock_arrays(data, rows)
        for rows in (data.folds[0].train, data.folds[0].validation, data.test)
    )
    # `fit` has neither of these.
    space = load_space(space_name).remove_parameters("adversarial", "recalibrate")
    log_file = Path(directory, f"{seed}.jsonl").open("a", buffering=1)  # noqa: SIM115
    best_accuracy = 0.0

    def run_trial(trial: optuna.Trial) -> float:
        def on_epoch_end(epoch: int, logs: dict[str, float]) -> None:
            nonlocal best_accuracy
            accuracy, test_accuracy = logs["val_categorical_accuracy"], None
            if is_search and accuracy > best_accuracy:
                best_accuracy = accuracy
                test_accuracy = model.evaluate(*test, batch_size=1000, verbose=0)[1]
            print(json.dumps([time.time(), accuracy, test_accuracy]), file=log_file)
            trial.report(accuracy, epoch + 1)
            if is_search and trial.should_prune():
                raise optuna.TrialPruned

        keras.backend.clear_session()
        params = {"epochs": MAX_EPOCHS} | CaseSpace(space).suggest_config(trial)
        config = Config(model=space.model, params=params)
        epochs, batch_size = int(config.training.epochs), config.training.batch_size
        steps = epochs * math.ceil(len(train[0]) / batch_size)
        network = build_network(config, data.schema)
        model = stock_model(network, config.training, steps, metrics=["categorical_accuracy"])
        callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=on_epoch_end)]
        options = {"validation_data": validation, "validation_batch_size": 1000, "verbose": 0}
        history = model.fit(*train, batch_size, epochs, callbacks=callbacks, **options).history
        return float(np.max(history["val_categorical_accuracy"]))

    journal = optuna.storages.journal.JournalFileBackend(f"{directory}/journal.log")
    sampler_class = optuna.samplers.TPESampler if is_search else optuna.samplers.RandomSampler
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    optuna.create_study(
        storage=optuna.storages.JournalStorage(journal),
        sampler=sampler_class(seed=int(seed)),
        pruner=optuna.pruners.SuccessiveHalvingPruner(1, reduction_factor=3),
        study_name="peer",
        direction="maximize",
        load_if_exists=True,
    ).optimize(run_trial)


if __name__ == "__main__":
    main(*sys.argv[1:])
