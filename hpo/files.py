"""Writing files so that a crash never leaves half of one."""

import contextlib
import filecmp
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from hpo.errors import UsageError


def expand_path(text: str | Path) -> Path:
    """Expands `~`. Unlike `Path.expanduser`, this treats `~sales.csv` as a file name."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


@contextlib.contextmanager
def _stage_file(path: Path, content: bytes | Iterable[bytes]) -> Iterator[Path]:
    """Writes a file beside `path`, which replaces it unless the block raises."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_file = path.with_name(f".hpo-{secrets.token_hex(4)}.part")
    try:
        with partial_file.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        yield partial_file
        partial_file.replace(path)
    finally:
        partial_file.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Afterwards, or after a crash, `path` holds its old content or all of the new."""
    with _stage_file(path, content):
        pass


def write_output_file(path: Path, content: bytes | Iterable[bytes], force: bool) -> None:
    """`write_atomically` for a user's file, which is replaced by another only with `force`."""
    if path.is_dir():
        raise UsageError(f"{path} is a directory: name a file.")
    with _stage_file(path, content) as staged:
        if path.exists() and not force and not filecmp.cmp(path, staged, shallow=False):
            raise UsageError(f"{path} exists and differs. Add --force to overwrite it.")
