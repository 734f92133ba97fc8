"""The roles, classes and subjects of a directory's images. No file is opened."""

import os
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from hpo.data.parts import ROLES, Role, infer_role, split_words
from hpo.data.readers.image_files import (
    IMAGE_SUFFIXES,
    is_image_name,
    list_image_directories,
    list_subdirectories,
    select_images,
    walk_files,
)
from hpo.data.rules import RULES
from hpo.data.table import format_names
from hpo.errors import UsageError

_CLASS_WORD = re.compile(r"(?i)class|label|categor|grade|digit|level|type")


@dataclass(frozen=True)
class LabelledImages:
    root: Path  # the parent of the class or subject directories
    files: list[str]
    labels: list[str]
    subjects: list[str] | None = None


def find_labelled_images(
    directory: Path,
    notes: list[str],
    class_depth: int | None = None,
    classes: Collection[str] = (),
) -> dict[Role, LabelledImages]:
    """`directory` is laid out as [ROLE/][SUBJECT/]CLASS or as CLASS/ROLE. Training comes first.

    `classes` are those of the training data, if `directory` has validation or test data.
    Directories without images have no effect, so a copy of only these files reads the same.
    """
    found: dict[Role, LabelledImages] = {}
    for role, candidates in _find_role_directories(directory, notes).items():
        labelled = []
        for candidate in candidates:
            root = _skip_wrappers(candidate, classes if found else ())
            images = _list_by_top_directory(root, notes)
            if role == "train" and not images.files:
                raise UsageError(
                    f"{root} should contain one subdirectory of images "
                    f"({', '.join(IMAGE_SUFFIXES)}) for each class, a table, or arrays."
                )
            if RULES.get().extends_file_layouts:
                if not (found or infer_role(candidate.name)) and (split := _split_classes(images)):
                    return split
                images = _choose_class_depth(images, class_depth, classes, notes)
            names = set(images.labels)
            if role != "train" and len(names) < 2 and names.isdisjoint(classes):
                notes.append(f"{root} is skipped, since its images are in no class directory.")
            else:
                labelled.append((candidate, images))
        if labelled:
            found[role] = _choose_role_directory(role, labelled, notes)
            classes = set(found["train"].labels)
    return found


def has_class_directories(directory: Path) -> bool:
    """Whether it has several directories of images, apart from those that name a role."""
    root = _skip_wrappers(_find_role_directories(directory, [])["train"][0])
    return sum(not infer_role(path.name) for path in list_image_directories(root)) > 1


def _find_role_directories(directory: Path, notes: list[str]) -> dict[Role, list[Path]]:
    directory = _skip_wrappers(directory)
    children = list_image_directories(directory)
    roles = {role: [path for path in children if infer_role(path.name) == role] for role in ROLES}
    if not RULES.get().extends_file_layouts:
        roles = {role: paths[-1:] for role, paths in roles.items()}
    roles["train"] = list(filter(list_image_directories, roles["train"]))
    if not roles["train"]:  # "train" may be a class
        return {"train": [directory]}
    used = {path for paths in roles.values() for path in paths}
    if skipped := [path.name for path in list_subdirectories(directory) if path not in used]:
        notes.append(f"Directories skipped beside {roles['train'][0].name}: {', '.join(skipped)}.")
    return roles


def _skip_wrappers(directory: Path, classes: Collection[str] = ()) -> Path:
    """Descends into the single directory that an archive extracts to, unless it is in `classes`."""
    visited = set()
    while len(children := list_image_directories(directory)) == 1:
        visited.add(directory.resolve())
        [child] = children
        roles = [infer_role(path.name) for path in list_image_directories(child)]
        is_wrapper = len(roles) > 1 or roles == ["train"]
        if not is_wrapper or child.name in classes or child.resolve() in visited:
            break
        directory = child
    return directory


