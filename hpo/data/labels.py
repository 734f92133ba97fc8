"""From the user's labels to a task, its classes and its targets."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpo.data.cells import factorize_cells, format_cells, is_numeric
from hpo.data.dataset import Array
from hpo.data.limits import MAX_CLASSES
from hpo.data.number_syntax import MISSING_WORDS
from hpo.data.numbers import clear_infinities, clear_null_labels, parse_label_text, parse_numbers
from hpo.data.precision import check_range, compute_center, narrow_values
from hpo.data.rules import RULES
from hpo.errors import UsageError
from hpo.schema import Label, Task

_FEW_CLASSES = 20
# Labels that would not survive a round trip through float64.
_CODE = re.compile(r"(?i)0\d+|\d{16,}|[-+]?(9\d{15}|\d{17,})(\.0*)?|true|false")
_FRACTION = re.compile(r"\d+[.,]\d*[1-9]0*")


@dataclass(frozen=True)
class Targets:
    task: Task
    classes: tuple[Label, ...]
    y: Array
    keys: Array  # for strata and the fingerprint: class indices, or float32 of `y - key_center`
    key_center: float = 0.0
    names: tuple[Label, ...] = ()  # as `Schema.targets`


def has_labels_equal_as_numbers(parts: Sequence[Array]) -> bool:
    """Whether one part has labels such as 1.1 and 1.10, which are two classes."""
    for values in parts:
        if not is_numeric(values):
            fractions = list(filter(_FRACTION.fullmatch, factorize_cells(values.ravel())[0]))
            if len({text.rstrip("0") for text in fractions}) < len(fractions):
                return True
    return False


def are_one_hot(values: Array) -> bool:
    return bool(values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all())


def parse_labels(
    values: Array, location: str, task: Task | None, decimal: str, keep_text: bool
) -> Array:
    """Numbers with NaN for missing ones, or text with "". Several columns must be numbers."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim == 2 and values.size:
        if (numbers := parse_numbers(values.ravel(), location, decimal)) is None:
            raise UsageError(f"{location} has several columns, which should all be numbers.")
        return numbers.reshape(values.shape)
    if values.ndim != 1:
        raise UsageError(
            f"{location} should have one label a row, or a row of numbers, not the shape "
            f"{values.shape}."
        )
    if is_numeric(values):
        return clear_infinities(values)
    text = format_cells(values)
    if keep_text or (task != "regression" and any(map(_CODE.fullmatch, set(text)))):
        return clear_null_labels(text)
    return parse_label_text(text, location, decimal, task)


def parse_directory_labels(names: Array) -> Array:
    """Integers if every name is one, so that 10 sorts after 9; otherwise the names."""
    are_integers = all(re.fullmatch(r"0|[1-9][0-9]{0,14}", name) for name in set(names))
    return names.astype(np.int64) if are_integers else names


def find_missing_labels(labels: Array) -> Array:
    is_missing = np.isnan(labels) if is_numeric(labels) else labels == ""
    return np.asarray(is_missing.any(1) if labels.ndim == 2 else is_missing)


def make_targets(
    parts: Sequence[Array], task: Task | None, are_images: bool, location: str, notes: list[str]
) -> Targets:
    """The labels of all parts, concatenated."""
    classes: list[Label]
    if all(map(is_numeric, parts)):
        labels = np.concatenate(parts)
        check_range(labels, location)
        distinct, y = np.unique(labels, return_inverse=True)
        are_integers = distinct.dtype.kind != "f" or bool((distinct == distinct.round()).all())
        if (
            task or _infer_task(distinct, len(y), are_integers, are_images, location)
        ) == "regression":
            return _make_regression_targets(labels, len(parts[0]))
        if task is None and len(distinct) > 2 and not are_images:
            notes.append("The labels are read as classes. For amounts, add --task regression.")
        classes = distinct.tolist()
        if are_integers and distinct.dtype.kind == "f":
            classes = list(map(int, classes))
    else:
        names, y = factorize_cells(np.concatenate([format_cells(part) for part in parts]))
        if suspects := _find_suspect_labels(names):
            listed = ", ".join(map(repr, suspects[:10]))
            notes.append(f"Each of these labels is a class of its own: {listed}.")
        classes = list(names)
    if len(classes) < 2:
        raise UsageError(
            f"{location} has the same label in every row, so there is nothing to learn."
        )
    if len(classes) > min(MAX_CLASSES, max(_FEW_CLASSES, len(y) / 2)):
        raise UsageError(
            f"{location} has {len(classes):,} classes in {len(y):,} rows. Classification needs two "
            f"rows a class on average, and at most {MAX_CLASSES:,} classes."
        )
    y = y.astype(np.int32)
    return Targets("classification", tuple(classes), y, y)


def make_several_targets(
    parts: Sequence[Array], task: Task | None, names: tuple[Label, ...], location: str
) -> Targets:
    """Of labels with several columns: independent classes if all are 0 or 1, else amounts."""
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        raise UsageError(f"The labels' rows differ in shape between the splits: {sorted(shapes)}.")
    labels = np.concatenate(parts)
    check_range(labels, location)
    if (labels == labels[0]).all():
        raise UsageError(f"{location} is the same in every row, so there is nothing to learn.")
    names = names or tuple(range(labels.shape[1]))
    if task != "regression" and np.isin(labels, (0, 1)).all():
        # A row's stratum is its rarest class, so that every side of a split gets some of that.
        rarity = labels / np.maximum(labels.sum(0), 1)
        keys = np.where(labels.any(1), rarity.argmax(1), len(names)).astype(np.int32)
        return Targets("classification", names, labels.astype(np.int32), keys, names=names)
    may_be_classes = (labels % 1 == 0).all() and len(np.unique(labels)) <= _FEW_CLASSES
    if task == "classification" or (task is None and may_be_classes):
        raise UsageError(
            f"{location} has {len(names)} columns, which as classes must hold only 0 and 1. For "
            "amounts, add --task regression."
        )
    first = _make_regression_targets(labels[:, 0], len(parts[0]))
    return replace(first, y=labels.astype(np.float64), names=names)


def _make_regression_targets(labels: Array, training_count: int) -> Targets:
    center = compute_center(labels, np.arange(training_count))
    keys = narrow_values(labels, center)
    y = labels if RULES.get().centers_values else keys
    return Targets("regression", (), y.astype(np.float64), keys, float(center))


def _infer_task(
    distinct: Array, row_count: int, are_integers: bool, are_images: bool, location: str
) -> Task:
    count = len(distinct)
    if count <= 2 or (are_integers and count <= min(_FEW_CLASSES, row_count / 3)):
        return "classification"
    if not are_integers and count > min(_FEW_CLASSES, row_count / 3):
        return "regression"
    if are_integers:
        are_consecutive = int(distinct[-1]) - int(distinct[0]) + 1 == count
        if are_images and are_consecutive and distinct[0] in (0, 1) and row_count >= 3 * count:
            return "classification"
        if not are_consecutive and (row_count < 5 * count or count > 1000):
            return "regression"
    raise UsageError(
        f"{location} has {count:,} different numbers from {distinct[0]:g} to {distinct[-1]:g}, "
        "which could be classes or amounts. Add --task classification or --task regression."
    )


def _find_suspect_labels(names: list[str]) -> list[str]:
    """Possible typos: words that differ only in case or punctuation, and missing-value words."""
    spellings: dict[str, list[str]] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold()
        spellings.setdefault(key.rstrip(".,;!") or key, []).append(name)
    return [
        name
        for key, variants in spellings.items()
        if key in MISSING_WORDS or (len(variants) > 1 and len(key) > 1)
        for name in variants
    ]
