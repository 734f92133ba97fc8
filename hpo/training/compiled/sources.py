"""The batches that `fit` would draw from arrays or a `tf.data.Dataset`, stacked into chunks.

A chunk is `(x, y, sample_weight)` with every tensor shaped `(steps, batch size, ...)`.
"""

import itertools
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from hpo.data.dataset import Array
from hpo.training.compiled.eligibility import UnsupportedFitError

type Chunk = Any
_VALUES_PER_CHUNK = 2**20  # amortizes the call of a graph, and fits in the processor's cache
_DEFAULT_BATCH_SIZE = 32


class BatchSource(ABC):
    """Splits passes over the data into epochs, as Keras' `EpochIterator` does."""

    has_two_batch_sizes = False  # as far as is known before the first pass

    def __init__(self, batch_count: int | None, steps_per_epoch: int | None) -> None:
        self._batch_count = batch_count
        self._steps_per_epoch = steps_per_epoch
        self._position: int | None = None  # batches read in the current pass

    @property
    def step_count(self) -> int | None:
        return self._steps_per_epoch or self._batch_count

    def reset_position(self) -> None:
        self._position = None

    def iterate_epoch(self) -> Iterator[Chunk]:
        if self._position is None or not self._steps_per_epoch:
            self._start_pass()
            self._position = 0
        limit = self._steps_per_epoch
        if self._batch_count:
            limit = min(limit or self._batch_count, self._batch_count - self._position)
        read_count = yield from self._read_chunks(self._position, limit)
        self._position += read_count
        if self._steps_per_epoch and read_count < self._steps_per_epoch:
            warnings.warn(
                f"Your input ran out of data after {read_count} of {self._steps_per_epoch} steps.",
                stacklevel=2,
            )
        if self._position == self._batch_count:
            self._start_pass()  # each new iterator advances the seed of `Dataset.shuffle`
            self._position = 0
        elif read_count != limit:
            self._position = None

    @abstractmethod
    def _start_pass(self) -> None: ...

    @abstractmethod
    def _read_chunks(self, start: int, limit: int | None) -> Generator[Chunk, None, int]:
        """Yields at most `limit` batches from index `start`, and returns their number."""


