"""A table's column that says which rows train, validate and test."""

import re
from dataclasses import replace

import numpy as np

from hpo.data.cells import factorize_cells, format_cells
from hpo.data.parts import ROLES, Parts, Role, infer_role
from hpo.data.table import Table
from hpo.errors import UsageError
from hpo.settings.data import DataSource

_ROLES_BY_CODE = {str(code): role for code, role in enumerate(ROLES)}
_SPLIT_NAME = re.compile(r"(?i)split|partition|usage|(^|[\W_]|sub|data)set$|train.?test")


def _parse_role(cell: str) -> Role | None:
    """Also reads PublicTest, and the 1.0 of a column with missing values."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell)
    return _ROLES_BY_CODE.get(cell.removesuffix(".0")) or infer_role(words)


def apply_split_column(parts: Parts, source: DataSource, notes: list[str]) -> Parts:
    """`parts`, with the training part divided by `source.split_column`, which is removed."""
    part, name = parts["train"], source.split_column
    if not isinstance(table := part.x, Table):
        if name:
            raise UsageError(f"--split-column names a column, but {part.origin} is not a table.")
        return parts
    if name is None:
        notes += _suggest_split_column(table, source)
        return parts
    cells, codes = factorize_cells(table[name])
    roles = np.array([_parse_role(cell) or "" for cell in cells])[codes]
    is_labelled = format_cells(part.labels) != "" if part.labels.ndim == 1 else roles != "?"
    if (is_invalid := (roles == "") & is_labelled).any():
        row = int(is_invalid.argmax())
        raise UsageError(
            f"{table.locate_column(name)} has {cells[codes[row]]!r:.60} in row {row + 1}. Each row "
            "needs train, validation or test, or 0, 1 or 2."
        )
    roles[~is_labelled] = "train"  # where they are left out and counted
    if not ((roles == "train") & is_labelled).any():
        raise UsageError(f"{table.locate_column(name)} has no labelled row with train or 0.")
    columns = table.columns.copy()
    del columns[table.require_column(name)]
    found: Parts = {}
    for role in ROLES:
        if (rows := roles == role).any():
            origin = f"{part.origin} ({role})"
            x = replace(table, origin=origin, columns=columns)
            found[role] = replace(part, origin=origin, x=x).select_rows(rows)
    if repeated := sorted(found.keys() & parts.keys() - {"train"}):
        raise UsageError(
            f"{table.locate_column(name)} and {repeated[0]}_data both give those rows."
        )
    return parts | found


def _suggest_split_column(table: Table, source: DataSource) -> list[str]:
    named = table.require_columns([*source.drop, *source.keep, *source.categorical])
    named.add(table.find_column(source.label or "") or "")
    return [
        f"{name!r} looks like a split. To use it as one, add --split-column {name}."
        for name, values in table.columns.items()
        if _SPLIT_NAME.search(name) and name not in named and values.ndim == 1
        if {"train"} < set(map(_parse_role, factorize_cells(values)[0])) <= set(ROLES)
    ]
