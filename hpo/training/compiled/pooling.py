"""2x2 max pooling from vectorized operations. TensorFlow's gradient branches on every value."""

from typing import Any

import keras
import tensorflow as tf


def supports_max_pooling(layer: keras.Layer) -> bool:
    return (
        type(layer) is keras.layers.MaxPooling2D
        and layer.pool_size == layer.strides == (2, 2)
        and (layer.padding, layer.data_format) == ("valid", "channels_last")
    )


def run_max_pooling(layer: keras.layers.MaxPooling2D, inputs: tf.Tensor) -> tf.Tensor:
    if not inputs.shape[1:].is_fully_defined():
        return keras.layers.MaxPooling2D.call(layer, inputs)
    _, height, width, channels = inputs.shape
    if height % 2 or width % 2:
        inputs = tf.slice(inputs, [0] * 4, [-1, height // 2 * 2, width // 2 * 2, -1])
    # Columns first: of equal maxima, the first in row-major order then takes the gradient.
    columns = _reduce_pairs(tf.reshape(inputs, (-1, 2, channels)))
    rows = _reduce_pairs(tf.reshape(columns, (-1, 2, width // 2 * channels)))
    return tf.reshape(rows, (-1, height // 2, width // 2, channels))


@tf.custom_gradient  # type: ignore[untyped-decorator]
def _reduce_pairs(pairs: tf.Tensor) -> Any:
    """The maximum along axis 1, which has length 2."""
    first, second = tf.unstack(pairs, axis=1)

    def compute_gradient(gradient: tf.Tensor) -> tf.Tensor:
        second_gradient = tf.raw_ops.ReluGrad(gradients=gradient, features=second - first)
        return tf.stack([gradient - second_gradient, second_gradient], axis=1)

    return tf.maximum(first, second), compute_gradient
