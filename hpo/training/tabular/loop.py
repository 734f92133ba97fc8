"""The fused loop for a `tabular` network."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from hpo.data.dataset import IDENTITY_SCALING, Array, Dataset, Fold, iterate_blocks
from hpo.training.batches import Tensors
from hpo.training.forward import apply_dropout
from hpo.training.kernels import Kernels
from hpo.training.loop import Loop
from hpo.training.tabular.network import run_layers
from hpo.training.tabular.preprocessing import Preprocessing

_CORRECTION_ROWS = 2048


class TabularLoop(Loop):
    """A `TrainingLoop` in which `preprocessing` replaces each fold's scaling."""

    def __init__(
        self,
        network: keras.Model,
        preprocessing: Preprocessing,
        data: Dataset,
        seed: int,
        kernels: Kernels,
    ) -> None:
        self._layout, self._encoder, self._target = preprocessing
        # Without `has_gaps`, NaN reaches the encoder.
        encoded = replace(data, has_gaps=False)
        if self._layout.is_encoded_once:
            blocks = iterate_blocks(data.x, np.arange(len(data.x)))
            x = np.concatenate([self._encoder.encode_rows(np, block) for block in blocks])
            encoded = replace(encoded, x=x)
        if self._target:
            encoded = replace(encoded, y=self._target.transform_targets(data.y))
        super().__init__(network, self._layout.params, Tensors(encoded), seed, kernels)
        self._data = data  # losses are in the target's own unit
        self._variables = [weight.value for weight in network.weights]

    # Each fold calls these two about 50 times, and Keras' own methods take a tenth of a trial.
    def get_weights(self) -> list[Array]:
        return [variable.numpy() for variable in self._variables]

    def set_weights(self, weights: list[Array]) -> None:
        for variable, weight in zip(self._variables, weights, strict=True):
            variable.assign(weight, read_value=False)

    def train_batches(self, fold: Fold, batches: Array, first_step: int, total_steps: int) -> None:
        super().train_batches(
            replace(fold, scaling=IDENTITY_SCALING), batches, first_step, total_steps
        )

    def compute_outputs(self, fold: Fold, rows: Array) -> Array:
        outputs = super().compute_outputs(replace(fold, scaling=IDENTITY_SCALING), rows)
        return self._target.invert_outputs(np, outputs, "float64") if self._target else outputs

    def finalize_weights(self, fold: Fold) -> None:
        """A quantile passes through the target's transform, but the mean needs a correction."""
        if not self._target or self._target.origin is None or self._params.target_quantile:
            return
        rows = np.random.default_rng(0).permutation(fold.train)[:_CORRECTION_ROWS]
        predictions = self.compute_outputs(fold, rows)
        y, weights = self._data.y[rows].reshape(predictions.shape), self._data.get_weights(rows)
        correction = self._target.compute_mean_correction(y, predictions, weights)
        self.network.get_layer("output").bias.assign_add(correction.astype(np.float32))

    def _encode_batch(self, x: tf.Tensor) -> tf.Tensor:
        return x if self._layout.is_encoded_once else self._encoder.encode_rows(keras.ops, x)

    def _call_network(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        return run_layers(self._layout, self.network.get_layer, self._encode_batch(x))

    def _run_forward(self, x: tf.Tensor, batch: dict[str, tf.Tensor]) -> tf.Tensor:
        def drop_units(units: tf.Tensor, keep_prob: float) -> Any:
            if keep_prob == 1:
                return units
            return apply_dropout(units, 1 - keep_prob, batch["window"], self._noise_rng)

        return run_layers(self._layout, self.network.get_layer, self._encode_batch(x), drop_units)
