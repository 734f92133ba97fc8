"""From the parts that were read to one `Dataset`."""

import hashlib
from dataclasses import replace

import numpy as np

from hpo.data.cells import clear_missing, factorize_cells, format_cells
from hpo.data.dataset import Array, Dataset, make_fold
from hpo.data.dates import parse_times
from hpo.data.duplicates import Duplicates, hash_rows
from hpo.data.encoding import EncodedInputs, encode_parts
from hpo.data.features import get_column_offsets
from hpo.data.held_out_checks import check_classes, check_overlap
from hpo.data.labels import (
    Targets,
    are_one_hot,
    find_missing_labels,
    has_labels_equal_as_numbers,
    make_several_targets,
    make_targets,
    parse_directory_labels,
    parse_labels,
)
from hpo.data.parts import ROLES, Part, Parts
from hpo.data.rules import RULES
from hpo.data.sample_weights import join_weights, read_part_weights
from hpo.data.splits import Split, split_rows
from hpo.data.table import Table, format_names, normalize_column_name
from hpo.errors import UsageError
from hpo.schema import InputSpec, Label
from hpo.settings.data import DataSource
from hpo.settings.study import format_flag

_TABLE_FIELDS = ("drop", "keep", "categorical", "group", "time_column")
_IMBALANCED_SHARE = 0.8


def select_labelled_parts(raw_parts: Parts, source: DataSource, notes: list[str]) -> Parts:
    """The parts in the order of `ROLES`, with parsed labels and without unlabelled rows."""
    keep_text = source.task == "classification" and has_labels_equal_as_numbers(
        [part.labels for part in raw_parts.values()]
    )
    parts = {role: raw_parts[role] for role in ROLES if role in raw_parts}
    # Other splits of multi-label data may have one class in each row by chance.
    has_several_targets = parts["train"].labels.shape[1:2] > (1,) and not are_one_hot(
        parts["train"].labels
    )
    for role, part in parts.items():
        labels = part.labels
        if not has_several_targets and labels.shape[1:2] > (1,) and are_one_hot(labels):
            labels = labels.argmax(1)
        weights = read_part_weights(part, source.sample_weight, is_required=role == "train")
        part = replace(part, labels=labels, weights=weights)
        parts[role] = _select_labelled_rows(part, source, keep_text, notes)
    return parts


def assemble_dataset(
    raw_parts: Parts,
    source: DataSource,
    notes: list[str],
    input_specs: tuple[InputSpec, ...] = (),
    target_names: tuple[Label, ...] = (),
) -> Dataset:
    """The last two arguments describe several inputs and several label columns in memory."""
    by_role = select_labelled_parts(raw_parts, source, notes)
    parts, training = list(by_role.values()), by_role["train"]
    _check_part_kinds(parts, source)
    are_images = bool(source.image_shape) or (
        not isinstance(training.x, Table) and training.x.ndim > 2
    )
    task = source.task or ("classification" if _has_directory_labels(training) else None)
    labels, location = [part.labels for part in parts], _locate_labels(training, source)
    if any(values.ndim == 2 for values in labels):
        targets = make_several_targets(labels, task, target_names, location)
    else:
        targets = make_targets(labels, task, are_images, location, notes)
    check_classes(parts, targets)

    train_count, validation_count, test_count = (
        len(by_role[role].labels) if role in by_role else 0 for role in ROLES
    )
    sizes = (train_count, validation_count, test_count)
    times = training.times
    if isinstance(table := training.x, Table) and (name := source.time_column):
        times = parse_times(
            table[name], table.locate_column(name), table.decimal, source.date_format
        )
    groups = (
        read_groups(parts, source.group)
        if source.group and isinstance(training.x, Table)
        else training.groups
    )
    split = split_rows(targets, sizes, source, groups, times)
    inputs = encode_parts(parts, targets, source, split.training_rows, None, input_specs)
    overlap_notes: list[str] = []
    if RULES.get().detects_duplicates:
        # Copies are rows with equal encoded inputs, whatever their ids. The encoding depends on
        # the training rows, so data with copies is split and encoded a second time.
        hashes = hash_rows(inputs.x)
        check_overlap(parts, inputs.x, hashes, targets.keys, overlap_notes)
        duplicates = Duplicates(
            *(array[:train_count] for array in (inputs.x, hashes, targets.keys))
        )
        if duplicates.find_originals() is not None:
            split = split_rows(targets, sizes, source, groups, times, duplicates)
            inputs = encode_parts(parts, targets, source, split.training_rows, inputs, input_specs)
    notes += [*split.notes, *_describe_classes(targets, split), *inputs.notes, *overlap_notes]

    x, schema = inputs.x, inputs.schema
    missing_counts = np.isnan(x).sum(0) if x.dtype == np.float32 else np.zeros(1, int)
    for column, offset in zip(schema.columns, get_column_offsets(schema.columns), strict=False):
        if column.periods:  # a date's phases are not cells
            missing_counts[offset + 1 : offset + column.width] = 0
    # An input with one value is a flag, whose empty cells are a value of their own.
    if missing_counts.any() and (
        missing_count := missing_counts[np.fmin.reduce(x) < np.fmax.reduce(x)].sum()
    ):
        imputed = "0" if schema.kind == "image" else "their column's average over the training rows"
        notes.append(f"Empty cells ({missing_count:,}) count as {imputed}.")
    weights = join_weights(parts, split)
    return Dataset(
        x=x,
        y=targets.y,
        schema=schema,
        folds=tuple(make_fold(x, targets.y, schema, *fold) for fold in split.folds),
        test=split.test.astype(np.int32),
        has_gaps=bool(missing_counts.any()),
        fingerprint=_compute_fingerprint(inputs, targets, split, weights),
        notes=tuple(notes),
        input_center=inputs.center,
        left_out_columns=inputs.left_out_columns,
        weights=weights,
        row_ids=np.concatenate([part.get_row_ids() for part in parts]),
    )


