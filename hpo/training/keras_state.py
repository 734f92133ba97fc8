"""Isolation from Keras' process-wide settings, which keras.json, a caller or a builder may set."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import keras


@dataclass(frozen=True)
class KerasState:
    """The settings that change what a layer computes. The defaults are Keras' own."""

    floatx: str = "float32"
    dtype_policy: keras.DTypePolicy | str = "float32"
    image_data_format: str = "channels_last"
    epsilon: float = 1e-7


DEFAULT_STATE = KerasState()


def get_keras_state() -> KerasState:
    config = keras.config
    return KerasState(
        config.floatx(), config.dtype_policy(), config.image_data_format(), config.epsilon()
    )


def set_keras_state(state: KerasState) -> None:
    keras.config.set_floatx(state.floatx)
    keras.config.set_dtype_policy(state.dtype_policy)
    keras.config.set_image_data_format(state.image_data_format)
    keras.config.set_epsilon(state.epsilon)


@contextlib.contextmanager
def use_keras_state(state: KerasState = DEFAULT_STATE) -> Iterator[None]:
    """Applies `state`, and restores the previous one whatever the block sets."""
    previous = get_keras_state()
    set_keras_state(state)
    try:
        yield
    finally:
        set_keras_state(previous)
