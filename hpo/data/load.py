"""From a `DataSource` to a `Dataset`."""

from pathlib import Path
from typing import Literal

from hpo.data.assembly import assemble_dataset
from hpo.data.cells import is_numeric
from hpo.data.dataset import Dataset
from hpo.data.format_1 import load_expected_format
from hpo.data.parts import Part, Parts, Role, infer_role
from hpo.data.progress import report_progress
from hpo.data.readers import arrays
from hpo.data.readers.array_names import parse_array_name
from hpo.data.readers.image_layout import find_labelled_images, has_class_directories
from hpo.data.readers.image_table import find_listed_images, read_listed_images
from hpo.data.readers.parquet import PARQUET_SUFFIXES, list_parquet_parts
from hpo.data.readers.tables import read_table
from hpo.data.readers.workbooks import WORKBOOK_SUFFIXES
from hpo.data.split_column import apply_split_column
from hpo.data.table import Table, expand_name_lists, format_missing_label, format_names
from hpo.errors import UsageError
from hpo.settings.data import BUILT_IN_DATA, NOT_A_FILE, DataSource

MNIST = Path(__file__).parent / "mnist" / "mnist.npz"
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data")
TABLE_SUFFIXES = (
    *PARQUET_SUFFIXES,
    *WORKBOOK_SUFFIXES,
    *_TEXT_SUFFIXES,
    *(f"{suffix}.gz" for suffix in _TEXT_SUFFIXES),
)
_FORMATS = (
    "mnist, fashion-mnist, a table (.csv, .tsv, .xlsx, .parquet), an .npz file, a directory of "
    ".npy or IDX files, or a directory with a subdirectory of images for each class"
)

type _Format = Literal["table", "images", "arrays"]


def load_dataset(source: DataSource, expected_fingerprint: str | None = None) -> Dataset:
    """Reads and splits the data that `source` names.

    `expected_fingerprint` is that of a stored study. If only the reading rules of an earlier
    format reproduce it, they apply. The caller compares the fingerprint of the result.
    """

    def load_files() -> Dataset:
        notes: list[str] = []
        return assemble_dataset(read_parts(source, notes), source, notes)

    return load_expected_format(load_files, expected_fingerprint)


def read_parts(source: DataSource, notes: list[str]) -> Parts:
    parts = _read_parts(source.data, source, None, notes)
    if "train" not in parts:
        raise UsageError(f"{source.data} has no training rows, only {' and '.join(parts)} rows.")
    return add_held_out_files(parts, source, notes)


def list_data_files(path: Path, source: DataSource | None = None) -> list[Path]:
    """The files that `load_dataset` reads for the data at `path`.

    Only a table is opened, to find the images that it lists, and only if `source` has a label.
    """
    source = source or DataSource()
    data_format, path = _locate_data(path, source)
    if data_format == "images":
        found = find_labelled_images(path, [], source.class_depth).values()
        return sorted(Path(file) for images in found for file in images.files)
    if arrays.is_single_array(path):
        files = arrays.find_array_files(path.parent).items()
        return [file for name, file in files if file == path or parse_array_name(name)]
    if path.is_dir():
        is_table = data_format == "table"
        return list_parquet_parts(path) if is_table else [*arrays.find_array_files(path).values()]
    if data_format == "arrays" or source.label is None:
        return [path]
    table = _read_table(path, source, None)
    listed = find_listed_images(table, path, source, [])
    return [path, *map(Path, sorted(set(filter(None, listed or ()))))]


def list_columns(path: Path, source: DataSource | None = None) -> list[str]:
    """The column names of the table at `path`, or none if it is other data."""
    source = source or DataSource()
    data_format, path = _locate_data(path, source)
    return list(_read_table(path, source, None).columns) if data_format == "table" else []


def is_table_file(path: Path) -> bool:
    """A directory of Parquet parts counts as one file."""
    if path.is_dir():
        return not has_class_directories(path) and bool(list_parquet_parts(path))
    return path.name.lower().endswith(TABLE_SUFFIXES) and path.is_file()


def add_held_out_files(parts: Parts, source: DataSource, notes: list[str]) -> Parts:
    references: dict[Role, str | None] = {
        "validation": source.validation_data,
        "test": source.test_data,
    }
    for role, reference in references.items():
        if reference is None:
            continue
        found = _read_parts(reference, source, parts["train"], notes)
        if role not in found and len(found) > 1:
            raise UsageError(f"{reference} has {' and '.join(found)} rows, but no {role} rows.")
        if role in parts:
            notes.append(f"The {role} rows of {parts[role].origin} are replaced by {reference}.")
        parts[role] = found.get(role) or next(iter(found.values()))
    return parts


