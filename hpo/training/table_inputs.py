"""The inputs of a model for a table with text or dates, and their encoding in stock Keras."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from hpo.column import Column
from hpo.data.dataset import Array
from hpo.data.features import get_column_offsets
from hpo.schema import Schema
from hpo.training.scaling import center_inputs

# Keras' cost of saving, loading and tracing grows with each input layer. A wider table has two.
MAX_COLUMN_INPUTS = 1000


def group_column_indices(columns: Sequence[Column]) -> dict[str, list[int]]:
    """The indices of the `numbers` and the `text` columns; a group without any is omitted."""
    groups: dict[str, list[int]] = {}
    for index, column in enumerate(columns):
        groups.setdefault("numbers" if column.categories is None else "text", []).append(index)
    return groups


def group_columns(values: dict[str, Array], schema: Schema) -> dict[str, Array]:
    """Columns by input name, as the matrices that a model with `grouped_inputs` takes."""
    names = schema.input_names
    return {
        group: np.column_stack([values[names[index]] for index in indices])
        for group, indices in group_column_indices(schema.columns).items()
    }


def decode_columns(x: Array, schema: Schema) -> dict[str, Array]:
    """Encoded rows as columns by input name: the inverse of the model's encoding."""
    blocks = np.split(x, get_column_offsets(schema.columns)[1:-1], axis=1)
    return {
        name: (block if column.length else block[:, 0])
        if column.categories is None
        else np.array(["", *column.categories], object)[(block @ column.index_factors).astype(int)]
        for name, column, block in zip(schema.input_names, schema.columns, blocks, strict=True)
    }


def build_table_model(
    schema: Schema, center: Array | None, compute_outputs: Callable[[Any], Any]
) -> keras.Model:
    """A model that encodes the table's columns and passes the rows to `compute_outputs`."""
    groups = group_column_indices(schema.columns)
    dtypes = {"numbers": "float32" if center is None else "float64", "text": "string"}
    lengths = [column.length or 1 for column in schema.columns]
    matrices = {
        group: keras.Input(
            (sum(lengths[index] for index in indices),), dtype=dtypes[group], name=group
        )
        for group, indices in groups.items()
    }
    outputs = compute_outputs(_encode_table(matrices, schema.columns, center))
    if schema.grouped_inputs:
        return keras.Model(matrices, outputs)

    # The outer model has three layers of its own, whose names no column may share.
    names = schema.input_names
    layer_names = (name for index in itertools.count() if (name := f"layer_{index}") not in names)
    inputs: dict[int, Any] = {}
    concatenated = {}
    for group, indices in groups.items():
        tensors = [
            keras.Input((lengths[index],), dtype=dtypes[group], name=names[index])
            for index in indices
        ]
        inputs |= dict(zip(indices, tensors, strict=True))
        concatenate = keras.layers.Concatenate(name=next(layer_names), dtype=dtypes["numbers"])
        concatenated[group] = concatenate(tensors) if len(tensors) > 1 else tensors[0]
    inner = keras.Model(matrices, outputs, name=next(layer_names))
    return keras.Model(
        {name: inputs[index] for index, name in enumerate(names)}, inner(concatenated)
    )


def _encode_table(matrices: dict[str, Any], columns: Sequence[Column], center: Array | None) -> Any:
    """The same features as `hpo.data.features.encode_table`, in a fixed number of layers."""
    # For each block of features, their indices in an encoded row.
    numeric: list[int] = []
    sines: list[int] = []
    cosines: list[int] = []
    one_hot: list[int] = []
    dates: list[int] = []  # for each period, the index of its date among the numbers
    for column, offset in zip(columns, get_column_offsets(columns), strict=False):
        indices = range(offset, offset + column.width)
        if count := len(column.periods or ()):
            dates += [len(numeric)] * count
            sines += indices[1 : 1 + count]
            cosines += indices[1 + count :]
        if column.categories is None:
            numeric += indices[: column.length or 1]
        else:
            one_hot += indices
    blocks = []
    if numeric:
        blocks.append(
            center_inputs(matrices["numbers"], None if center is None else center[numeric])
        )
    if dates:
        periods = np.array(
            [period for column in columns for period in column.periods or ()], np.float32
        )
        seconds = keras.ops.take(blocks[0], np.array(dates, np.int32), axis=1)
        angles = keras.ops.multiply(keras.ops.mod(seconds, periods), math.tau / periods)
        blocks += [keras.ops.sin(angles), keras.ops.cos(angles)]
    if one_hot:
        text_columns = [column for column in columns if column.categories is not None]
        blocks.append(_encode_text(matrices["text"], text_columns))
    if len(blocks) == 1:
        return blocks[0]
    order = np.argsort([*numeric, *sines, *cosines, *one_hot]).astype(np.int32)
    return keras.ops.take(keras.ops.concatenate(blocks, 1), order, axis=1)


def _encode_text(cells: Any, columns: Sequence[Column]) -> Any:
    """Maps each cell to a word id, the pair of word and column to a category, and that to one-hot.

    Each lookup gives 0 for an unknown value, which is also a column's feature for one.
    """
    word_ids: dict[str, int] = {}
    category_indices: dict[int, int] = {}
    for column_index, column in enumerate(columns):
        indices = {word: index for index, word in enumerate(column.categories or (), 1)}
        indices |= {spelling: indices[category] for spelling, category in column.spellings}
        for word, index in indices.items():
            word_id = word_ids.setdefault(word, len(word_ids) + 1)
            category_indices[word_id * len(columns) + column_index] = index
    words = keras.layers.StringLookup(vocabulary=list(word_ids))(cells)
    keys = keras.ops.add(keras.ops.multiply(words, len(columns)), np.arange(len(columns)))
    entries = keras.layers.IntegerLookup(vocabulary=list(category_indices))(keys)
    categories = keras.ops.take(np.array([0, *category_indices.values()], np.int32), entries)
    widths = [column.width for column in columns]
    feature_columns = np.repeat(np.arange(len(columns), dtype=np.int32), widths)
    feature_categories = np.concatenate([np.arange(width, dtype=np.int32) for width in widths])
    codes = keras.ops.take(categories, feature_columns, axis=1)
    features = keras.ops.cast(keras.ops.equal(codes, feature_categories), "float32")
    if not any(column.indexed_count for column in columns):
        return features
    # A column's last feature is then the index of each category that is not one-hot.
    is_index = feature_categories == np.repeat([c.one_hot_width for c in columns], widths)
    limits = np.where(is_index, feature_categories, np.iinfo(np.int32).max).astype(np.int32)
    is_indexed = keras.ops.greater_equal(codes, limits)
    return keras.ops.where(is_indexed, keras.ops.cast(codes, "float32"), features)
