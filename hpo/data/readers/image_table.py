"""A table with a column of image paths."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

from hpo.data.assembly import read_groups
from hpo.data.dataset import Array
from hpo.data.dates import parse_times
from hpo.data.parts import Part, Parts, Role, infer_role
from hpo.data.readers.image_files import MASK_WORD, is_image_name, list_subdirectories
from hpo.data.rules import RULES
from hpo.data.sample_weights import read_part_weights
from hpo.data.table import Table, expand_name_lists, format_names
from hpo.errors import UsageError
from hpo.settings.data import DataSource

_SAMPLE_ROWS = 20  # that decide whether a column lists images, and in which directory

# If set, it maps a table's path to the directory that the table's images must lie in.
IMAGE_ROOT = ContextVar[Callable[[Path], Path] | None]("IMAGE_ROOT", default=None)


def find_listed_images(
    table: Table, path: Path, source: DataSource, notes: list[str]
) -> list[str] | None:
    """Each row's image file, or "" for an empty cell. None if the table at `path` lists none."""
    if not RULES.get().extends_file_layouts:
        return None
    named = (*expand_name_lists(source.drop), source.label, source.group)
    excluded = set(map(table.find_column, filter(None, named)))
    directories: dict[str, Path] = {}
    for name, cells in table.columns.items():
        sample = [] if name in excluded else _sample_paths(cells)
        if 2 * sum(map(is_image_name, sample)) <= len(sample):
            continue
        if directory := _find_directory(sample, path, table.locate_column(name)):
            directories[name] = directory
        else:
            notes.append(
                f"{table.locate_column(name)} names images such as {sample[0]!r:.80}, which are "
                f"not read, since they are not in {path.parent} or a subdirectory of it."
            )
    names = [name for name in directories if not MASK_WORD.search(name)] or list(directories)
    if names[1:]:
        raise UsageError(
            f"{table.origin} has several columns of images: {format_names(names)}. Leave all but "
            "one out with --drop."
        )
    if not names:
        return None
    paths = [_format_path(cell) for cell in table[names[0]].tolist()]
    notes.append(
        f"The inputs are the images that the column {names[0]!r} names, and no other column. To "
        f"train on the other columns, add --drop {names[0]}."
    )
    return [cell and _resolve_image(directories[names[0]], cell, path) for cell in paths]


def read_listed_images(
    parts: Parts, path: Path, source: DataSource, training: Part | None, notes: list[str]
) -> Parts:
    """`parts` with images in place of their tables, or nothing if those list no images."""
    tables = {role: part.x for role, part in parts.items() if isinstance(part.x, Table)}
    files: dict[Role, list[str]] = {}
    for role, table in tables.items():
        listed = find_listed_images(table, path, source, notes if role == "train" else [])
        if listed is None and role == "train":
            return {}
        if listed is None:
            raise UsageError(f"The images of {table.origin} are not in {path.parent}.")
        if "" in listed:
            raise UsageError(f"{table.origin} has no image path in row {listed.index('') + 1}.")
        files[role] = listed

    from hpo.data.readers.images import read_image_splits

    groups = times = None
    if training is None:
        table = tables["train"]
        table.require_columns([*source.drop, *source.keep, *source.categorical])
        if source.group:
            groups = read_groups(list(parts.values()), source.group)
        if name := source.time_column:
            location = table.locate_column(name)
            times = parse_times(table[name], location, table.decimal, source.date_format)
    pixels, is_raw = read_image_splits(files, source.image_size, training, notes)
    images = {
        role: replace(
            part,
            x=pixels[role],
            from_image_files=True,
            from_table=True,
            raw_pixels=is_raw,
            row_ids=part.get_row_ids(),
            weights=read_part_weights(part, source.sample_weight, role == "train" and not training),
        )
        for role, part in parts.items()
    }
    return images | {"train": replace(images["train"], groups=groups, times=times)}


def _format_path(cell: object) -> str:
    return cell.strip().replace("\\", "/") if isinstance(cell, str) else ""


def _sample_paths(cells: Array) -> list[str]:
    rows = slice(None, None, max(1, len(cells) // _SAMPLE_ROWS))
    return list(filter(None, map(_format_path, cells[rows].tolist())))


def _resolve_image(directory: Path, cell: str, table_path: Path) -> str:
    file = str(directory / cell)
    get_root = IMAGE_ROOT.get()
    if get_root and not Path(os.path.realpath(file)).is_relative_to(get_root(table_path).resolve()):
        raise UsageError(f"{table_path.name} names {cell!r:.80}, which is outside the upload.")
    return file


def _find_directory(sample: list[str], path: Path, location: str) -> Path | None:
    """The directory of the table at `path`, or else its subdirectory that has the images."""

    def count_files(directory: Path) -> int:
        return sum(Path(_resolve_image(directory, cell, path)).is_file() for cell in sample)

    if count_files(path.parent):
        return path.parent
    # Of equal counts, train.csv takes train/ and not test/, and any table not masks/.
    ranks = {
        directory: (
            count,
            infer_role(directory.name) == (infer_role(path.stem) or "train"),
            not MASK_WORD.search(directory.name),
        )
        for directory in list_subdirectories(path.parent)
        if (count := count_files(directory))
    }
    best = [directory for directory, rank in ranks.items() if rank == max(ranks.values())]
    if best[1:]:
        raise UsageError(
            f"{location} names images that are in each of {format_names([*map(str, best)])}. "
            "Write the paths relative to the table."
        )
    return best[0] if best else None
