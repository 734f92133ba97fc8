"""New rows, converted to the form that an exported model takes."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpo.data.cells import format_cells, is_numeric
from hpo.data.dataset import Array
from hpo.data.features import describe_unknown_categories, encode_table, read_column
from hpo.data.format_1 import FORMAT_1_RULES
from hpo.data.load import is_table_file
from hpo.data.numeric import convert_array, to_numeric_rows
from hpo.data.precision import check_range
from hpo.data.readers import arrays
from hpo.data.readers.chunks import list_chunk_bounds
from hpo.data.readers.image_files import IMAGE_SUFFIXES, list_images
from hpo.data.readers.image_layout import has_class_directories
from hpo.data.readers.image_table import find_listed_images
from hpo.data.readers.tables import is_large_table, read_table
from hpo.data.rules import RULES, ReadingRules
from hpo.data.several_inputs import read_several_inputs
from hpo.data.streaming import stream_table
from hpo.data.table import Table, convert_frame, expand_name_lists, is_frame
from hpo.errors import UsageError
from hpo.files import expand_path
from hpo.schema import Schema
from hpo.settings.data import DataSource
from hpo.settings.table_format import DETECTED_FORMAT, TableFormat


@dataclass(frozen=True)
class Inputs:
    values: Array | dict[str, Array]  # columns by name, if some are text
    files: list[str] | None = None  # of images
    notes: list[str] = field(default_factory=list)
    ids: dict[str, list[Any]] = field(default_factory=dict)  # the columns of --id-column
    first_row: int = 0  # the index in the file, for a chunk

    def __len__(self) -> int:
        return len(
            next(iter(self.values.values())) if isinstance(self.values, dict) else self.values
        )

    def __getitem__(self, rows: slice) -> Array | dict[str, Array]:
        if isinstance(self.values, dict):
            return {name: column[rows] for name, column in self.values.items()}
        return self.values[rows]


def read_inputs(
    source: Any,
    schema: Schema,
    table_format: TableFormat = DETECTED_FORMAT,
    id_names: Sequence[str] = (),
) -> Inputs:
    """`source` is a path, an array or a DataFrame. `id_names` are columns of a table file."""
    if schema.input_specs:
        inputs = Inputs(read_several_inputs(source, schema))
    elif is_frame(source):
        inputs = _convert_table(convert_frame(source, "The input"), schema)
    elif isinstance(source, str | Path):
        inputs = _read_path(expand_path(source), schema, table_format, id_names)
    else:
        inputs = _convert_rows(convert_array(source, "The input"), "The input", schema)
    if not len(inputs):
        raise UsageError(
            f"{source if isinstance(source, str | Path) else 'The input'} has no rows."
        )
    if id_names and not inputs.ids:
        raise UsageError(f"--id-column needs a table, and {source} is not one.")
    return inputs


def read_input_chunks(
    path: Path, schema: Schema, table_format: TableFormat, id_names: Sequence[str]
) -> Iterator[Inputs]:
    """`read_inputs`, with a large table or .npy file in chunks of bounded memory."""
    path = expand_path(path)
    if schema.columns and path.exists() and is_table_file(path) and is_large_table(path):
        yield from _read_table_chunks(path, schema, table_format, id_names)
    elif not id_names and (rows := _map_rows(path, schema)) is not None:
        for start, stop in list_chunk_bounds(len(rows), rows.size):
            origin = f"{path}, from row {start + 1:,} on," if start else str(path)
            chunk = _convert_rows(np.array(rows[start:stop]), origin, schema)
            yield replace(chunk, first_row=start)
    else:
        yield read_inputs(path, schema, table_format, id_names)


def _map_rows(path: Path, schema: Schema) -> Array | None:
    """A memory map, if `path` is an .npy file of rows. `read_inputs` reports any other's fault."""
    if path.suffix.lower() == ".npy" and not schema.input_specs:
        with contextlib.suppress(OSError, ValueError):
            rows = np.lib.format.open_memmap(path, "r")
            if rows.ndim > 1 and rows.size == len(rows) * math.prod(schema.raw_shape) > 0:
                return rows
    return None


def _read_table_chunks(
    path: Path, schema: Schema, table_format: TableFormat, id_names: Sequence[str]
) -> Iterator[Inputs]:
    first_row, unreported = 0, list(schema.columns)
    text_names, rules = _list_text_names(schema, id_names), _choose_rules(schema)
    for table in stream_table(path, schema.columns, text_names, table_format, rules):
        notes = list(table.notes)
        for column in unreported.copy():
            if column_notes := describe_unknown_categories(table, [column]):
                notes += column_notes
                unreported.remove(column)
        yield Inputs(_get_values(table, schema), None, notes, _get_ids(table, id_names), first_row)
        first_row += len(table)


