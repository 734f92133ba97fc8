"""How a model takes one column of a table."""

from typing import Any, Literal

from pydantic import Field

from hpo.documents import Document


def _omit_if_empty(default: Any) -> Any:
    return Field(default, exclude_if=lambda value: not value)


class Column(Document):
    """One of a table's columns that the model takes, and how its cells were written in training."""

    name: str
    categories: tuple[str, ...] | None = None
    # The last so many categories are not one-hot. They share one input, which holds their index.
    indexed_count: int = _omit_if_empty(0)
    spellings: tuple[tuple[str, str], ...] = ()  # other cells that mean a category, and that one
    # Of a date, in seconds. Each adds the sine and the cosine of the date's phase as inputs.
    periods: tuple[int, ...] | None = Field(None, exclude_if=lambda value: value is None)
    date_format: str | None = _omit_if_empty(None)
    date_order: Literal["day first", "month first"] | None = _omit_if_empty(None)
    length: int | None = _omit_if_empty(None)  # of a vector
    unit: str = _omit_if_empty("")
    decimal: str = _omit_if_empty("")
    missing: tuple[str, ...] = _omit_if_empty(())  # cells that mark a missing value
    format_version: int = 1  # of the rules that read the training data

    @property
    def kind(self) -> Literal["number", "category", "date", "vector"]:
        if self.categories is not None:
            return "category"
        return "date" if self.periods is not None else "vector" if self.length else "number"

    @property
    def one_hot_width(self) -> int:
        """Text has one input for any other or no value, then one for each one-hot category."""
        return 0 if self.categories is None else 1 + len(self.categories) - self.indexed_count

    @property
    def index_factors(self) -> list[int]:
        """Their dot product with a text's inputs is its category's index, which counts from 1."""
        return [*range(self.one_hot_width), *[1] * bool(self.indexed_count)]

    @property
    def width(self) -> int:
        if self.categories is not None:
            return self.one_hot_width + bool(self.indexed_count)
        return self.length or 1 + 2 * len(self.periods or ())
