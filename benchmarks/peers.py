"""The tuners that hpo is compared with, on hpo's `mlp` space and split.

python -m benchmarks.peers PEER '{"data": "mnist"}' SEED DIRECTORY

Each runs until it is ended, and logs in DIRECTORY every epoch that beats its best validation score.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from benchmarks.stock import stock_arrays, stock_model
from hpo.data.load import load_dataset
from hpo.objectives.space_problem import get_base_epochs
from hpo.search.declared.rungs import round_length
from hpo.settings.data import DataSource
from hpo.space.domains import Choice, Domain
from hpo.space.parameters import Params, Value
from hpo.space.reader import load_space
from hpo.training.config import Config
from hpo.training.networks import build_network
from hpo.training.recalibration import recalibrate

SPACE = load_space("mlp")
SWITCH = Choice((False, True))
REGULARIZERS_OFF = {"keep_prob": 1.0, "input_keep_prob": 1.0, "input_noise": 0.0, "adversarial": 0}


class Problem:
    def __init__(self, source: DataSource, directory: Path) -> None:
        self._data = load_dataset(source)
        fold = self._data.folds[0]
        self._train, self._validation, self._test = (
            stock_arrays(self._data, rows)
            for rows in (fold.train, fold.validation, self._data.test)
        )
        # 9 on 55,000 rows, and more on fewer.
        self.epochs = round(round_length(2.25 * get_base_epochs("mlp", self._data.metadata)))
        self._log = directory / f"{os.getpid()}.jsonl"
        self._best = 0.0

    def build(self, params: Params) -> keras.Model:
        config = Config(model="mlp", params=params | {"epochs": self.epochs})
        steps = self.epochs * math.ceil(len(self._train[0]) / config.training.batch_size)
        network = build_network(config, self._data.schema)
        model = stock_model(network, config.training, steps, metrics=["categorical_accuracy"])
        model.optimizer.build(model.trainable_weights)  # for Hyperband to restore between rounds
        return model

    def fit(self, model: keras.Model, batch_size: Value, callbacks: list[Any], **span: int) -> Any:
        x, network = self._train[0], getattr(model, "network", model)
        logging_callback = keras.callbacks.LambdaCallback(
            on_test_begin=lambda _: recalibrate(network, np.arange(len(x)), lambda rows: x[rows]),
            on_epoch_end=lambda _, logs: self._log_improvement(model, logs),
        )
        return model.fit(
            *self._train,
            batch_size=batch_size,
            validation_data=self._validation,
            validation_batch_size=1000,
            callbacks=[logging_callback, keras.callbacks.TerminateOnNaN(), *callbacks],
            verbose=0,
            **span,
        )

    def _log_improvement(self, model: keras.Model, logs: dict[str, float]) -> None:
        if (validation := logs["val_categorical_accuracy"]) > self._best:
            self._best, now = validation, time.time()
            test = model.evaluate(*self._test, batch_size=1000, verbose=0)[1]
            with self._log.open("a") as log:
                print(json.dumps([now, validation, test]), file=log)


def sample_config(suggest: Callable[[str, Domain], Value]) -> Params:
    """Each regularizer has a switch: with all of them on at once, few configs would be good."""

    def choose_value(name: str, domain: Domain) -> Value:
        if name in REGULARIZERS_OFF and not suggest(f"use_{name}", SWITCH):
            return REGULARIZERS_OFF[name]
        return suggest(
            f"{name}_{[case.domain for case in SPACE.cases[name]].index(domain)}", domain
        )

    return SPACE.build_config(choose_value)


def run_optuna(problem: Problem, seed: int, shared: Path | None) -> None:
    import optuna
    from optuna_integration import KerasPruningCallback

    def objective(trial: optuna.Trial) -> float:
        def suggest(name: str, domain: Domain) -> Value:
            if isinstance(domain, Choice):
                return trial.suggest_categorical(name, domain.values)
            suggest_range = trial.suggest_int if domain.is_integer else trial.suggest_float
            return suggest_range(name, domain.low, domain.high, log=domain.log)

        keras.backend.clear_session()
        params = sample_config(suggest)
        pruning = KerasPruningCallback(trial, "val_categorical_accuracy")
        model = problem.build(params)
        history = problem.fit(model, params["batch_size"], [pruning], epochs=problem.epochs)
        return max(history.history["val_categorical_accuracy"])

    options: dict[str, Any] = {"sampler": optuna.samplers.TPESampler(seed=seed)}
    if shared:
        journal = optuna.storages.journal.JournalFileBackend(str(shared / "journal.log"))
        options["storage"] = optuna.storages.JournalStorage(journal)
        options["pruner"] = optuna.pruners.SuccessiveHalvingPruner(1, reduction_factor=3)
    study = optuna.create_study(
        study_name="peer", direction="maximize", load_if_exists=True, **options
    )
    study.optimize(objective)


def run_keras_tuner(problem: Problem, seed: int, directory: Path) -> None:
    import keras_tuner

    class Model(keras_tuner.HyperModel):
        def build(self, hp: Any) -> keras.Model:
            def declare_parameter(name: str, domain: Domain) -> Value:
                if isinstance(domain, Choice):
                    return hp.Choice(name, list(domain.values))
                suggest_range = hp.Int if domain.is_integer else hp.Float
                return suggest_range(
                    name, domain.low, domain.high, sampling="log" if domain.log else "linear"
                )

            # All at once: one that turned up later would have its default in that trial.
            for name, cases in SPACE.cases.items():
                for position, case in enumerate(cases):
                    declare_parameter(f"{name}_{position}", case.domain)
            return problem.build(sample_config(declare_parameter))

        def fit(self, hp: Any, model: keras.Model, callbacks: list[Any], **span: int) -> Any:
            return problem.fit(model, hp.get("batch_size_0"), callbacks, **span)

    goal = keras_tuner.Objective("val_categorical_accuracy", "max")
    tuner = keras_tuner.Hyperband(
        Model(),
        goal,
        problem.epochs,
        factor=3,
        hyperband_iterations=1000,
        seed=seed + 1,
        directory=directory,
    )
    tuner.search()


def main(peer: str, source: str, seed: str, directory: str) -> None:
    if peer == "optuna-per-core":
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
    keras.utils.set_random_seed(int(seed))
    problem = Problem(DataSource.model_validate_json(source), Path(directory))
    if peer == "keras-tuner":
        run_keras_tuner(problem, int(seed), Path(directory))
    else:
        run_optuna(problem, int(seed), Path(directory) if peer == "optuna-per-core" else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
