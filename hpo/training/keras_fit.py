"""The loss and the schedule as `model.compile` takes them. The fused loop is tested to agree."""

from typing import Any

import keras

from hpo.data.dataset import Array


class TabulatedSchedule(keras.optimizers.schedules.LearningRateSchedule):  # type: ignore[misc]
    """A learning rate for each step; the last one applies to any further steps."""

    def __init__(self, rates: Array) -> None:
        self._rates = keras.ops.convert_to_tensor(rates, "float32")

    def __call__(self, step: Any) -> Any:
        return self._rates[keras.ops.minimum(step, len(self._rates) - 1)]

    def get_config(self) -> dict[str, Any]:
        return {}


def create_keras_loss(
    task: str, loss: str, label_smoothing: float, target_quantile: float | None = None
) -> Any:
    """A loss of label vectors and logits, or of standardized targets and outputs."""
    if task == "multi-label":
        return keras.losses.BinaryCrossentropy(from_logits=True)
    if task == "regression" and target_quantile:
        slope = 1 - 2 * target_quantile
        return lambda y, outputs: keras.ops.mean(abs(outputs - y) + slope * (outputs - y), -1)
    if task == "regression":
        return keras.losses.MeanSquaredError()
    if loss == "mse":
        return lambda y, logits: keras.losses.mean_squared_error(y, keras.ops.softmax(logits))
    return keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=label_smoothing)
