"""A config's training in stock Keras: what hpo is measured, and tested, against."""

from typing import Any

import keras
import numpy as np

from hpo.data.dataset import Array, Dataset
from hpo.space.parameters import Linear, Training
from hpo.training.adversarial import Adversarial
from hpo.training.keras_fit import TabulatedSchedule, create_keras_loss
from hpo.training.schedules import compute_learning_rates


def stock_optimizer(params: Training, steps: int) -> keras.Optimizer:
    rate = params.peak_rate
    if params.lr_schedule != "constant":
        rate = TabulatedSchedule(
            compute_learning_rates(np.arange(steps), steps, *params.schedule_arguments)
        )
    name, options = params.keras_optimizer
    return getattr(keras.optimizers, name)(rate, **options)


def stock_loss(params: Training) -> Any:
    return create_keras_loss("classification", params.loss, params.label_smoothing)


def stock_model(network: keras.Model, params: Training, steps: int, **options: Any) -> keras.Model:
    """`network`, compiled for `fit`."""
    size = params.adversarial if isinstance(params, Linear) else 0
    model = Adversarial(network, size) if size else network
    model.compile(stock_optimizer(params, steps), stock_loss(params), **options)
    return model


def stock_arrays(data: Dataset, rows: Array) -> tuple[Array, Array]:
    """Scaled inputs and one-hot labels."""
    scaling = data.folds[0].scaling
    one_hot = np.eye(data.schema.outputs, dtype=np.float32)[data.y[rows]]
    return np.nan_to_num(data.x[rows] * scaling.scale + scaling.offset), one_hot