def _check_part_kinds(parts: list[Part], source: DataSource) -> None:
    is_table = isinstance(parts[0].x, Table)
    fields = [name for name in _TABLE_FIELDS if getattr(source, name)]
    if fields and not (is_table or parts[0].from_table):
        raise UsageError(
            f"{format_flag(fields[0])} names a column, but {parts[0].origin} is not a table."
        )
    if any(isinstance(part.x, Table) != is_table for part in parts):
        raise UsageError("The training, validation and test data should all be tables, or none.")


def _has_directory_labels(part: Part) -> bool:
    return part.from_image_files and not part.from_table


def _locate_labels(part: Part, source: DataSource) -> str:
    if isinstance(part.x, Table) and source.label:
        return part.x.locate_column(source.label)
    return f"{part.origin}: the list of labels"


def _select_labelled_rows(
    part: Part, source: DataSource, keep_text: bool, notes: list[str]
) -> Part:
    x = part.x
    decimal = x.decimal if isinstance(x, Table) else "."
    if _has_directory_labels(part) and source.task != "regression":
        labels = parse_directory_labels(part.labels)
    else:
        location = _locate_labels(part, source)
        labels = clear_missing(part.labels.ravel(), source.missing).reshape(part.labels.shape)
        labels = parse_labels(labels, location, source.task, decimal, keep_text)
    row_count = len(x) if isinstance(x, Table) or x.ndim else 0
    if row_count != len(labels):
        raise UsageError(
            f"{part.origin} has {row_count:,} rows of inputs but {len(labels):,} labels."
        )
    if (is_missing := find_missing_labels(labels)).all():
        raise UsageError(f"{part.origin} has no row with a label.")
    part = replace(part, labels=labels)
    if is_missing.any():
        notes.append(f"Rows of {part.origin} left out for having no label: {is_missing.sum():,}.")
        return part.select_rows(~is_missing)
    return part


def read_groups(parts: list[Part], name: str) -> Array:
    """The group indices of the training part. The other parts must have other groups."""
    tables = [part.x for part in parts if isinstance(part.x, Table)]
    group_names, groups = factorize_cells(tables[0][name])
    if "" in group_names:
        location = tables[0].locate_column(name)
        raise UsageError(f"{location} has empty cells: every row needs its group.")
    seen_names = set(group_names)
    for table in tables[1:]:
        names = set(format_cells(table[name])) if table.find_column(name) else set()
        if shared_names := seen_names & names:
            raise UsageError(
                f"{table.locate_column(name)} has the group {min(shared_names)!r}, which is on "
                "another side of the split too."
            )
        seen_names |= names
    return groups


def _describe_classes(targets: Targets, split: Split) -> list[str]:
    if targets.names or not (classes := targets.classes):
        return []
    notes = []
    counts = np.bincount(targets.y[split.training_rows], minlength=len(classes))
    if classes != tuple(range(len(classes))):
        notes.append(f"Classes: {format_names(classes)}.")
    if absent := [label for label, count in zip(classes, counts, strict=True) if not count]:
        notes.append(f"No training row has the label {format_names(absent)}.")
    if (share := counts.max() / counts.sum()) >= _IMBALANCED_SHARE:
        notes.append(
            f"{share:.0%} of rows are {classes[counts.argmax()]!r}: "
            "--metric balanced_accuracy or macro_f1 weights all classes equally."
        )
    return notes


def _compute_fingerprint(
    inputs: EncodedInputs, targets: Targets, split: Split, weights: Array | None
) -> str:
    """Stored studies hold this value, so it must not change for the same content and split."""
    schema = inputs.schema
    names = [(normalize_column_name(column.name), column.categories) for column in schema.columns]
    classes = [str(label).casefold() for label in schema.classes]
    digest = hashlib.sha256(ascii((inputs.x.shape, names, classes)).encode())
    for rows in (split.test, *(validation for _, validation in split.folds)):
        digest.update(np.append(rows, -1).astype(np.int32).data)
    digest.update(inputs.x.data)
    digest.update(np.ascontiguousarray(targets.keys).data)
    if schema.input_specs or schema.targets:
        digest.update(ascii((schema.input_specs, schema.targets)).encode())
        digest.update(targets.y.tobytes())
    for optional in (inputs.center, targets.key_center or None, split.excluded_rows, weights):
        if optional is not None:
            digest.update(np.asarray(optional, np.float64).tobytes())
    return digest.hexdigest()[:16]
