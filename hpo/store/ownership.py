"""Which study may change an artifact directory.

A copy of a database, or of a study, names the same directory as its original. A study changes or
deletes a directory only if no other is known to name it. Otherwise it moves to a new one.
"""

import contextlib
import sqlite3
from pathlib import Path

from optuna.storages import RDBStorage

from hpo.store.artifacts import ArtifactStore
from hpo.store.location import Location

_MENTIONS = "SELECT 1 FROM study_user_attributes WHERE key = 'hpo' AND instr(value_json, ?)"


def get_owner_id(location: Location, directory: Path) -> str:
    """A server's database, or an SQLite file's directory (relative, if the two move together)."""
    if not location.is_file:
        url = location.url
        return f"postgresql://{url.host or url.query.get('host')}:{url.port or 5432}/{url.database}"
    if directory.is_relative_to(location.models):
        return location.models.relative_to(directory, walk_up=True).as_posix()
    return location.models.as_posix()


def is_sole_owner(
    location: Location, storage: RDBStorage, study_name: str, artifacts: ArtifactStore
) -> bool:
    directory = artifacts.directory
    if directory.exists():
        owner, own_id = artifacts.read_owner(), get_owner_id(location, directory)
        # Format 1 recorded no owner, which is evident only beside the database.
        if owner != own_id and not (owner is None and own_id.startswith("..")):
            return False
    for study in storage.get_all_studies():
        if study.study_name != study_name and directory.name in str(study.user_attrs.get("hpo")):
            return False
    siblings = set(location.models.iterdir()) - {location.file} if location.is_file else set()
    return not any(_is_named_by(file, directory.name) for file in siblings)


def _is_named_by(file: Path, directory_name: str) -> bool:
    """Whether `file` is an SQLite database, other than a link to ours, that names the directory."""
    # Closing any descriptor of the open database would release this process's locks on it.
    if file.is_symlink() or not file.is_file() or file.name.endswith(("-wal", "-shm")):
        return False
    has_log = file.with_name(f"{file.name}-wal").exists()
    uri = f"{file.as_uri()}?mode=ro&immutable={int(not has_log)}"  # creates no files
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
            return bool(connection.execute(_MENTIONS, [f'"{directory_name}"']).fetchone())
    except sqlite3.Error:
        return False
