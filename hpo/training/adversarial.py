"""Adversarial training: inputs are perturbed along the gradient of the loss."""

from typing import Any

import keras


def perturb_inputs(x: Any, gradient: Any, size: float) -> Any:
    """Each row moved along its gradient, by `size` per input as a root mean square."""
    mean_square = keras.ops.mean(gradient**2, list(range(1, len(x.shape))), keepdims=True)
    return x + size * gradient * keras.ops.rsqrt(mean_square + 1e-30)


class Adversarial(keras.Model):  # type: ignore[misc]
    """For `model.fit`: trains `network` on a perturbed copy of each batch."""

    def __init__(self, network: keras.Model, size: float) -> None:
        super().__init__()
        self.network, self.size = network, size
        self.built = True

    def call(self, x: Any, training: bool = False) -> Any:
        return self.network(x, training=training)

    def train_step(self, data: tuple[Any, ...]) -> Any:
        import tensorflow as tf  # only this step needs it, and a JAX machine may lack it

        x, rest = data[0], data[1:]
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = self.compute_loss(x, rest[0], self(x, training=True))
        return super().train_step((perturb_inputs(x, tape.gradient(loss, x), self.size), *rest))
