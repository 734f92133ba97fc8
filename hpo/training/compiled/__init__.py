"""`model.fit` as a fused loop, for a compiled model's own loss, metrics and optimizer."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import keras

from hpo.training.compiled.arguments import FitArguments, create_batch_sources
from hpo.training.compiled.eligibility import UnsupportedFitError, check_callbacks, check_model
from hpo.training.compiled.epochs import run_epochs

__all__ = ["accelerate_fit"]

_KERAS_FIT = keras.Model.fit
_SIGNATURE = inspect.signature(_KERAS_FIT)


@contextlib.contextmanager
def accelerate_fit(on_fit: Callable[[str | None], object]) -> Iterator[None]:
    """Makes `model.fit` use the fused loop where that computes what Keras computes.

    Args:
        on_fit: Called at the start of each fit, with None if it is fused, and otherwise with a
            noun phrase that names what requires Keras' own `fit`.
    """

    @functools.wraps(_KERAS_FIT)
    def fit(model: keras.Model, /, *args: Any, **kwargs: Any) -> Any:
        try:
            arguments = _bind_arguments(model, args, kwargs)
            check_model(model)
            check_callbacks(arguments.callbacks)
            training, validation = create_batch_sources(arguments)
        except UnsupportedFitError as error:
            on_fit(str(error))
        else:
            on_fit(None)
            return run_epochs(model, arguments, training, validation)
        return _KERAS_FIT(model, *args, **kwargs)

    previous, keras.Model.fit = keras.Model.fit, fit
    try:
        yield
    finally:
        keras.Model.fit = previous


def _bind_arguments(
    model: keras.Model, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> FitArguments:
    try:
        bound = _SIGNATURE.bind(model, *args, **kwargs)
        bound.apply_defaults()
        return FitArguments(**{k: v for k, v in bound.arguments.items() if k != "self"})
    except TypeError as error:
        raise UnsupportedFitError("an unknown argument of fit") from error
