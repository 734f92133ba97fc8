"""From the parts' tables or arrays to one array of inputs and its schema."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hpo.column import Column
from hpo.data.columns import choose_columns
from hpo.data.dataset import Array, split_inputs, unroll_steps
from hpo.data.features import (
    compute_table_center,
    describe_unknown_categories,
    encode_table,
)
from hpo.data.labels import Targets
from hpo.data.layout import find_pixel_peak, infer_kind
from hpo.data.limits import check_memory
from hpo.data.numeric import to_numeric_rows
from hpo.data.parts import Part
from hpo.data.precision import check_range, compute_center, narrow_values
from hpo.data.table import Table
from hpo.errors import UsageError
from hpo.schema import InputKind, InputSpec, Schema
from hpo.settings.data import DataSource, parse_dimensions


@dataclass(frozen=True)
class EncodedInputs:
    x: Array  # as `Dataset.x`
    center: Array | None  # as `Dataset.input_center`
    schema: Schema
    notes: list[str]
    left_out_columns: dict[str, str]


def encode_parts(
    parts: list[Part],
    targets: Targets,
    source: DataSource,
    training_rows: Array,
    previous: EncodedInputs | None = None,
    input_specs: tuple[InputSpec, ...] = (),
) -> EncodedInputs:
    """Columns, categories and the centre come from `training_rows`.

    The array of `previous`, an encoding of the same parts, is reused if those are unchanged.
    """
    notes: list[str] = []
    training = parts[0]
    tables = [part.x for part in parts if isinstance(part.x, Table)]
    arrays = [
        to_numeric_rows(part.x, part.origin) for part in parts if not isinstance(part.x, Table)
    ]
    if tables:
        columns, left_out = choose_columns(tables[0], source, training_rows, notes)
        raw_shape: tuple[int, ...] = (sum(column.width for column in columns),)
        for table in tables[1:]:
            notes += describe_unknown_categories(table, columns)
    else:
        _check_shapes(parts, arrays)
        columns, left_out, raw_shape = (), {}, arrays[0].shape[1:]
    schema = _build_schema(raw_shape, columns, targets, source)
    if input_specs:
        schema = schema.model_copy(update={"input_specs": input_specs})
        schema = _infer_input_kinds(schema, arrays[0], training_rows)
    elif (
        not (tables or source.image_shape or training.from_image_files)
        and infer_kind(arrays[0], training_rows) == "sequence"
    ):
        schema = schema.model_copy(update={"kind": "sequence", "input_shape": raw_shape})

    center = None
    if schema.kind != "image":
        center = (
            compute_table_center(tables[0], columns, training_rows)
            if tables
            else _compute_array_center(arrays[0], training_rows, schema)
        )
        center = center if center.any() else None
    if (
        previous
        and _have_same_layout(previous.schema, schema)
        and _are_equal(previous.center, center)
    ):
        return replace(previous, notes=notes, left_out_columns=left_out)

    arrays = arrays or [encode_table(table, columns, np.float32, center) for table in tables]
    x = np.concatenate(arrays) if arrays[1:] else arrays[0]
    if schema.kind == "image" and _fits_uint8(x):
        x = np.ascontiguousarray(x, np.uint8)
    else:
        if not tables:  # a copy, since the array may be the caller's
            check_memory(4 * x.size, training.origin)
            check_range(x, training.origin)
            x = narrow_values(x, center)
        # One bit pattern for NaN and one for 0, so that equal rows have equal bytes.
        x[np.isnan(x)] = np.nan
        x += 0
    x = x.reshape(-1, *schema.input_shape)
    if schema.kind == "image" and not training.from_image_files:
        pixel_peak = find_pixel_peak(x[: len(training.labels)])
        schema = schema.model_copy(update={"pixel_peak": pixel_peak})
    if training.raw_pixels:
        schema = schema.model_copy(update={"raw_pixels": True})
    return EncodedInputs(x, center, schema, notes, left_out)


def _infer_input_kinds(schema: Schema, values: Array, rows: Array) -> Schema:
    specs = tuple(
        spec.model_copy(update={"kind": infer_kind(view, rows)})
        for spec, view in zip(schema.input_specs, split_inputs(values, schema), strict=True)
    )
    return schema.model_copy(update={"input_specs": specs})


def _compute_array_center(values: Array, rows: Array, schema: Schema) -> Array:
    center = np.zeros((1, *schema.input_shape))
    views = zip(split_inputs(values, schema), split_inputs(center, schema), strict=True)
    for kind, (input_values, input_center) in zip(schema.input_kinds, views, strict=True):
        if kind != "image":
            input_center[...] = compute_center(*unroll_steps(input_values, rows, kind))
    return np.asarray(center[0])


def _have_same_layout(first: Schema, second: Schema) -> bool:
    fields = ("kind", "columns", "input_specs")
    return all(getattr(first, name) == getattr(second, name) for name in fields)


def _are_equal(first: Array | None, second: Array | None) -> bool:
    return first is second if first is None or second is None else np.array_equal(first, second)


def _check_shapes(parts: list[Part], arrays: list[Array]) -> None:
    expected_shape = arrays[0].shape[1:]
    for part, array in zip(parts, arrays, strict=True):
        description = f"A row of {part.origin} has the shape {array.shape[1:]}"
        if not array.size:
            raise UsageError(f"{description}, which is empty.")
        if array.shape[1:] != expected_shape:
            raise UsageError(f"{description}, but a training row {expected_shape}.")


def _build_schema(
    raw_shape: tuple[int, ...], columns: tuple[Column, ...], targets: Targets, source: DataSource
) -> Schema:
    shape = parse_dimensions(source.image_shape) if source.image_shape else raw_shape
    text_names = [column.name for column in columns if column.kind in ("category", "date")]
    if source.image_shape and text_names:
        raise UsageError(f"--image-shape needs numbers, but {text_names[0]!r} is text: --drop it.")
    if math.prod(shape) != math.prod(raw_shape):
        raise UsageError(
            f"--image-shape {source.image_shape} needs {math.prod(shape):,} numbers a row, but "
            f"there are {math.prod(raw_shape):,}."
        )
    if len(shape) == 3 and shape[0] in (1, 3) and shape[2] > 4:
        raise UsageError(
            f"Images of the shape {shape} have their channels first. Put them last: "
            "x.transpose(0, 2, 3, 1)."
        )
    kind: InputKind = "image" if len(shape) in (2, 3) else "table" if columns else "array"
    return Schema(
        task=targets.task,
        kind=kind,
        classes=targets.classes,
        raw_shape=raw_shape,
        input_shape=(*shape, 1) if len(shape) == 2 else shape,
        columns=columns,
        targets=targets.names,
    )


def _fits_uint8(x: Array) -> bool:
    return x.dtype == np.uint8 or bool(
        x.min() >= 0 and x.max() <= 255 and (x == x.astype(np.uint8)).all()
    )
