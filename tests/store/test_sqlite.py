"""Files that are no storage, and disks that are full or read-only."""

import contextlib
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import optuna
import pytest

from hpo.errors import UsageError
from hpo.store.database import Store
from tests.store.monitoring import (
    UNLIMITED_TIME,
    read_stored_trials,
    wait_for_exit,
    wait_for_trials,
)

HPO = shlex.join([sys.executable, "-m", "hpo"])


def execute(script):
    with contextlib.closing(sqlite3.connect("bad.db")) as connection:
        connection.executescript(script)


def create_optuna_database(script):
    optuna.storages.RDBStorage("sqlite:///bad.db").engine.dispose()
    execute(script)


def create_truncated_database():
    create_optuna_database("")
    os.truncate("bad.db", 10_000)


INVALID_STORAGES = {
    "text": (lambda: Path("bad.db").write_text("notes\n" * 50), "not a database"),
    "one byte": (lambda: Path("bad.db").write_text("x"), "not a database"),
    "directory": (lambda: Path("bad.db").mkdir(), "is a directory"),
    "pipe": (lambda: os.mkfifo("bad.db"), "not an ordinary file"),
    "link loop": (lambda: Path("bad.db").symlink_to("bad.db"), "bad.db"),
    "foreign": (lambda: execute("CREATE TABLE studies (subject)"), "another program's"),
    "cut short": (create_truncated_database, "malformed"),
    "older": (
        lambda: create_optuna_database("UPDATE alembic_version SET version_num = 'v2.4.0.a'"),
        "optuna storage upgrade",
    ),
    "newer": (
        lambda: create_optuna_database("UPDATE alembic_version SET version_num = 'v99'"),
        "updating optuna",
    ),
}


def read_contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize("kind", INVALID_STORAGES)
def test_bad_storage_is_refused_and_left_as_it_is(kind, run, tmp_path):
    create_storage, cause = INVALID_STORAGES[kind]
    create_storage()
    before = read_contents(tmp_path)
    with pytest.raises(UsageError, match=cause):
        run(storage="bad.db")
    assert read_contents(tmp_path) == before


@pytest.mark.parametrize(
    "name", [":memory:", "sqlite://", "sqlite://a.db", "://", "x" * 300, "f/a"]
)
def test_an_impossible_place_is_refused(name, run, tmp_path):
    Path("f").touch()
    with pytest.raises(UsageError, match="storage"):
        run(storage=name)
    assert list(tmp_path.iterdir()) == [tmp_path / "f"]


def test_damage_deep_in_the_file_is_one_message(run, hpo):
    run(storage="bad.db")
    with contextlib.closing(sqlite3.connect("bad.db")) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'trial_params'"
        (page,) = connection.execute(query).fetchone()
    with Path("bad.db").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    (message,) = hpo("best", "--storage", "bad.db", code=2).stderr.splitlines()
    assert "malformed" in message


def test_an_empty_file_or_a_plain_optuna_database_will_do(run):
    Path("empty.db").touch()
    optuna.create_study(storage="sqlite:///theirs.db", study_name="theirs")
    for storage in ("empty.db", "sqlite:///theirs.db"):
        assert len(run(storage=storage).trials) == 3
    assert optuna.get_all_study_names("sqlite:///theirs.db") == ["theirs", "s"]


def test_a_run_whose_study_is_deleted_under_it_says_so(start):
    process = start(*UNLIMITED_TIME)
    wait_for_trials(1)
    with contextlib.closing(sqlite3.connect("studies/hpo.db", timeout=60)) as connection:
        connection.executescript("BEGIN IMMEDIATE; DELETE FROM trials; DELETE FROM studies; COMMIT")
    assert "deleted" in wait_for_exit(process, 2)


@pytest.fixture
def own_mounts():
    """A command prefix: runs a script that may mount, where only its own processes see it."""
    prefix = ("unshare", "--map-root-user", "--mount", "sh", "-ec")
    if not shutil.which("unshare") or subprocess.call([*prefix, "mount -t tmpfs tmpfs /tmp"]):
        pytest.skip("needs Linux user namespaces")
    return prefix


def test_a_disk_that_fills_keeps_what_was_stored(start, own_mounts, run):
    script = f"""
        mkdir studies; mount -t tmpfs -o size=600k tmpfs studies
        "$@" || echo $? > code
        cat /dev/zero > studies/rest 2> /dev/null || {HPO} best --json > best
        cp -r studies larger
    """
    output = wait_for_exit(start(*UNLIMITED_TIME, under=(*own_mounts, script, "sh")))
    assert Path("code").read_text() == "1\n"
    assert "What was stored before is safe" in output
    best = json.loads(Path("best").read_text())
    assert best["model"]
    total = sum(trial.is_counted for trial in read_stored_trials("larger/hpo.db")) + 1
    assert run(storage="larger/hpo.db", trials=total).reason == f"the study has {total} trials"


@pytest.mark.parametrize("left", ["no log", "log", "log and index"])
def test_a_read_only_directory_opens_but_takes_no_run(left, start, own_mounts, run):
    run(trials=0, storage="live/hpo.db")
    with Store("live/hpo.db") as reader:
        reader.list_names()  # an open connection keeps the log from being folded in, as a kill does
        run(storage="live/hpo.db")
        if left == "no log":
            reader.close()
        ignored = shutil.ignore_patterns("*-shm") if left == "log" else None
        shutil.copytree("live", "studies", ignore=ignored)
    assert Path("studies/hpo.db-wal").exists() == (left != "no log")
    script = f'mount --bind -o ro studies studies; {HPO} trials --json > trials; "$@"'
    assert "read-only" in wait_for_exit(start(under=(*own_mounts, script, "sh")), 2)
    assert len(json.loads(Path("trials").read_text())) == 3