class ArraySource(BatchSource):
    def __init__(
        self, arrays: Any, batch_size: int | None, steps_per_epoch: int | None, shuffle: bool
    ) -> None:
        row_count = count_rows(arrays)
        self.arrays = keras.tree.lists_to_tuples(arrays)
        self._batch_size = batch_size or (
            math.ceil(row_count / steps_per_epoch) if steps_per_epoch else _DEFAULT_BATCH_SIZE
        )
        self._rows = np.arange(row_count)
        if shuffle:  # Keras' TensorFlow back end uses this permutation in every epoch
            self._rows = tf.random.experimental.stateless_shuffle(self._rows, [0, 0]).numpy()
        self.has_two_batch_sizes = 0 < row_count % self._batch_size < row_count
        super().__init__(math.ceil(row_count / self._batch_size), steps_per_epoch)

    def merge_batches(self, batch_size: int) -> None:
        """Regroups the rows of the first epoch into batches of at least `batch_size`."""
        if self._steps_per_epoch:
            self._rows = self._rows[: self._steps_per_epoch * self._batch_size]
            self._steps_per_epoch = None
        self._batch_size = min(max(batch_size, self._batch_size), len(self._rows))
        self._batch_count = math.ceil(len(self._rows) / self._batch_size)

    def _start_pass(self) -> None:
        pass

    def _read_chunks(self, start: int, limit: int | None) -> Generator[Chunk, None, int]:
        size = self._batch_size
        rows = self._rows[start * size :][: limit and limit * size]
        full, partial = np.split(rows, [len(rows) // size * size])
        batches = full.reshape(-1, size)
        step_count = _get_steps_per_chunk(self.arrays, size)
        for index in range(0, len(batches), step_count):
            yield self._gather_chunk(batches[index : index + step_count])
        if len(partial):
            yield self._gather_chunk(partial[None])
        return math.ceil(len(rows) / size)

    def _gather_chunk(self, rows: Array) -> Chunk:
        def gather_rows(array: Array) -> tf.Tensor:
            dtype = keras.config.floatx() if array.dtype.kind == "f" else array.dtype
            return tf.constant(array.take(rows, axis=0).astype(dtype, copy=False))

        return map_arrays(gather_rows, self.arrays)


class DatasetSource(BatchSource):
    def __init__(
        self, dataset: tf.data.Dataset, steps_per_epoch: int | None, class_weight: Any = None
    ) -> None:
        specs = dataset.element_spec
        for spec in tf.nest.flatten(specs):
            if not isinstance(spec, tf.TensorSpec):
                raise UnsupportedFitError("a dataset of ragged, sparse or optional values")
            if not spec.shape.rank or not spec.shape[1:].is_fully_defined():
                raise UnsupportedFitError("a dataset whose rows have no fixed shape")
        if isinstance(specs, tuple) and len(specs) > 3:
            raise UnsupportedFitError("a dataset with more than three components")
        if class_weight:
            _, y, weights = keras.utils.unpack_x_y_sample_weight(specs)
            check_class_weight(y, weights, class_weight)
        self._dataset = dataset
        self._class_weight = class_weight
        self._iterator: Iterator[Any] = iter(())
        cardinality = int(dataset.cardinality())
        if cardinality == 0:
            raise UnsupportedFitError("an empty dataset")
        super().__init__(cardinality if cardinality > 0 else None, steps_per_epoch)

    def _start_pass(self) -> None:
        self._iterator = iter(self._dataset)

    def _read_chunks(self, start: int, limit: int | None) -> Generator[Chunk, None, int]:
        read_count = 0
        batches = map(tf.nest.flatten, itertools.islice(self._iterator, limit))
        for lengths, group in itertools.groupby(batches, lambda batch: list(map(len, batch))):
            step_count = _get_steps_per_chunk(self._dataset.element_spec, lengths[0])
            for steps in itertools.batched(group, step_count, strict=False):
                read_count += len(steps)
                yield self._stack_chunk(steps)
        return read_count

    def _stack_chunk(self, steps: tuple[list[tf.Tensor], ...]) -> Chunk:
        tensors = [tf.raw_ops.Pack(values=values) for values in zip(*steps, strict=True)]
        x, y, weights = keras.utils.unpack_x_y_sample_weight(
            tf.nest.pack_sequence_as(self._dataset.element_spec, tensors)
        )
        if self._class_weight:
            labels = y.numpy().reshape(-1, *y.shape[2:])
            weights = tf.reshape(compute_row_weights(labels, self._class_weight), y.shape[:2])
        return x, y, weights


def get_chunk_shape(chunk: Chunk) -> tuple[int, int]:
    """The number of steps and the batch size."""
    step_count, batch_size = list_arrays(chunk)[0].shape[:2]
    return step_count, batch_size


def map_arrays(function: Any, *structures: Any) -> Any:
    return keras.tree.map_structure(function, *structures, none_is_leaf=False)


def list_arrays(structure: Any) -> list[Any]:
    return [leaf for leaf in keras.tree.flatten(structure) if leaf is not None]


def convert_arrays(structure: Any) -> Any:
    """`structure` with NumPy arrays for its tensors and data frames."""

    def convert_array(value: Any) -> Array:
        if not hasattr(value, "__array__") or not getattr(value, "shape", None):
            raise UnsupportedFitError(f"data of type {type(value).__name__}")
        is_series = hasattr(value, "iloc") and value.ndim == 1  # Keras reads it as one column
        array = np.ascontiguousarray(value.to_frame() if is_series else value)
        if array.dtype.kind not in "biuf":
            raise UnsupportedFitError("arrays that are not numeric")
        return array

    return map_arrays(convert_array, structure)


def count_rows(arrays: Any) -> int:
    row_counts = set(map(len, list_arrays(arrays)))
    if len(row_counts) != 1 or 0 in row_counts:
        raise UnsupportedFitError("arrays that are empty or differ in length")
    return row_counts.pop()


def check_class_weight(y: Any, sample_weight: Any, class_weight: Any) -> None:
    is_valid = isinstance(class_weight, dict) and all(str(key).isdecimal() for key in class_weight)
    if not is_valid or sample_weight is not None or len(getattr(y, "shape", ())) not in (1, 2):
        raise UnsupportedFitError("class_weight without exactly one integer class for each row")


def compute_row_weights(y: Array, class_weight: dict[Any, float]) -> Array:
    labels = y.argmax(axis=1) if y.ndim == 2 and y.shape[1] != 1 else y.ravel().round()
    weights = np.ones(len(y), keras.config.floatx())
    for label, weight in class_weight.items():
        weights[labels == int(label)] = weight
    return weights


def _get_steps_per_chunk(structure: Any, batch_size: int) -> int:
    row_size = sum(math.prod(leaf.shape[1:]) for leaf in list_arrays(structure))
    return max(1, int(_VALUES_PER_CHUNK // max(1, row_size * batch_size)))
