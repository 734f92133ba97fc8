"""The representation that training takes all data in."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpo.column import Column
from hpo.data.profile import InputProfile, compute_profile
from hpo.schema import DatasetMetadata, InputKind, Schema

Array = NDArray[Any]
_BLOCK_VALUES = 4_000_000  # statistics are computed in blocks, so they need no copy of the data


@dataclass(frozen=True)
class Scaling:
    """`Dataset.x` becomes `x * scale + offset`, NaN `missing`; targets `(y - center) / spread`."""

    scale: Array
    offset: Array
    target_center: Array  # float64: one value, or one for each target
    target_spread: Array
    missing: Array | None = None  # None for 0, which is the mean of a standardized input

    @property
    def input_arrays(self) -> dict[str, Array]:
        arrays = {"scale": self.scale, "offset": self.offset}
        return arrays if self.missing is None else arrays | {"missing": self.missing}


IDENTITY_SCALING = Scaling(
    np.ones((), np.float32), np.zeros((), np.float32), np.zeros(()), np.ones(())
)


@dataclass(frozen=True)
class Fold:
    train: Array  # row indices
    validation: Array
    scaling: Scaling


@dataclass(frozen=True)
class Dataset:
    x: Array  # every row, unscaled, in `schema.input_shape`: uint8, or float32 with NaN if missing
    # int32 indices into `schema.classes`, or float64 targets. With `schema.targets`, a column for
    # each: int32 0 or 1, or float64.
    y: Array
    schema: Schema
    folds: tuple[Fold, ...]  # one, unless cross-validated
    test: Array  # row indices; may be empty
    has_gaps: bool  # whether `x` has missing values
    fingerprint: str  # of the content and the splits
    notes: tuple[str, ...] = ()  # messages to the user about how the data was read
    # Already subtracted from `x`: float64 in the shape of one row, from the training rows, and 0
    # for the inputs that float32 resolves as they are. None if that is all of them.
    input_center: Array | None = None
    weights: Array | None = None  # float32 sample weights
    left_out_columns: dict[str, str] = field(default_factory=dict)  # of a table, with the reason
    # What identifies each row in its own file: its number from 1, which counts skipped rows but
    # neither the header nor empty lines; in a directory of images, its path.
    row_ids: Array | None = None

    @property
    def metadata(self) -> DatasetMetadata:
        return DatasetMetadata(
            fingerprint=self.fingerprint,
            inputs=self.schema,
            train_rows=len(self.folds[0].train),
            validation_rows=sum(len(fold.validation) for fold in self.folds),
            test_rows=len(self.test),
            folds=len(self.folds),
        )

    @property
    def validation_rows(self) -> Array:
        return np.concatenate([fold.validation for fold in self.folds])

    @property
    def training_rows(self) -> Array:
        """The rows that some fold trains on."""
        first = self.folds[0]
        return first.train if len(self.folds) == 1 else np.union1d(first.train, first.validation)

    @functools.cached_property
    def profile(self) -> InputProfile:
        return compute_profile(self.x, self.schema, self.training_rows)

    def get_weights(self, rows: Array) -> Array | None:
        return None if self.weights is None else self.weights[rows]

    def refit_fold(self) -> Fold:
        """A fold that trains on the training and validation rows, and has no validation rows."""
        rows = np.union1d(self.folds[0].train, self.folds[0].validation)
        return make_fold(self.x, self.y, self.schema, rows, rows[:0])


def make_fold(x: Array, y: Array, schema: Schema, train: Array, validation: Array) -> Fold:
    """A split, with the scaling learned from its training rows alone."""
    if schema.input_specs:
        affine = np.empty((2, *schema.input_shape))
        views = zip(split_inputs(x, schema), split_inputs(affine, schema), strict=True)
        for spec, (values, view) in zip(schema.input_specs, views, strict=True):
            view[0], view[1] = _compute_affine(values, train, spec.kind)
        scale, offset = affine
    else:
        scale, offset = _compute_affine(x, train, schema.kind, schema.columns)
    center, spread = _compute_moments(y, train)[:2] if schema.task == "regression" else (0.0, 1.0)
    scaling = Scaling(
        scale.astype(np.float32),
        offset.astype(np.float32),
        np.asarray(center),
        np.where(spread, spread, 1.0),
    )
    return Fold(train.astype(np.int32), validation.astype(np.int32), scaling)


def split_inputs(x: Array, schema: Schema) -> list[Array]:
    """A view of `x` for each input, in that input's shape."""
    if not (specs := schema.input_specs):
        return [x]
    blocks = np.split(x, np.cumsum([spec.size for spec in specs[:-1]], dtype=int), axis=1)
    return [block.reshape(-1, *spec.shape) for block, spec in zip(blocks, specs, strict=True)]


def unroll_steps(values: Array, rows: Array, kind: InputKind) -> tuple[Array, Array]:
    """Each step of a sequence as a row of its own, so that statistics are those of a channel."""
    if kind != "sequence":
        return values, rows
    _, step_count, channel_count = values.shape
    indices = rows.astype(np.int64)[:, None] * step_count + np.arange(step_count)
    return values.reshape(-1, channel_count), indices.ravel()


def _compute_affine(
    values: Array, rows: Array, kind: InputKind, columns: Sequence[Column] = ()
) -> tuple[Array, Array]:
    """The scale and the offset."""
    if kind == "image":
        blocks = iterate_blocks(values, rows)
        peak = float(max(np.fmax.reduce(np.abs(block), None, initial=0) for block in blocks)) or 1.0
        return np.array(1 / peak), np.array(0.0)
    values, rows = unroll_steps(values, rows, kind)
    mean, deviation, count = _compute_moments(values, rows)
    # An input that is constant in training has untrained weights, so its scale is 0. A one-hot
    # input keeps a scale of 1: standardized, a rare category would dominate the other inputs.
    varies = deviation > np.finfo(np.float32).tiny
    start = 0
    for column in columns:
        deviation[start : start + column.one_hot_width] = 1
        start += column.width
        if column.indexed_count:  # an index is no magnitude, and only an embedding reads it
            varies[start - 1] = False
    scale = varies / np.where(varies, deviation, 1)
    # An input that has one value or is missing is a flag, which becomes 1 or 0.
    is_flag, is_zero = ~varies & (count > 0) & (count < len(rows)), mean == 0
    return (
        np.where(is_flag & ~is_zero, 1 / np.where(is_zero, 1, mean), scale),
        np.where(is_flag & is_zero, 1, -mean * scale),
    )


def iterate_blocks(values: Array, rows: Array) -> Iterator[Array]:
    """`values[rows]` in consecutive blocks of bounded size."""
    block_count = min(len(rows), 1 + len(rows) * values[0].size // _BLOCK_VALUES)
    return (values[indices] for indices in np.array_split(rows, block_count))


def _compute_moments(values: Array, rows: Array) -> tuple[Array, Array, Array]:
    """The mean, standard deviation and count of `values[rows]`, ignoring NaN."""
    present = np.asarray(sum((~np.isnan(block)).sum(0) for block in iterate_blocks(values, rows)))
    count = np.maximum(present, 1)
    mean = sum(np.nansum(block, 0, np.float64) for block in iterate_blocks(values, rows)) / count
    squares = sum(np.nansum((block - mean) ** 2, 0) for block in iterate_blocks(values, rows))
    return mean, np.sqrt(squares / count), present
