"""Faster kernels for Keras' own layers, in the configurations where they compute the same."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras

from hpo.training.compiled.convolution import run_convolution, supports_convolution
from hpo.training.compiled.overrides import list_layers, override_methods
from hpo.training.compiled.pooling import run_max_pooling, supports_max_pooling
from hpo.training.compiled.recurrent import run_lstm, supports_lstm

# The condition, the method to replace, and its replacement.
_KERNELS: list[tuple[Callable[..., bool], str, Callable[..., Any]]] = [
    (supports_convolution, "call", run_convolution),
    (supports_max_pooling, "call", run_max_pooling),
    (supports_lstm, "inner_loop", run_lstm),
]


@contextlib.contextmanager
def use_fused_layers(model: keras.Model) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for layer in list_layers(model):
            if layer.dtype_policy.name != "float32" or "call" in vars(layer):
                continue
            for is_supported, name, kernel in _KERNELS:
                if is_supported(layer):
                    method = functools.partial(kernel, layer)
                    stack.enter_context(override_methods(layer, **{name: method}))
        yield
