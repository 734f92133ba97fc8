"""Which models and callbacks the fused loop can run with the result that `fit` has."""

import dis
from typing import Any

import keras
import tensorflow as tf

# The fused loop replaces these methods, so it would ignore an override.
_REPLACED_METHODS = (
    "train_step", "test_step", "evaluate", "make_train_function", "make_test_function",
    "compute_metrics",
)  # fmt: skip
_BATCH_HOOKS = (
    "on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end",
    "on_test_batch_begin", "on_test_batch_end",
)  # fmt: skip


class UnsupportedFitError(Exception):
    """The fit must run in Keras' own loop. The message is a noun phrase that names the cause."""


def check_model(model: keras.Model) -> None:
    if (backend := keras.config.backend()) != "tensorflow":
        raise UnsupportedFitError(f"the {backend} back end")
    if not model.compiled or not isinstance(model.optimizer, keras.optimizers.Optimizer):
        raise UnsupportedFitError("a model without a compiled Keras optimizer")
    for name in _REPLACED_METHODS:
        if _get_function(model, name) is not getattr(keras.Model, name):
            raise UnsupportedFitError(f"a custom {name}")
    functions = filter(None, (model.train_function, model.test_function))
    causes = {
        "a custom train_function or test_function": not all(map(is_defined_in_keras, functions)),
        "a GPU": tf.config.get_visible_devices("GPU"),
        "a distribution strategy": (
            tf.distribute.has_strategy()
            or model.distribute_strategy is not tf.distribute.get_strategy()
        ),
        "eager execution": model.run_eagerly or tf.config.functions_run_eagerly(),
        "jit_compile=True": model.jit_compile,
        "steps_per_execution above 1": model.steps_per_execution != 1,
        "Keras' max_epochs or max_steps_per_epoch setting": (
            keras.config.max_epochs() or keras.config.max_steps_per_epoch()
        ),
    }
    for cause, applies in causes.items():
        if applies:
            raise UnsupportedFitError(cause)


def check_callbacks(callbacks: Any) -> None:
    if isinstance(callbacks, keras.callbacks.CallbackList):
        raise UnsupportedFitError("a CallbackList")
    for callback in keras.tree.flatten(callbacks or []):
        if not all(_is_hook_inactive(callback, name) for name in _BATCH_HOOKS):
            raise UnsupportedFitError(f"the batch hooks of {type(callback).__name__}")


def is_defined_in_keras(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).startswith("keras.src.")


def _is_hook_inactive(callback: Any, name: str) -> bool:
    """Whether the batch hook `name` needs at most one call, after the last step of an epoch."""
    hook = _get_function(callback, name)
    if hook is getattr(keras.callbacks.Callback, name) or _has_empty_body(hook):
        return True
    if not str(getattr(hook, "__module__", "")).startswith(("keras.src.", "keras_tuner.src.")):
        return False
    match hook.__qualname__.partition(".")[0]:
        case "ProgbarLogger" | "TerminateOnNaN":
            return True
        case "ModelCheckpoint" | "BackupAndRestore":
            return bool(callback.save_freq == "epoch")
        case "TensorBoard":
            is_profiling = callback._should_trace  # `profile_batch` is not stored
            return not (
                callback.update_freq != "epoch" or callback.write_steps_per_second or is_profiling
            )
        case "TunerCallback":
            return _has_empty_body(_get_function(callback.tuner, name))
    return False


def _get_function(instance: object, name: str) -> Any:
    method = getattr(instance, name, None)
    return getattr(method, "__func__", method)


def _has_empty_body(function: Any) -> bool:
    if not hasattr(function, "__code__"):
        return False
    operations = {instruction.opname for instruction in dis.get_instructions(function)}
    return operations <= {"RESUME", "NOP", "LOAD_CONST", "LOAD_COMMON_CONSTANT", "RETURN_VALUE"}
