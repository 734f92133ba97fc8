"""From arrays and DataFrames to a `Dataset`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hpo.data.assembly import assemble_dataset
from hpo.data.cells import format_cells
from hpo.data.dataset import Array, Dataset
from hpo.data.format_1 import load_expected_format
from hpo.data.labels import are_one_hot
from hpo.data.load import add_held_out_files
from hpo.data.numeric import convert_array
from hpo.data.parts import Part, Role
from hpo.data.several_inputs import has_several_inputs, pack_inputs
from hpo.data.split_column import apply_split_column
from hpo.data.table import Table, convert_frame, expand_name_lists, is_frame
from hpo.errors import UsageError
from hpo.schema import InputSpec
from hpo.settings.data import DataSource


def load_dataset_from_memory(
    data: Any,
    source: DataSource,
    validation: Any = None,
    test: Any = None,
    expected_fingerprint: str | None = None,
    sample_weight: Any = None,
) -> Dataset:
    """As `load_dataset`, for `data`, `validation` and `test` in memory.

    Each is `(x, y)` or `(x, y, sample_weight)` of arrays, DataFrames or Series, or a DataFrame with
    the column `source.label`. `x` may be a list or a dict of arrays. `sample_weight` is for `data`.
    """
    values: dict[Role, Any] = {"train": data, "validation": validation, "test": test}

    def load_values() -> Dataset:
        notes: list[str] = []
        converter = _PartConverter(source)
        parts = {
            role: converter.convert_part(value, role)
            for role, value in values.items()
            if value is not None
        }
        if sample_weight is not None:
            if parts["train"].weights is not None:
                raise UsageError("Give sample_weight= or data=(x, y, sample_weight), not both.")
            weights = convert_array(sample_weight, "sample_weight")
            parts["train"] = replace(parts["train"], weights=weights)
        parts = add_held_out_files(apply_split_column(parts, source, notes), source, notes)
        return assemble_dataset(parts, source, notes, converter.input_specs, converter.target_names)

    return load_expected_format(load_values, expected_fingerprint)


@dataclass
class _PartConverter:
    """The training part, which comes first, sets the order of named inputs and label columns."""

    source: DataSource
    input_specs: tuple[InputSpec, ...] = ()
    target_names: tuple[str, ...] = ()

    def convert_part(self, value: Any, role: Role) -> Part:
        origin = "data" if role == "train" else f"{role}_data"
        if is_frame(value):
            if self.source.label is None:
                raise UsageError(f"{origin} is a table: name the column to predict with label=.")
            table = convert_frame(value, origin)
            return Part(origin, table, table[self.source.label])
        if not isinstance(value, tuple | list) or len(value) not in (2, 3):
            raise UsageError(
                f"{origin} should be (x, y), (x, y, sample_weight) or a DataFrame, "
                f"not {type(value).__name__}."
            )
        x, y, weights = (*value, None)[:3]
        labels = self._convert_labels(y, origin, role)
        weights = None if weights is None else convert_array(weights, origin)
        if self.input_specs or (role == "train" and has_several_inputs(x, len(labels))):
            rows, self.input_specs = pack_inputs(x, origin, self.input_specs)
            return Part(origin, rows, labels, weights=weights)
        if not is_frame(x):
            return Part(origin, convert_array(x, origin), labels, weights=weights)
        table = convert_frame(x, origin)
        _check_labels_absent(table, labels, self.source)
        return Part(origin, table, labels, weights=weights)

    def _convert_labels(self, y: Any, origin: str, role: Role) -> Array:
        if not is_frame(y):
            return np.atleast_1d(convert_array(y, origin))
        columns = {str(name): y[name] for name in (y if isinstance(y, dict) else y.columns)}
        if role == "train":
            self.target_names = tuple(columns)
        names = self.target_names if self.target_names[1:] else tuple(columns)
        if set(names) != columns.keys():
            raise UsageError(
                f"{origin}: y has the columns {[*columns]}, but should have {[*names]}."
            )
        arrays = [convert_array(columns[name], origin) for name in names]
        if len({array.shape for array in arrays}) != 1 or arrays[0].shape[1:] not in ((), (1,)):
            raise UsageError(f"{origin}: the columns of y should be flat and of one length.")
        return np.column_stack(arrays)


def _check_labels_absent(table: Table, labels: Array, source: DataSource) -> None:
    dropped = set(map(table.find_column, expand_name_lists(source.drop)))
    label_columns = labels.T if labels.ndim == 2 and not are_one_hot(labels) else [labels.ravel()]
    for name, column in table.columns.items():
        if name not in dropped and any(_have_equal_cells(column, y) for y in label_columns):
            raise UsageError(
                f"{table.origin}: x still has the labels, as its column {name!r}. Drop it."
            )


def _have_equal_cells(first: Array, second: Array) -> bool:
    """However they mark missing values. The first rows decide for most columns."""
    return len(first) == len(second) and all(
        np.array_equal(format_cells(first[:count]), format_cells(second[:count]))
        for count in (50, len(first))
    )
