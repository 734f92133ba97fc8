"""Keras' optimizers, each as one fused TensorFlow kernel per weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from hpo.space.parameters import Training
from hpo.training.update_rules import EPSILON, get_update_rule

_SLOT_COUNTS = {"sgd": 0, "momentum": 1, "rmsprop": 2, "adam": 2}


@dataclass(frozen=True)
class UpdateKernel:
    """An update rule and its coefficients, each a float or a scalar tensor."""

    algorithm: str
    momentum: Any  # Adam's beta_1
    square_decay: Any = 0.0  # Adam's beta_2 or RMSprop's rho
    epsilon: Any = EPSILON
    beta_powers: tuple[Any, Any] = (0.0, 0.0)  # zero if the learning rate has the bias correction
    nesterov: bool = False

    @property
    def slot_count(self) -> int:
        return _SLOT_COUNTS[self.algorithm]

    def update_variable(
        self, variable: tf.Variable, slots: Sequence[tf.Variable], grad: tf.Tensor, lr: tf.Tensor
    ) -> None:
        var, handles = variable.handle, [slot.handle for slot in slots]
        match self.algorithm:
            case "sgd":
                tf.raw_ops.ResourceApplyGradientDescent(var=var, alpha=lr, delta=grad)
            case "momentum":
                tf.raw_ops.ResourceApplyKerasMomentum(
                    var=var, accum=handles[0], lr=lr, grad=grad,
                    momentum=self.momentum, use_nesterov=self.nesterov,
                )  # fmt: skip
            case "rmsprop":
                tf.raw_ops.ResourceApplyRMSProp(
                    var=var, ms=handles[0], mom=handles[1], lr=lr, grad=grad,
                    rho=self.square_decay, momentum=self.momentum, epsilon=self.epsilon,
                )  # fmt: skip
            case "adam":
                powers = [tf.convert_to_tensor(power, lr.dtype) for power in self.beta_powers]
                tf.raw_ops.ResourceApplyAdam(
                    var=var, m=handles[0], v=handles[1], lr=lr, grad=grad,
                    beta1=self.momentum, beta2=self.square_decay, epsilon=self.epsilon,
                    beta1_power=powers[0], beta2_power=powers[1],
                )  # fmt: skip


class FusedOptimizer:
    def __init__(self, params: Training, weights: Sequence[keras.Variable]) -> None:
        self._params = params
        self._weights = weights
        self._kernel = UpdateKernel(*get_update_rule(params))
        self._slots = [
            [
                tf.Variable(tf.zeros(weight.shape, weight.value.dtype))
                for _ in range(self._kernel.slot_count)
            ]
            for weight in weights
        ]

    def reset_slots(self) -> None:
        for slots in self._slots:
            for slot in slots:
                slot.assign(tf.zeros_like(slot))

    def apply_gradients(
        self, gradients: Sequence[tf.Tensor], step_size: tf.Tensor, decay_factor: tf.Tensor
    ) -> None:
        """One update. Weight decay multiplies each weight by `decay_factor`."""
        # A weight that is still being read for a gradient would be copied before its update.
        with tf.control_dependencies([grad for grad in gradients if isinstance(grad, tf.Tensor)]):
            for weight, slots, gradient in zip(self._weights, self._slots, gradients, strict=True):
                if gradient is None:
                    continue
                variable = weight.value
                if self._params.weight_decay:
                    variable.assign(
                        variable * tf.cast(decay_factor, variable.dtype), read_value=False
                    )
                rate = tf.cast(step_size, variable.dtype)
                self._kernel.update_variable(variable, slots, tf.convert_to_tensor(gradient), rate)
                if weight.constraint is not None:
                    variable.assign(weight.constraint(variable), read_value=False)