def _choose_role_directory(
    role: Role, candidates: list[tuple[Path, LabelledImages]], notes: list[str]
) -> LabelledImages:
    """The one with the plainest name: test, and not test_augmented."""
    word_counts = [len(split_words(path.name)) for path, _ in candidates]
    if word_counts.count(min(word_counts)) > 1:
        names = format_names([path.name for path, _ in candidates])
        raise UsageError(
            f"{candidates[0][0].parent} has several directories of {role} images: {names}. Give "
            "those to use as --data, --validation-data and --test-data."
        )
    path, images = candidates[word_counts.index(min(word_counts))]
    if others := [other.name for other, _ in candidates if other != path]:
        notes.append(f"Directories skipped in favour of {path.name}: {', '.join(others)}.")
    return images


def _list_by_top_directory(root: Path, notes: list[str]) -> LabelledImages:
    if broken_links := [path.name for path in root.iterdir() if not path.exists()]:
        notes.append(f"Broken links skipped in {root}: {format_names(sorted(broken_links))}.")
    labels = {
        file: path.name for path in list_subdirectories(root) for file in sorted(walk_files(path))
    }
    files = select_images(labels, notes)
    if files and (count := sum(is_image_name(path.name) for path in root.glob("[!.]*"))):
        notes.append(f"Images in {root} skipped for being in no class directory: {count:,}.")
    return LabelledImages(root, files, [labels[file] for file in files])


def _list_inner_names(images: LabelledImages) -> list[str]:
    """Each file's second-level directory, or "" if it lies in a top-level one."""
    start = len(str(images.root / "x")) - 1
    components = (file[start:].split(os.sep, 2) for file in images.files)
    return [names[1] if names[2:] else "" for names in components]


def _split_classes(images: LabelledImages) -> dict[Role, LabelledImages]:
    """The images by role, if every class has role directories; else nothing."""
    inner_names = _list_inner_names(images)
    roles = {name: infer_role(name) for name in set(inner_names)}
    if None in roles.values() or "train" not in roles.values():
        return {}
    rows: dict[Role | None, list[int]] = {}
    for index, name in enumerate(inner_names):
        rows.setdefault(roles[name], []).append(index)
    return {
        role: LabelledImages(
            images.root,
            [images.files[index] for index in rows[role]],
            [images.labels[index] for index in rows[role]],
        )
        for role in ROLES
        if role in rows
    }


def _choose_class_depth(
    images: LabelledImages, class_depth: int | None, classes: Collection[str], notes: list[str]
) -> LabelledImages:
    """`images`, or the same with their top directories as subjects and the next as classes."""
    outer_names, inner_names = images.labels, _list_inner_names(images)
    by_subject = LabelledImages(images.root, images.files, inner_names, outer_names)
    if classes:
        outer_count, inner_count = (
            sum(name in classes for name in names) for names in (outer_names, inner_names)
        )
        is_inner = inner_count > outer_count or (inner_count == outer_count and class_depth == 2)
        return by_subject if is_inner and all(inner_names) else images
    if class_depth == 2 and not all(inner_names):
        file = images.files[inner_names.index("")]
        raise UsageError(f"--class-depth 2 needs SUBJECT/CLASS directories, which {file} lacks.")
    if class_depth:
        return by_subject if class_depth == 2 else images
    directories = set(zip(outer_names, inner_names, strict=True))
    parent_counts = Counter(inner for _, inner in directories if inner)
    if len(parent_counts) < 2 or parent_counts.total() < 2 * len(parent_counts):
        return images
    inner = format_names(sorted(parent_counts))
    if all(inner_names) and _are_subject_ids(set(outer_names), len(parent_counts)):
        notes.append(
            f"The directories in {images.root} are read as subjects, and their subdirectories "
            f"({inner}) as classes. If the top directories are the classes, add --class-depth 1."
        )
        return by_subject
    notes.append(
        f"The class directories in {images.root} share the subdirectories {inner}. If those are "
        "the classes, with subjects above them, add --class-depth 2."
    )
    return images


def _are_subject_ids(names: set[str], class_count: int) -> bool:
    """Whether they differ only in their digits, and are not numbered as classes would be."""
    patterns = {re.sub(r"\d+", "0", name) for name in names}
    if len(patterns) > 1 or _CLASS_WORD.search(min(patterns)):
        return False
    if patterns != {"0"}:
        return True
    numbers = set(map(int, names))
    are_few = len(numbers) <= class_count and numbers == set(range(1, len(numbers) + 1))
    return numbers != set(range(len(numbers))) and not are_few
