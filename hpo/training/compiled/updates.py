"""Fused kernels in place of a Keras optimizer's `update_step`.

The kernels write the optimizer's own variables. Clipping, weight decay, constraints, schedules and
moving averages remain Keras' code.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from hpo.training.compiled.overrides import override_methods
from hpo.training.optimizers import UpdateKernel


@contextlib.contextmanager
def use_fused_updates(model: keras.Model) -> Iterator[None]:
    """While a step is traced. An optimizer without an equivalent kernel is left unchanged."""
    optimizer = model.optimizer
    if not _has_kernel(optimizer):
        yield
        return
    apply_gradients, update_step = optimizer.apply_gradients, optimizer.update_step
    # RMSprop's kernel writes a momentum even if the optimizer has none. The graph owns the handles.
    has_unused_slot = isinstance(optimizer, keras.optimizers.RMSprop) and optimizer.momentum == 0
    unused_slots = {
        weight.value.ref(): [tf.Variable(tf.zeros_like(weight.value))]
        for weight in (model.trainable_weights if has_unused_slot else [])
    }

    def apply_fused_gradients(gradients_and_weights: Any) -> Any:
        pairs = list(gradients_and_weights)
        kernel = _create_kernel(optimizer)

        def update_variable(gradient: Any, variable: tf.Variable, learning_rate: Any) -> None:
            is_sparse = isinstance(gradient, tf.IndexedSlices)
            slots = _get_slots(optimizer, variable) + unused_slots.get(variable.ref(), [])
            if (
                variable.dtype != tf.float32
                or len(slots) < kernel.slot_count  # the weight was created in this trace
                or (is_sparse and kernel.algorithm != "adam")  # Keras updates the indexed rows only
            ):
                update_step(gradient, variable, learning_rate)
                return
            if is_sparse:
                gradient = _accumulate_sparse_moments(optimizer, gradient, slots)
            kernel.update_variable(variable, slots, gradient, tf.cast(learning_rate, tf.float32))

        # A weight that is still being read for a gradient would be copied before its update.
        barrier = tf.group([gradient for gradient, _ in pairs if gradient is not None])
        with (
            tf.control_dependencies([barrier]),
            override_methods(optimizer, update_step=update_variable),
        ):
            return apply_gradients(pairs)

    with override_methods(optimizer, apply_gradients=apply_fused_gradients):
        yield


def _has_kernel(optimizer: keras.optimizers.Optimizer) -> bool:
    if "update_step" in vars(optimizer):
        return False
    match type(optimizer):
        case keras.optimizers.Adam | keras.optimizers.AdamW:
            betas = optimizer.beta_1, optimizer.beta_2
            are_constant = all(isinstance(beta, float) and 0 < beta < 1 for beta in betas)
            return are_constant and not optimizer.amsgrad
        case keras.optimizers.RMSprop:
            return not optimizer.centered
        case keras.optimizers.SGD:
            return True
    return False


def _create_kernel(optimizer: keras.optimizers.Optimizer) -> UpdateKernel:
    """The coefficients are tensors, so that all weights share one constant for each."""

    def convert_floats(*values: Any) -> list[tf.Variable]:
        return [tf.convert_to_tensor(value, tf.float32) for value in values]

    match optimizer:
        case keras.optimizers.Adam():
            beta_1, beta_2, epsilon = convert_floats(
                optimizer.beta_1, optimizer.beta_2, optimizer.epsilon
            )
            step = tf.cast(optimizer.iterations + 1, tf.float32)
            return UpdateKernel("adam", beta_1, beta_2, epsilon, (beta_1**step, beta_2**step))
        case keras.optimizers.RMSprop():
            coefficients = convert_floats(optimizer.momentum, optimizer.rho, optimizer.epsilon)
            return UpdateKernel("rmsprop", *coefficients)
    algorithm = "momentum" if optimizer.momentum != 0 else "sgd"
    return UpdateKernel(algorithm, optimizer.momentum, nesterov=bool(optimizer.nesterov))


def _get_slots(optimizer: keras.optimizers.Optimizer, variable: tf.Variable) -> list[tf.Variable]:
    """Keras exposes an optimizer's slots only to subclasses, under these names."""
    index = optimizer._get_variable_index(variable)
    match optimizer:
        case keras.optimizers.Adam():
            return [optimizer._momentums[index].value, optimizer._velocities[index].value]
        case keras.optimizers.RMSprop() if optimizer.momentum > 0:
            return [optimizer._velocities[index].value, optimizer._momentums[index].value]
        case keras.optimizers.RMSprop():
            return [optimizer._velocities[index].value]
    return [optimizer.momentums[index].value] if optimizer.momentum != 0 else []


def _accumulate_sparse_moments(
    optimizer: keras.optimizers.Adam, gradient: tf.IndexedSlices, slots: list[tf.Variable]
) -> tf.Tensor:
    """Adds `gradient` to Adam's moments, and returns the zero gradient that completes the update.

    Keras squares each slice before it sums those of a repeated index, so a dense gradient would
    give another velocity. The kernel multiplies each moment by its beta, hence the division.
    """
    increments = gradient.values, tf.square(gradient.values)
    betas = optimizer.beta_1, optimizer.beta_2
    for slot, increment, beta in zip(slots, increments, betas, strict=True):
        tf.raw_ops.ResourceScatterAdd(
            resource=slot.handle, indices=gradient.indices, updates=increment * ((1 - beta) / beta)
        )
    with tf.init_scope():
        return tf.zeros(slots[0].shape)
