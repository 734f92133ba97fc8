"""Which files below a directory are images. No file is opened."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from hpo.data.progress import report_progress
from hpo.data.rules import RULES
from hpo.errors import UsageError

_FORMAT_1_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"),
)
IMAGE_SUFFIXES = (*_FORMAT_1_SUFFIXES, ".jfif", ".jpe", ".pbm", ".pnm", ".jp2", ".avif")
MASK_WORD = re.compile(r"(?i)(mask|seg|segmentation|gt|ground.?truth|annot|annotation|label)s?")
_IMAGE_WORD = re.compile(r"(?i)(image|img|frame|original|photo|scan)s?")
# A stem with a word at one end, such as 17_mask, 17_mask_2 or mask-17.
_AFFIXED_STEMS = (
    re.compile(r"(?i)(?P<stem>.+?)[-_. ](?P<word>ground.?truth|[a-z]+)([-_]?\d+)?"),
    re.compile(r"(?i)(?P<word>[a-z]+)[-_. ](?P<stem>.+)"),
)
_MIN_DERIVED_SHARE = 0.2  # of files with one affix, for a note


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def is_image_name(name: str) -> bool:
    suffixes = IMAGE_SUFFIXES if RULES.get().extends_file_layouts else _FORMAT_1_SUFFIXES
    return name.lower().endswith(suffixes)


def list_images(directory: Path, notes: list[str]) -> list[str]:
    """The images in `directory` and below it, without their masks, sorted by path."""
    return sorted(select_images(walk_files(directory), notes))


def select_images(files: Iterable[str], notes: list[str]) -> list[str]:
    """The images among `files`, without their masks, in the same order."""
    images: list[str] = []
    skipped: list[str] = []
    for path in files:
        (images if is_image_name(path) else skipped).append(path)
    if skipped:
        notes.append(f"Files skipped as not images: {len(skipped):,}, such as {min(skipped)}.")
    if RULES.get().extends_file_layouts and (masks := _find_masks(images, notes)):
        notes.append(
            f"Files skipped as masks of other images: {len(masks):,}, such as {min(masks)}."
        )
        images = [image for image in images if image not in masks]
    return images


def _split_affixes(stem: str) -> list[tuple[str, str]]:
    """The rest of `stem` and the word, for each word at one of its ends."""
    matches = (pattern.fullmatch(stem) for pattern in _AFFIXED_STEMS)
    return [(match["stem"], match["word"]) for match in matches if match]


def _find_masks(images: list[str], notes: list[str]) -> set[str]:
    """Files like 1_mask.png beside 1.png, or masks/1.png beside images/1.png."""
    stems: dict[str, dict[str, list[str]]] = {}  # by directory and stem
    for image in images:
        directory, _, name = image.rpartition(os.sep)
        stems.setdefault(directory, {}).setdefault(name.rpartition(".")[0], []).append(image)
    image_parents = {
        parent for parent, name in map(os.path.split, stems) if _IMAGE_WORD.fullmatch(name)
    }
    masks: set[str] = set()
    affixes: Counter[str] = Counter()
    for directory, files in stems.items():
        parent, directory_name = os.path.split(directory)
        is_mask_directory = parent in image_parents and MASK_WORD.fullmatch(directory_name)
        splits = {stem: _split_affixes(stem) for stem in files}
        originals = files.keys() | {
            stem for pairs in splits.values() for stem, word in pairs if _IMAGE_WORD.fullmatch(word)
        }
        for name, paths in files.items():
            words = {word for stem, word in splits[name] if stem in originals}
            if is_mask_directory or any(map(MASK_WORD.fullmatch, words)):
                masks.update(paths)
            else:
                affixes.update(word for stem, word in splits[name] if stem in files)
    for word, count in affixes.most_common(1):
        if count >= _MIN_DERIVED_SHARE * len(images):
            notes.append(
                f"Files below {os.path.commonpath(stems)} that are named like another with "
                f"{word!r} added, and are read as images of their own: {count:,}."
            )
    return masks


def list_subdirectories(directory: Path) -> list[Path]:
    return sorted(
        path for path in directory.iterdir() if path.info.is_dir() and not _is_hidden(path.name)
    )


def list_image_directories(directory: Path) -> list[Path]:
    return [
        path
        for path in list_subdirectories(directory)
        if any(map(is_image_name, walk_files(path, follows_links=True)))
    ]


def walk_files(directory: Path, follows_links: bool = False) -> Iterator[str]:
    """Hidden entries are omitted, and so are links to a directory above or already visited."""

    def raise_error(error: OSError) -> None:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.")

    follows_links = follows_links or RULES.get().extends_file_layouts
    visited = {os.path.realpath(path) for path in directory.absolute().parents}
    for parent, subdirectories, files in os.walk(directory, True, raise_error, follows_links):
        report_progress(f"listing {parent}")
        real_path = os.path.realpath(parent)
        if real_path in visited or Path(real_path) in Path(parent).parent.resolve().parents:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not _is_hidden(name))
        yield from (f"{parent}{os.sep}{name}" for name in files if not _is_hidden(name))
