"""The arguments of `model.fit`, and the training and validation batches that they define."""

import math
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from hpo.training.compiled.eligibility import UnsupportedFitError
from hpo.training.compiled.sources import (
    ArraySource,
    BatchSource,
    DatasetSource,
    check_class_weight,
    compute_row_weights,
    convert_arrays,
    count_rows,
    map_arrays,
)


@dataclass(frozen=True)
class FitArguments:
    x: Any
    y: Any
    batch_size: int | None
    epochs: int
    verbose: int | str
    callbacks: Any
    validation_split: float
    validation_data: Any
    shuffle: bool | str
    class_weight: Any
    sample_weight: Any
    initial_epoch: int
    steps_per_epoch: int | None
    validation_steps: int | None
    validation_batch_size: int | None
    validation_freq: int | list[int]

    def should_validate(self, epoch: int) -> bool:
        if isinstance(self.validation_freq, list):
            return epoch + 1 in self.validation_freq
        return (epoch + 1) % self.validation_freq == 0


def create_batch_sources(arguments: FitArguments) -> tuple[BatchSource, BatchSource | None]:
    """The training and the validation batches. Keras' `fit` reports any invalid argument."""
    if arguments.shuffle == "batch":
        raise UnsupportedFitError('shuffle="batch"')
    if not isinstance(arguments.validation_freq, int | list):
        raise UnsupportedFitError(f"validation_freq={arguments.validation_freq!r}")
    data = arguments.x, arguments.y, arguments.sample_weight
    validation_data = arguments.validation_data
    if arguments.validation_split and validation_data is None:
        data, validation_data = _split_arrays(convert_arrays(data), arguments.validation_split)
    training = _create_source(
        data,
        arguments.batch_size,
        arguments.steps_per_epoch,
        shuffle=bool(arguments.shuffle),
        class_weight=arguments.class_weight,
    )
    if validation_data is None:
        return training, None
    return training, _create_source(
        keras.utils.unpack_x_y_sample_weight(validation_data),
        arguments.validation_batch_size or arguments.batch_size,
        arguments.validation_steps,
    )


def _split_arrays(arrays: Any, validation_split: float) -> tuple[Any, Any]:
    row_count = count_rows(arrays)
    index = math.floor(row_count * (1.0 - validation_split))
    if not 0 < index < row_count:
        raise UnsupportedFitError(f"validation_split={validation_split} with {row_count} rows")
    return (
        map_arrays(lambda array: array[:index], arrays),
        map_arrays(lambda array: array[index:], arrays),
    )


def _create_source(
    data: Any,
    batch_size: int | None,
    step_count: int | None,
    shuffle: bool = False,
    class_weight: Any = None,
) -> BatchSource:
    if any(count is not None and count < 1 for count in (batch_size, step_count)):
        raise UnsupportedFitError("a batch size or a number of steps below 1")
    x, y, weights = data
    if isinstance(x, tf.data.Dataset) and y is None and weights is None:
        return DatasetSource(x, step_count, class_weight)
    x, y, weights = convert_arrays(data)
    if class_weight is not None:
        check_class_weight(y, weights, class_weight)
        weights = compute_row_weights(y, class_weight)
    elif weights is not None and keras.tree.is_nested(y):
        weights = _match_weights_to_outputs(weights, y)
    return ArraySource((x, y, weights), batch_size, step_count, shuffle)


def _match_weights_to_outputs(weights: Any, y: Any) -> Any:
    if not keras.tree.is_nested(weights) and weights.shape[1:] in ((), (1,)):
        return keras.tree.map_structure(lambda _: weights, y)
    try:
        keras.tree.assert_same_structure(y, weights)
    except ValueError as error:
        raise UnsupportedFitError("sample weights that do not match the outputs") from error
    return weights
