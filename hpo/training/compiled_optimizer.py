"""A compiled model's own optimizer, with the methods of `FusedOptimizer`."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from hpo.space.parameters import Training
from hpo.training.compile_arguments import override_optimizer


class CompiledOptimizer:
    def __init__(self, network: keras.Model, params: Training, overrides: Sequence[str]) -> None:
        """`overrides` names the parameters that replace the optimizer's own settings."""
        self._optimizer, self._weights = network.optimizer, network.trainable_weights
        override_optimizer(self._optimizer, params.get_optimizer_overrides(overrides))
        self._schedule = params.get_schedule_override(overrides)
        self._optimizer.build(self._weights)
        self._own_rate = float(self._optimizer.learning_rate)
        self._initial_state = [variable.numpy() for variable in self._optimizer.variables]

    @property
    def schedule_arguments(self) -> tuple[str, float, float, float]:
        schedule, peak_rate, decay, epochs = self._schedule or ("constant", None, 1, 1)
        return schedule, peak_rate or self._own_rate, decay, epochs

    def reset_slots(self) -> None:
        for variable, value in zip(self._optimizer.variables, self._initial_state, strict=True):
            variable.assign(value)

    def scale_loss(self, loss: tf.Tensor) -> tf.Tensor:
        """Under float16, the optimizer expects the gradients of a scaled loss."""
        return self._optimizer.scale_loss(loss)

    def apply_gradients(
        self, gradients: Sequence[tf.Tensor], step_size: tf.Tensor, decay_factor: tf.Tensor
    ) -> None:
        """The optimizer applies its own weight decay, so `decay_factor` is not used."""
        if self._schedule:
            self._optimizer.learning_rate = step_size
        self._optimizer.apply(gradients, self._weights)

    def finalize_weights(self) -> None:
        """As at the end of `fit`: under `use_ema`, the weights become their moving averages."""
        self._optimizer.finalize_variable_values(self._weights)