def _locate_data(path: Path, source: DataSource) -> tuple[_Format, Path]:
    """The format, and `path`, or the table in the directory `path` if that is what to read."""
    if not path.exists():
        raise UsageError(f"No data {str(path)!r}: give {_FORMATS}.")
    if not path.is_dir():
        if is_table_file(path):
            return "table", path
        if arrays.is_array_file(path):
            return "arrays", path
        raise UsageError(f"{path} has an unsupported format: give {_FORMATS}.")
    if source.label is None and has_class_directories(path):
        return "images", path
    if source.label is None and arrays.find_array_files(path):
        return "arrays", path
    files = sorted(file for file in path.glob("[!.~]*") if file.is_file() and is_table_file(file))
    # A text file beside another table is its description.
    tables = [file for file in files if file.suffix.lower() != ".txt"] or files * bool(source.label)
    if tables[1:] and not all(file.suffix == ".parquet" for file in tables):
        names = format_names([file.name for file in tables])
        raise UsageError(f"{path} has several tables: {names}. Give one of them as the data.")
    if is_table_file(path) and (files := list_parquet_parts(path)) != tables[:1]:
        roles = {infer_role(str(file.relative_to(path))) for file in files}
        if len(roles) > 1 and not source.split_column:
            raise UsageError(
                f"{path} has Parquet files of several splits. Give them as --data, "
                "--validation-data and --test-data, or give --split-column."
            )
        return "table", path
    if tables:
        return "table", tables[0]
    return ("arrays" if arrays.find_array_files(path) else "images"), path


def _read_parts(
    reference: str, source: DataSource, training: Part | None, notes: list[str]
) -> Parts:
    """`training` is the training part, if `reference` names validation or test data."""
    path = Path(reference)
    if reference.lower() in BUILT_IN_DATA:
        path = MNIST if reference.lower() == "mnist" else arrays.fetch_fashion_mnist()
    if path.name == NOT_A_FILE:
        raise UsageError("The data was passed to hpo.run from memory: save it, and give --data.")
    data_format, path = _locate_data(path, source)
    if training is None and data_format != "table" and (source.label or source.split_column):
        flag = "--label" if source.label else "--split-column"
        raise UsageError(f"{flag} names a column, but {reference} is not a table.")
    match data_format:
        case "table":
            parts = _read_table_parts(path, source, training, notes)
        case "images":
            from hpo.data.readers.images import read_image_directory

            parts = read_image_directory(path, source, training, notes)
        case "arrays":
            parts = arrays.read_array_parts(path, None if training else source.arrays, notes)
    if training is None:
        _check_format_flags(source, data_format, next(iter(parts.values())))
    return parts


def _check_format_flags(source: DataSource, data_format: _Format, part: Part) -> None:
    for flag, is_misplaced, subject in (
        ("--image-size", source.image_size and not part.from_image_files, "image files"),
        ("--class-depth", source.class_depth and data_format != "images", "a directory of images"),
        ("--arrays", source.arrays and data_format != "arrays", "NPZ, NPY and IDX files"),
    ):
        if is_misplaced:
            raise UsageError(f"{flag} is for {subject}, which {source.data} is not.")


def _read_table_parts(
    path: Path, source: DataSource, training: Part | None, notes: list[str]
) -> Parts:
    table = _read_table(path, source, training)
    if source.label is None:
        message = format_missing_label(str(path), list(table.columns))
        raise UsageError(" ".join((message, *table.notes)))
    notes += table.notes
    parts: Parts = {"train": Part(str(path), table, table[source.label])}
    if training is None:
        parts = apply_split_column(parts, source, notes)
    elif isinstance(training.x, Table):
        return parts
    return read_listed_images(parts, path, source, training, notes) or parts


def _read_table(path: Path, source: DataSource, training: Part | None) -> Table:
    report_progress(f"reading {path}")
    expected_names = [source.label] if source.label else []
    text_names = [*expected_names, *expand_name_lists(source.categorical)]
    text_names += filter(None, (source.group, source.time_column, source.split_column))
    if training and isinstance(training.x, Table):
        text_names += [name for name, cells in training.x.columns.items() if not is_numeric(cells)]
    return read_table(path, expected_names, text_names, source)
