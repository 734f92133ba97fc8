"""Batch normalization's statistics, recomputed without the noise and dropout of training."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np


def sample_recalibration_rows(network: keras.Sequential, rows: Any) -> Any:
    max_width = max(math.prod(layer.input.shape[1:]) for layer in network.layers)
    row_count = max(256, min(4096, 8_000_000 // max_width))  # all go through a layer at once
    return np.random.default_rng(0).permutation(rows)[:row_count]


def recalibrate(network: keras.Sequential, rows: Any, get_inputs: Callable[[Any], Any]) -> None:
    """`get_inputs` returns the network's inputs for some of the training `rows`."""
    batch_norms = [
        layer for layer in network.layers if isinstance(layer, keras.layers.BatchNormalization)
    ]
    if not batch_norms:
        return
    x = get_inputs(sample_recalibration_rows(network, rows))
    for layer in network.layers[: network.layers.index(batch_norms[-1]) + 1]:
        if layer in batch_norms:
            mean, variance = keras.ops.moments(x, list(range(len(x.shape) - 1)))
            layer.moving_mean.assign(mean)
            layer.moving_variance.assign(variance)
        x = layer(x)
