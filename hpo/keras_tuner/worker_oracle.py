"""What a trial in a worker sees as `tuner.oracle`."""

from typing import Any

import keras_tuner

from hpo.keras_tuner.messages import is_scalar


class CallerRequiredError(BaseException):
    """The trial can run only in the calling process. `except Exception` lets this pass."""


class _MemoryOracle(keras_tuner.Oracle):  # type: ignore[misc]
    def _save_trial(self, trial: Any) -> None:
        pass


class WorkerOracle:
    """It has the oracle's constants, and the worker's current trial."""

    def __init__(self, objective: Any, constants: dict[str, Any]) -> None:
        vars(self).update(constants, objective=objective, _memory=_MemoryOracle(objective, seed=1))

    @classmethod
    def reduce_oracle(cls, oracle: Any) -> tuple[Any, ...]:
        constants = {
            name: value
            for name, value in vars(oracle).items()
            if is_scalar(value) and not name.startswith("_")
        }
        return cls, (oracle.objective, constants | {"verbose": oracle.verbose})

    def start_trial(self, trial: Any) -> None:
        self._memory.trials = {trial.trial_id: trial}

    def get_trial(self, trial_id: str) -> Any:
        if trial_id not in self._memory.trials:
            raise CallerRequiredError("a trial reads another trial from tuner.oracle")
        return self._memory.get_trial(trial_id)

    def update_trial(self, trial_id: str, metrics: dict[str, float], step: int = 0) -> Any:
        return self._memory.update_trial(self.get_trial(trial_id).trial_id, metrics, step)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise CallerRequiredError(f"a trial uses tuner.oracle.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise CallerRequiredError(f"a trial sets tuner.oracle.{name}")
