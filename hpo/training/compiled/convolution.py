"""A convolution over few channels as one matrix product, where TensorFlow's kernel is slow."""

import itertools
import math

import keras
import tensorflow as tf

_MAX_CHANNELS = 3
_MAX_PATCH_SIZE = 27  # values in one window: 3x3 with three channels, or 5x5 with one


def supports_convolution(layer: keras.Layer) -> bool:
    return (
        type(layer) is keras.layers.Conv2D
        and layer.built
        and layer.kernel.shape[2] <= _MAX_CHANNELS
        and math.prod(layer.kernel.shape) <= _MAX_PATCH_SIZE * layer.filters
        and (layer.strides, layer.dilation_rate, layer.groups) == ((1, 1), (1, 1), 1)
        and layer.data_format == "channels_last"
        and layer.use_bias
    )


def run_convolution(layer: keras.layers.Conv2D, inputs: tf.Tensor) -> tf.Tensor:
    """Each position in the window is one contiguous row of the patch matrix."""
    if not inputs.shape[1:].is_fully_defined():
        return keras.layers.Conv2D.call(layer, inputs)
    planes = tf.transpose(inputs, (3, 0, 1, 2))
    if layer.padding == "same":
        padding = [((size - 1) // 2, size // 2) for size in layer.kernel_size]
        planes = tf.pad(planes, [(0, 0), (0, 0), *padding])
    height, width = (
        size - kernel_size + 1
        for size, kernel_size in zip(planes.shape[2:], layer.kernel_size, strict=True)
    )
    size = tf.constant([-1, -1, height, width])
    windows = [
        tf.slice(planes, [0, 0, row, column], size)
        for row, column in itertools.product(*map(range, layer.kernel_size))
    ]
    # A row of ones adds the bias within the product.
    patches = tf.concat([*windows, tf.ones_like(windows[0][:1])], axis=0)
    weights = tf.concat([tf.reshape(w, (-1, layer.filters)) for w in (layer.kernel, layer.bias)], 0)
    outputs = tf.matmul(tf.reshape(patches, (weights.shape[0], -1)), weights, transpose_a=True)
    outputs = tf.reshape(outputs, (-1, height, width, layer.filters))
    return outputs if layer.activation is None else layer.activation(outputs)
