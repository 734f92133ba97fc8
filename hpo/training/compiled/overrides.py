"""Replacing methods of Keras objects while a graph is traced."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import keras


def list_layers(model: keras.Model) -> list[keras.Layer]:
    """`model` and every layer in it. `model.layers` omits those inside other layers."""
    return list(model._flatten_layers())


@contextlib.contextmanager
def override_methods(instance: object, **methods: Callable[..., Any]) -> Iterator[None]:
    """Shadows `methods` on `instance` alone, bypassing Keras' attribute tracking."""
    attributes = vars(instance)
    previous = {name: attributes[name] for name in methods if name in attributes}
    attributes.update(methods)
    try:
        yield
    finally:
        for name in methods:
            del attributes[name]
        attributes.update(previous)
