"""A built-in network's forward pass while training: the same layers, with faster kernels."""

import contextlib
from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from hpo.data.dataset import Array
from hpo.training.kernels import Kernels
from hpo.training.windows import get_buffer_length


def shift_images(images: tf.Tensor, corners: tf.Tensor, shift: int) -> tf.Tensor:
    """Each image moved by up to `shift` pixels: padded with 0, then cropped at its corner."""
    _, height, width, _ = images.shape
    padded = tf.pad(images, [[0, 0], [shift, shift], [shift, shift], [0, 0]])
    rows = tf.gather(padded, corners[:, :1] + tf.range(height), axis=1, batch_dims=1)
    return tf.gather(rows, corners[:, 1:] + tf.range(width), axis=2, batch_dims=1)


def run_built_in_layers(
    network: keras.Model, x: tf.Tensor, start: tf.Tensor, rng: np.random.Generator, kernels: Kernels
) -> tf.Tensor:
    """`network(x, training=True)`, to be traced once. `start` is one of `draw_window_starts`."""
    *hidden, last = network.layers
    on_cpu = not tf.config.get_visible_devices("GPU")  # the kernels were chosen for the processor
    # Converting the weights at each step pays only if each is then used many times.
    reused = x.shape[0] >= 64 or any(isinstance(layer, keras.layers.Conv2D) for layer in hidden)
    with _use_mixed_precision(hidden if kernels.bfloat16 and on_cpu and reused else []):
        for layer in hidden:
            match layer:
                case keras.layers.Dropout():
                    x = apply_dropout(x, layer.rate, start, rng)
                case keras.layers.GaussianNoise():
                    noise = rng.standard_normal(
                        get_buffer_length(x.shape.num_elements()), np.float32
                    )
                    x += _read_window(noise * np.float32(layer.stddev), start, x)
                # For other channel counts, oneDNN falls back to code that is 20 times slower.
                case keras.layers.BatchNormalization() if kernels.onednn and x.shape[-1] % 16 == 0:
                    x = _apply_fused_batch_norm(layer, x)
                case keras.layers.Activation(activation=keras.activations.elu):
                    x = _apply_elu(x)
                case _:
                    x = layer(x, training=True)
    return last(x, training=True)


def apply_dropout(
    x: tf.Tensor, rate: float, start: tf.Tensor, rng: np.random.Generator
) -> tf.Tensor:
    keep_mask = rng.random(get_buffer_length(x.shape.num_elements()), np.float32) >= rate
    return x * _read_window(keep_mask / np.float32(1 - rate), start, x)


def _apply_fused_batch_norm(layer: keras.layers.BatchNormalization, x: tf.Tensor) -> tf.Tensor:
    """One kernel each way, where Keras' layer takes some twenty passes over the batch."""
    rows = x.shape.num_elements() // x.shape[-1]
    y, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
        x=tf.reshape(x, (rows, 1, 1, -1)) if x.shape.rank != 4 else x,
        scale=layer.gamma.value,
        offset=layer.beta.value,
        mean=[],
        variance=[],
        epsilon=layer.epsilon,
    )
    biased = variance * (max(rows - 1, 1) / rows)  # as Keras has it
    for moving, observed in (
        (layer.moving_mean.value, mean),
        (layer.moving_variance.value, biased),
    ):
        moving.assign_add((observed - moving) * (1 - layer.momentum), read_value=False)
    return tf.reshape(y, x.shape)


@tf.custom_gradient  # type: ignore[untyped-decorator]
def _apply_elu(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """TensorFlow's own gradient computes the exponential a second time."""
    y = tf.nn.elu(x)
    return y, lambda output_gradient: tf.raw_ops.EluGrad(gradients=output_gradient, outputs=y)


def _read_window(buffer: Array, start: tf.Tensor, reference: tf.Tensor) -> tf.Tensor:
    with tf.init_scope():  # an input of the graph, not a constant for every pass over it to copy
        values = tf.cast(tf.constant(buffer), reference.dtype)
    return tf.reshape(tf.slice(values, start, [reference.shape.num_elements()]), reference.shape)


@contextlib.contextmanager
def _use_mixed_precision(layers: list[keras.Layer]) -> Iterator[None]:
    """Only while the training graph is traced: scores and the saved model stay float32."""
    for layer in layers:
        layer.dtype_policy = "mixed_bfloat16"
    try:
        yield
    finally:
        for layer in layers:
            layer.dtype_policy = "float32"
