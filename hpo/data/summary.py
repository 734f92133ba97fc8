"""How a run would read and split the data, for `hpo data` and the service's page."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from pydantic import Field

from hpo.column import Column
from hpo.data.assembly import assemble_dataset, select_labelled_parts
from hpo.data.dataset import Array, Dataset
from hpo.data.features import read_column
from hpo.data.load import read_parts
from hpo.data.parts import Parts, Role
from hpo.data.progress import report_progress
from hpo.data.table import Table
from hpo.documents import Document
from hpo.formatting import format_quantity
from hpo.schema import InputKind, Label, Task
from hpo.settings.data import DataSource


def _is_none(value: object) -> bool:
    return value is None


class ColumnSummary(Document):
    """Fields that do not apply to its `kind` are None, and are not serialized."""

    name: str
    kind: Literal["number", "category", "date", "vector", "left out"]
    min: float | str | None = Field(None, exclude_if=_is_none)  # ISO text for dates
    max: float | str | None = Field(None, exclude_if=_is_none)
    missing: float | None = Field(None, exclude_if=_is_none)  # the share of cells
    categories: int | None = Field(None, exclude_if=_is_none)
    size: int | None = Field(None, exclude_if=_is_none)  # of a vector
    why: str | None = Field(None, exclude_if=_is_none)


class DatasetSummary(Document):
    rows: int  # in all splits
    splits: dict[Role, int]  # with cross-validation, those of the first fold
    folds: int
    task: Task
    classes: tuple[Label, ...]
    class_counts: tuple[int, ...]
    label: ColumnSummary | None  # for regression
    kind: InputKind
    input_shape: tuple[int, ...]
    columns: tuple[ColumnSummary, ...]
    notes: tuple[str, ...]


def summarize_dataset(source: DataSource) -> DatasetSummary:
    notes: list[str] = []
    parts = read_parts(source, notes)
    data = assemble_dataset(parts, source, notes)
    schema, fold = data.schema, data.folds[0]
    splits: dict[Role, Array] = {
        "train": fold.train,
        "validation": fold.validation,
        "test": data.test,
    }
    y = data.y[np.concatenate(list(splits.values()))]
    counts = []
    if schema.classes:
        totals = y.sum(0) if schema.is_multi_label else np.bincount(y, minlength=schema.outputs)
        counts = totals.astype(int).tolist()
    return DatasetSummary(
        rows=len(y),
        splits={role: len(rows) for role, rows in splits.items()},
        folds=len(data.folds),
        task=schema.task,
        classes=schema.classes,
        class_counts=tuple(counts),
        label=None if schema.classes else _summarize_numbers(source.label or "label", y),
        kind=schema.kind,
        input_shape=schema.input_shape,
        columns=tuple(_summarize_columns(select_labelled_parts(parts, source, []), data, source)),
        notes=data.notes,
    )


def _summarize_columns(parts: Parts, data: Dataset, source: DataSource) -> Iterator[ColumnSummary]:
    """In the table's order, without the label."""
    tables = [part.x for part in parts.values() if isinstance(part.x, Table)]
    features = {column.name: column for column in data.schema.columns}
    for name in tables[0].columns if tables else ():
        report_progress(f"summarizing the column {name!r}")
        if column := features.get(name):
            cells = np.concatenate([read_column(table, column) for table in tables])
            yield _summarize_feature(column, cells)
        elif name != tables[0].find_column(source.label or ""):
            yield ColumnSummary(name=name, kind="left out", why=data.left_out_columns.get(name))
    if source.split_column:
        yield ColumnSummary(name=source.split_column, kind="left out", why="it gives the split")


def _summarize_feature(column: Column, cells: Array) -> ColumnSummary:
    if column.kind == "category":
        return ColumnSummary(
            name=column.name,
            kind="category",
            categories=len(column.categories or ()),
            missing=float(np.mean(cells == "")),
        )
    if column.kind == "number" and np.fmin.reduce(cells) == np.fmax.reduce(cells) != 0:
        cells = np.nan_to_num(cells)  # the empty cells of a flag count as 0
    return _summarize_numbers(column.name, cells, column.kind)


def _summarize_numbers(
    name: str, values: Array, kind: Literal["number", "date", "vector"] = "number"
) -> ColumnSummary:
    present = values[~np.isnan(values)]
    bounds = [float(present.min()), float(present.max())] if present.size else []
    low, high = (list(map(_format_time, bounds)) if kind == "date" else bounds) or (None, None)
    return ColumnSummary(
        name=name,
        kind=kind,
        min=low,
        max=high,
        missing=(values.size - present.size) / values.size,
        size=values.shape[1] if kind == "vector" else None,
    )


def _format_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def format_column_details(column: ColumnSummary) -> str:
    """The range of a column or the number of its categories, or why it is left out."""
    if column.categories is not None:
        return format_quantity(column.categories, "value")
    if column.min is None:
        return column.why or ""
    bounds = (column.min, column.max)
    text = " to ".join(bound if isinstance(bound, str) else f"{bound:.10g}" for bound in bounds)
    return f"{column.size} numbers, {text}" if column.size else text