def _read_path(
    path: Path, schema: Schema, table_format: TableFormat, id_names: Sequence[str]
) -> Inputs:
    if not path.exists():
        raise UsageError(f"No file or directory {path}.")
    if is_table_file(path):
        return _read_table_file(path, schema, table_format, id_names)
    if arrays.is_array_file(path) or (
        path.is_dir() and not has_class_directories(path) and arrays.find_array_files(path)
    ):
        return _convert_rows(arrays.read_array(path), str(path), schema)
    if not (path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES):
        raise UsageError(
            f"{path} should be a table (.csv, .tsv, .xlsx, .parquet), arrays (.npy, .npz, IDX), "
            "an image or a directory of images."
        )
    if schema.kind != "image":
        raise UsageError(f"{path}: the model was not trained on images.")
    notes: list[str] = []
    if not (files := list_images(path, notes) if path.is_dir() else [str(path)]):
        raise UsageError(f"{path} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    return _read_images(path, files, schema, notes)


def _list_text_names(schema: Schema, id_names: Sequence[str]) -> list[str]:
    """The training data's decimal mark may decide what 1.200 means."""
    return expand_name_lists(id_names) + [
        column.name
        for column in schema.columns
        if column.kind in ("category", "date") or column.decimal == ","
    ]


def _choose_rules(schema: Schema) -> ReadingRules:
    is_format_1 = any(column.format_version == 1 for column in schema.columns)
    return FORMAT_1_RULES if is_format_1 else RULES.get()


def _get_ids(table: Table, id_names: Sequence[str]) -> dict[str, list[Any]]:
    """Text as the file has it. Only a Parquet column of floats is numeric here."""
    names = table.require_columns(id_names)
    return {
        name: (format_cells(cells) if is_numeric(cells) else cells).tolist()
        for name, cells in table.columns.items()
        if name in names
    }


def _read_table_file(
    path: Path, schema: Schema, table_format: TableFormat, id_names: Sequence[str]
) -> Inputs:
    names = [column.name for column in schema.columns]
    with RULES.set(_choose_rules(schema)):
        table = read_table(path, names, _list_text_names(schema, id_names), table_format)
    ids = _get_ids(table, id_names)
    if schema.columns:
        return replace(_convert_table(table, schema), ids=ids)
    if schema.kind == "image" and (files := find_listed_images(table, path, DataSource(), [])):
        if "" in files:
            raise UsageError(f"{path} has no image path in row {files.index('') + 1}.")
        return replace(_read_images(path, files, schema, list(table.notes)), ids=ids)
    raise UsageError(
        f"{path} is a table, but the model knows no column names. Give it arrays (.npy, "
        f".npz) with rows of the shape {schema.raw_shape}."
    )


def _read_images(path: Path, files: list[str], schema: Schema, notes: list[str]) -> Inputs:
    from hpo.data.readers.images import read_images

    pixels = read_images(files, schema.input_shape, schema.raw_pixels, notes)
    pixels = pixels.reshape(-1, *schema.raw_shape)
    if (peak := schema.pixel_peak) is not None:
        if not 0 < peak <= 255:
            raise UsageError(
                f"The model's training pixels did not run from 0 to 255 or less, so {path} "
                "cannot be scaled like them. Give arrays (.npy, .npz)."
            )
        notes.append(f"Pixels are scaled to run from 0 to {peak:g}, as in training.")
        pixels = pixels * np.float32(peak / 255)
    return Inputs(pixels, files, notes)


def _get_input_dtype(schema: Schema) -> type:
    """A model centres large numbers in float64, so they are not narrowed here. Pixels are."""
    return np.float32 if schema.kind == "image" else np.float64


def _convert_table(table: Table, schema: Schema) -> Inputs:
    if not schema.columns:  # trained on an array, so only the columns' order can count
        return _convert_rows(np.column_stack(list(table.columns.values())), table.origin, schema)
    values = _get_values(table, schema)
    return Inputs(values, notes=[*table.notes, *describe_unknown_categories(table, schema.columns)])


def _get_values(table: Table, schema: Schema) -> Array | dict[str, Array]:
    if not schema.has_text:
        return encode_table(table, schema.columns, _get_input_dtype(schema))
    return {
        name: read_column(table, column).astype(np.float64 if column.categories is None else object)
        for name, column in zip(schema.input_names, schema.columns, strict=True)
    }


def _convert_rows(values: Array, origin: str, schema: Schema) -> Inputs:
    if schema.has_text:
        raise UsageError(
            f"{origin}: the model has text or date columns, so it needs a table with names."
        )
    shapes = (schema.raw_shape, schema.input_shape, (math.prod(schema.raw_shape),))
    squeezed = {tuple(side for side in shape if side != 1) for shape in shapes}

    def matches_shape(shape: tuple[int, ...]) -> bool:
        return tuple(side for side in shape if side != 1) in squeezed

    if not (
        matches_shape(values.shape[1:]) or matches_shape(values.shape)
    ):  # rows, or a single one
        raise UsageError(
            f"{origin} has the shape {values.shape}, but the model takes rows of the shape "
            f"{schema.raw_shape}."
        )
    values = to_numeric_rows(values, origin).reshape(-1, *schema.raw_shape)
    check_range(values, origin)
    if values.dtype in (np.uint8, np.float32):
        return Inputs(values)
    return Inputs(values.astype(_get_input_dtype(schema), copy=False))
