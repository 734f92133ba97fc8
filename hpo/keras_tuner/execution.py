"""One trial, the same in a worker and in the calling process."""

import contextlib
import functools
import math
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from unittest import mock

import keras_tuner
from keras_tuner.src.engine.tuner_utils import SaveBestEpoch

from hpo.training.compiled import accelerate_fit


@dataclass(frozen=True)
class SearchCall:
    """`tuner.search(*args, **kwargs)`."""

    tuner: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


class TrialListener(Protocol):
    def on_fit(self, reason: str | None) -> None:
        """As for `accelerate_fit`."""

    def on_epoch(self, step: int, score: float) -> bool:
        """Returns whether to prune the trial. Only the first execution reports its epochs."""


class _Weights(NamedTuple):
    """The values of a model's variables at one moment."""

    model: Any
    variables: list[Any]
    values: list[Any]

    @classmethod
    def copy_from(cls, model: Any) -> _Weights:
        optimizer = getattr(model, "optimizer", None)
        variables = [*model.weights, *(optimizer.variables if optimizer else ())]
        return cls(model, variables, [variable.numpy() for variable in variables])

    @contextlib.contextmanager
    def swap_in(self) -> Iterator[None]:
        current_values = [variable.numpy() for variable in self.variables]
        self._assign(self.values)
        try:
            yield
        finally:
            self._assign(current_values)

    def _assign(self, values: list[Any]) -> None:
        for variable, value in zip(self.variables, values, strict=True):
            variable.assign(value)


class TrialExecution:
    """KerasTuner writes a checkpoint after every epoch that improves; this writes only the last."""

    def __init__(self, call: SearchCall, listener: TrialListener) -> None:
        self._call = call
        self._listener = listener
        self._best_weights: _Weights | None = None
        self._pending_write: Callable[[], None] | None = None
        self._execution_count = self._step = 0
        self._last_step: int | None = None  # of every execution, once the trial is pruned

    def run(self, trial: Any) -> None:
        """Sets the trial's status, metrics and message. A `FatalError` propagates."""
        call = self._call
        with (
            accelerate_fit(self._listener.on_fit),
            _wrap_method(keras_tuner.Tuner, "_build_and_fit_model", self._run_execution),
            _wrap_method(SaveBestEpoch, "on_epoch_end", self._end_epoch),
            _wrap_method(SaveBestEpoch, "_save_model", self._defer_write),
        ):
            call.tuner._try_run_and_update_trial(trial, *call.args, **call.kwargs)
        self._write_checkpoint()

    def serialize_model(self) -> bytes | None:
        """The checkpoint's model, if there is one."""
        if self._best_weights is None:
            return None
        with self._best_weights.swap_in():
            return serialize_model(self._best_weights.model)

    def _run_execution(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._execution_count, self._step = self._execution_count + 1, 0
        result = original(*args, **kwargs)
        self._write_checkpoint()
        return result

    def _end_epoch(
        self, original: Callable[..., None], callback: Any, epoch: int, logs: Any = None
    ) -> None:
        original(callback, epoch, logs)
        if not callback.objective.has_value(logs):
            return
        self._step += 1
        is_reported = self._execution_count <= 1 and self._last_step is None
        score = float(callback.objective.get_value(logs))
        if is_reported and self._listener.on_epoch(self._step, score):
            self._last_step = self._step
        if self._last_step and self._step >= self._last_step:
            callback.model.stop_training = True

    def _defer_write(self, original: Callable[[Any], None], callback: Any) -> None:
        self._best_weights = _Weights.copy_from(callback.model)
        frozen = SaveBestEpoch(callback.objective, callback.filepath)
        frozen.set_model(callback.model)  # the callback itself may go on to another model
        self._pending_write = functools.partial(original, frozen)

    def _write_checkpoint(self) -> None:
        write, self._pending_write = self._pending_write, None
        if write and self._best_weights:
            with self._best_weights.swap_in():
                write()


def _wrap_method(cls: type, name: str, wrapper: Callable[..., Any]) -> Any:
    """A context in which `wrapper` gets the original method, and then each call's arguments."""
    original = getattr(cls, name)
    return mock.patch.object(cls, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def serialize_model(model: Any) -> bytes | None:
    """As a .keras file. None for a model that has only weights to save, as KerasTuner allows."""
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        path = Path(directory, "model.keras")
        try:
            model.save(path)
        except Exception:  # any `get_config` may run
            return None
        return path.read_bytes()


def may_win(trial: Any, objective: Any, best_score: float | None) -> bool:
    if trial.status != "COMPLETED" or not trial.metrics.exists(objective.name):
        return False
    score = trial.metrics.get_best_value(objective.name)
    return not (
        math.isnan(score) or (best_score is not None and objective.better_than(best_score, score))
    )
