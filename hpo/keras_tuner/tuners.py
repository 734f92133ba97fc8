"""The tuner classes. Each inherits its meaning from KerasTuner's, and `search` from hpo."""

from typing import Any

import keras_tuner

from hpo.keras_tuner.auto_oracle import AutoSearchOracle
from hpo.keras_tuner.execution import SearchCall
from hpo.keras_tuner.options import WorkerOptions
from hpo.keras_tuner.oracles import adapt_oracle
from hpo.keras_tuner.project import repair_oracle
from hpo.keras_tuner.search import run_search


class BaseTuner(keras_tuner.engine.base_tuner.BaseTuner):  # type: ignore[misc]
    """Takes two arguments besides KerasTuner's, as does every tuner class.

    Args:
        workers: The number of worker processes; 1 runs the trials in the calling process. The
            default is `HPO_WORKERS`, or else what the CPUs and the memory can carry.
        ray: `HOST:PORT` of a Ray cluster that runs the trials. The default is `HPO_RAY`.
    """

    def __init__(
        self,
        oracle: Any,
        *args: Any,
        workers: int | None = None,
        ray: str | None = None,
        **kwargs: Any,
    ) -> None:
        self._worker_options = WorkerOptions.resolve(workers, ray)
        super().__init__(adapt_oracle(oracle), *args, **kwargs)

    def search(self, *fit_args: Any, **fit_kwargs: Any) -> None:
        """Runs trials until the oracle stops. The arguments go to `run_trial`, and on to `fit`."""
        run_search(SearchCall(self, fit_args, fit_kwargs), self._worker_options)

    def reload(self) -> None:
        super().reload()
        repair_oracle(self.oracle)


class Tuner(keras_tuner.Tuner, BaseTuner):  # type: ignore[misc]
    pass


class RandomSearch(keras_tuner.RandomSearch, Tuner):  # type: ignore[misc]
    pass


class GridSearch(keras_tuner.GridSearch, Tuner):  # type: ignore[misc]
    pass


class BayesianOptimization(keras_tuner.BayesianOptimization, Tuner):  # type: ignore[misc]
    pass


class Hyperband(keras_tuner.Hyperband, Tuner):  # type: ignore[misc]
    pass


class SklearnTuner(keras_tuner.SklearnTuner, BaseTuner):  # type: ignore[misc]
    pass


class AutoSearch(Tuner):
    """`hpo.Sampler` chooses the values, and `hpo.Pruner` stops a trial that falls behind.

    It takes the arguments of `RandomSearch`. `max_trials` includes the pruned trials.
    """

    def __init__(
        self,
        hypermodel: Any = None,
        objective: Any = None,
        max_trials: int | None = 10,
        seed: int | None = None,
        hyperparameters: Any = None,
        tune_new_entries: bool = True,
        allow_new_entries: bool = True,
        max_retries_per_trial: int = 0,
        max_consecutive_failed_trials: int = 3,
        **kwargs: Any,
    ) -> None:
        oracle = AutoSearchOracle(
            objective=objective,
            max_trials=max_trials,
            seed=seed,
            hyperparameters=hyperparameters,
            tune_new_entries=tune_new_entries,
            allow_new_entries=allow_new_entries,
            max_retries_per_trial=max_retries_per_trial,
            max_consecutive_failed_trials=max_consecutive_failed_trials,
        )
        super().__init__(oracle, hypermodel, **kwargs)
