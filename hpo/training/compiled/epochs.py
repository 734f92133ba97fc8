"""The epoch loop of `model.fit`: the same callbacks in the same order, with the same logs."""

from typing import Any

import keras

from hpo.training.compiled.arguments import FitArguments
from hpo.training.compiled.sources import BatchSource
from hpo.training.compiled.steps import TestSteps, TrainSteps


def run_epochs(
    model: keras.Model,
    arguments: FitArguments,
    training: BatchSource,
    validation: BatchSource | None,
) -> Any:
    callbacks = keras.callbacks.CallbackList(
        arguments.callbacks,
        add_history=True,
        add_progbar=arguments.verbose != 0,
        verbose=arguments.verbose,
        epochs=arguments.epochs,
        steps=training.step_count,
        model=model,
    )
    model.stop_training = False
    model.make_train_function()
    callbacks.on_train_begin()
    logs = None
    # BackupAndRestore sets `_initial_epoch` in `on_train_begin`.
    epochs = range(model._initial_epoch or arguments.initial_epoch, arguments.epochs)
    stops_on_nan = any(isinstance(c, keras.callbacks.TerminateOnNaN) for c in callbacks.callbacks)
    train_steps = TrainSteps(model, training, stops_on_nan)
    test_steps = validation and TestSteps(model, validation, len(epochs))
    for epoch in epochs:
        model.reset_metrics()
        callbacks.on_epoch_begin(epoch)
        step_count = train_steps.run_epoch()
        logs = dict(model.get_metrics_result())
        # The progress bar takes an unknown total from the index of the last step.
        if stops_on_nan or training.step_count is None:
            callbacks.on_train_batch_end(step_count - 1, logs)
        if test_steps and arguments.should_validate(epoch):
            results = _run_validation(model, test_steps, callbacks)
            logs |= {f"val_{name}": value for name, value in results.items()}
        callbacks.on_epoch_end(epoch, logs)
        if model.stop_training:
            break
    if arguments.epochs > 0:
        model.optimizer.finalize_variable_values(model.trainable_weights)
    callbacks.on_train_end(logs)
    return model.history


def _flatten_logs(logs: dict[str, Any]) -> dict[str, Any]:
    """A metric may return a dictionary, whose keys then replace its name."""
    flat: dict[str, Any] = {}
    for name, value in logs.items():
        flat |= _flatten_logs(value) if isinstance(value, dict) else {name: value}
    return flat


def _run_validation(
    model: keras.Model, steps: TestSteps, callbacks: keras.callbacks.CallbackList
) -> dict[str, Any]:
    model.make_test_function()
    model.stop_evaluating = False
    callbacks.on_test_begin()
    model.reset_metrics()
    steps.run_epoch()
    logs = _flatten_logs(model.get_metrics_result())
    callbacks.on_test_end(logs)
    return logs
