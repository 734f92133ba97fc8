"""What a model needs to know about its data, without the rows."""

import math
from typing import Literal

from pydantic import Field

from hpo.column import Column
from hpo.documents import Document

SCHEMA_ENTRY = "hpo.json"  # inside a .keras archive, which Keras loads without reading this entry

Task = Literal["classification", "regression"]
Label = bool | int | float | str
InputKind = Literal["image", "sequence", "array", "table"]


class InputSpec(Document):
    """One of several inputs."""

    key: int | str  # in the list or the dict that the user gave
    shape: tuple[int, ...]
    kind: InputKind = "array"

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Schema(Document):
    task: Task
    kind: InputKind
    classes: tuple[Label, ...] = ()  # the user's own labels, in the order of the model's outputs
    raw_shape: tuple[int, ...]  # one row as the user has it, and as an exported model takes it
    input_shape: tuple[int, ...]  # one row as the network takes it; images end in channels
    columns: tuple[Column, ...] = ()  # if it came as a table, in the order of the inputs
    # What white is, for images that did not come as 0 to 255; 0 if they had negative pixels.
    pixel_peak: float | None = None
    # The image files had over 8 bits, and their values are unchanged.
    raw_pixels: bool = Field(False, exclude_if=lambda value: not value)
    # Several inputs, which lie side by side in a row of `raw_shape`.
    input_specs: tuple[InputSpec, ...] = Field((), exclude_if=lambda value: not value)
    # The label columns, if there are several: regression targets, or independent `classes`.
    targets: tuple[Label, ...] = Field((), exclude_if=lambda value: not value)
    # These two describe a saved model, and are stored only where they apply.
    # The predicted class is `argmax(probabilities * decision_weights)`.
    decision_weights: tuple[float, ...] | None = Field(None, exclude_if=lambda value: not value)
    # A table's columns arrive as the matrices `numbers` and `text`, and not one by one.
    grouped_inputs: bool = Field(False, exclude_if=lambda value: not value)

    @property
    def input_names(self) -> list[str]:
        """The columns' names as Keras allows them for inputs: without a slash."""
        used_names, names = {column.name for column in self.columns}, []
        for column in self.columns:
            name = column.name.replace("/", "_")
            while name != column.name and name in used_names:
                name += "_"
            used_names.add(name)
            names.append(name)
        return names

    @property
    def has_text(self) -> bool:
        """Categories or dates: an exported model takes a dict of columns, not `raw_shape`."""
        return any(column.kind in ("category", "date") for column in self.columns)

    @property
    def outputs(self) -> int:
        return len(self.classes or self.targets) or 1

    @property
    def is_multi_label(self) -> bool:
        return bool(self.classes and self.targets)

    @property
    def has_exclusive_classes(self) -> bool:
        return bool(self.classes and not self.targets)

    @property
    def input_shapes(self) -> list[tuple[int, ...]]:
        return [spec.shape for spec in self.input_specs] or [self.input_shape]

    @property
    def input_kinds(self) -> list[InputKind]:
        return [spec.kind for spec in self.input_specs] or [self.kind]

    @property
    def has_flat_inputs(self) -> bool:
        return set(self.input_kinds) <= {"table", "array"}

    @property
    def input_keys(self) -> list[int | str]:
        return [spec.key for spec in self.input_specs]

    def nest_inputs[T](self, values: list[T]) -> T | list[T] | dict[int | str, T]:
        """A value for each input, in the structure of the user's data."""
        if not self.input_specs:
            return values[0]
        keys = self.input_keys
        return dict(zip(keys, values, strict=True)) if isinstance(keys[0], str) else values


class DatasetMetadata(Document):
    """A data set as a study records it."""

    fingerprint: str
    inputs: Schema
    train_rows: int  # in one fold
    validation_rows: int  # in all folds together
    test_rows: int
    folds: int
