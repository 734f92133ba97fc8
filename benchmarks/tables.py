"""Markdown tables for the docs."""

import statistics
from collections.abc import Iterable, Sequence


def format_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def format_seconds_table(columns: dict[str, dict[str, float]]) -> str:
    names = next(iter(columns.values()))
    rows = ([name, *(f"{column[name]:.2f}" for column in columns.values())] for name in names)
    return format_table(["seconds", *columns], rows)


def format_median(values: Sequence[float], form: str) -> str:
    """The median, with the range if there is one."""
    median, low, high = statistics.median(values), min(values), max(values)
    return f"{median:{form}}" + (f" ({low:{form}} to {high:{form}})" if len(values) > 1 else "")
