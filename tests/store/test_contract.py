"""What holds for SQLite and PostgreSQL alike."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import optuna
import pytest
import sqlalchemy

from hpo.errors import HpoError, UsageError
from hpo.store.database import Store
from hpo.study.winner import require_winner

NAMES = [
    "../../up",
    "/etc/x",
    "a/b",
    "a-b",
    "A-B",
    "'; DROP TABLE studies;--",
    "学习 %s {0} :x",
    "..",
]


def find_winner_model(storage, name="s"):
    with Store(storage) as store:
        study = store.open(name)
        return require_winner(study, study.read_trials()).model


def test_trials_come_back_as_they_were_stored_and_resume(storage, run):
    run(storage=storage, trials=4)
    ended = run(storage=storage, trials=8)
    with Store(storage) as store:
        stored = store.open().read_trials()
        assert store.open().optuna.best_value == max(trial.validation for trial in stored)
    untimed = {"started": None, "ended": None}
    assert [trial.number for trial in stored] == list(range(8))
    assert [asdict(trial) | untimed for trial in stored] == [
        asdict(trial) | untimed for trial in ended.trials
    ]


def test_looking_creates_nothing_and_sees_what_comes_later(storage, run, tmp_path):
    with Store(storage) as store:
        assert (store.list_names(), store.find("s"), store.is_running("s")) == ([], None, False)
        with pytest.raises(UsageError, match="No studies"):
            store.open()
        assert not list(tmp_path.iterdir())
        run(storage=storage)
        run(storage=storage, study="later")
        assert store.list_names() == ["later", "s"]


def test_a_study_has_one_writer_at_a_time(storage):
    with Store(storage) as first, Store(storage) as second:
        with first.lock_study("s"), second.lock_study("other"):
            assert second.is_running("s")
            with (
                pytest.raises(HpoError, match=f"by process {os.getpid()} on"),
                second.lock_study("s"),
            ):
                pass
        assert not second.is_running("s")
        with second.lock_study("s"):
            assert first.is_running("s")


def test_other_tables_can_share_an_empty_storage(storage, run):
    def add_table(name):
        with Store(storage) as store, store.get_engine().begin() as connection:
            connection.execute(sqlalchemy.text(f"CREATE TABLE {name} (x INTEGER)"))

    with ThreadPoolExecutor() as threads:
        list(threads.map(add_table, ["one", "two"]))
    assert len(run(storage=storage).trials) == 3


def test_names_are_only_text(storage, run, tmp_path):
    for name in NAMES:
        run(storage=storage, study=name, trials=1)
    directories = {find_winner_model(storage, name).parents[1] for name in NAMES}
    assert len(directories) == len(NAMES)
    assert {directory.parent for directory in directories} == {tmp_path / "studies"}
    with Store(storage) as store:
        assert store.list_names() == NAMES[::-1]
        for impossible in ("nul\0", "half\udcff"):
            with pytest.raises(UsageError, match="unknown study"):
                store.open(impossible)


def test_the_models_directory_is_remembered_and_can_change(storage, run, tmp_path, monkeypatch):
    run(storage=storage, models="first")
    run(storage=storage, trials=5)
    monkeypatch.chdir(tmp_path.parent)
    assert find_winner_model(storage).is_relative_to(tmp_path / "first")
    run(storage=storage, trials=5, models=str(tmp_path / "second"))
    assert find_winner_model(storage).is_relative_to(tmp_path / "second")
    assert not list((tmp_path / "first").iterdir())


def test_an_unusable_models_directory_is_refused_before_training(storage, run):
    Path("file").touch()
    with pytest.raises(UsageError, match="Cannot store models in"):
        run(storage=storage, models="file")
    with Store(storage) as store:
        assert store.list_names() == []


def test_a_moved_directory_opens_with_its_models(storage, run, tmp_path, monkeypatch):
    run(storage=storage)
    content = find_winner_model(storage).read_bytes()
    moved = tmp_path / "odd ?#%20{x}"
    moved.mkdir()
    shutil.move("studies", moved)
    monkeypatch.chdir(moved)
    storage = storage if "://" in storage else "studies/hpo.db"
    assert find_winner_model(storage).read_bytes() == content
    assert len(run(storage=storage, trials=5).trials) == 5
    assert not (tmp_path / "studies").exists()


def test_deleting_takes_one_study_and_its_files(storage, run):
    deleted, kept = (run(storage=storage, study=name).study for name in ("deleted", "s"))
    with Store(storage) as store, Store(storage) as runner:
        with runner.lock_study("deleted"), pytest.raises(HpoError, match="being run"):
            store.delete("deleted")
        store.delete("deleted")
        assert store.list_names() == ["s"]
    assert not deleted.artifacts.directory.exists()
    assert find_winner_model(storage).is_relative_to(kept.artifacts.directory)


def test_deleting_leaves_no_row_in_any_table(storage, run):
    study = run(storage=storage).study.optuna
    study.enqueue_trial({})  # a trial with system attributes
    with Store(storage) as store:
        store.delete("s")
        with store.get_engine().connect() as connection:
            tables = set(sqlalchemy.inspect(connection).get_table_names())
            filled = {
                table
                for table in tables
                if connection.exec_driver_sql(f"SELECT * FROM {table}").all()
            }
    assert filled == {"alembic_version", "version_info"}


def test_deleting_a_copy_leaves_the_originals_models(run):
    run()
    with Store() as store:
        both = {"from_storage": store.storage, "to_storage": store.storage}
        optuna.copy_study(from_study_name="s", to_study_name="copy", **both)
        store.delete("copy")
    assert find_winner_model(None)


def test_foreign_studies_and_trials_are_left_alone(storage, run):
    ours = run(storage=storage).study.optuna
    theirs = ours.ask()
    with Store(storage) as store:
        foreign = optuna.create_study(storage=store.storage, study_name="x", direction="maximize")
        foreign.set_user_attr("hpo", "their own note")
        for attempt in (lambda: run(storage=storage, study="x"), lambda: store.delete("x")):
            with pytest.raises(UsageError, match="not created by hpo"):
                attempt()
        numbers = [trial.number for trial in run(storage=storage, trials=5).trials]
        assert (store.list_names(), numbers) == (["s"], [0, 1, 2, 4, 5])
        assert optuna.load_study(storage=store.storage, study_name="x").user_attrs == {
            "hpo": "their own note"
        }
    ours.tell(theirs, 0.5)  # which Optuna would refuse if the run had ended it


def test_a_newer_format_is_refused(storage, run):
    run(storage=storage).study.optuna.set_user_attr("hpo", {"format": 3, "last_run": "today"})
    run(storage=storage, study="readable")
    with Store(storage) as store:
        assert store.list_names() == ["readable", "s"]
        for attempt in (store.open, store.delete, lambda _: run(storage=storage)):
            with pytest.raises(UsageError, match=r"format 3.*Upgrade hpo"):
                attempt("s")


def test_a_record_cannot_point_deletion_at_another_directory(storage, run, tmp_path):
    study = run(storage=storage).study
    study.optuna.set_user_attr("hpo", study.record.model_dump(mode="json") | {"directory": "."})
    with Store(storage) as store:
        with pytest.raises(UsageError, match="damaged at directory"):
            store.open("s")
        store.delete("s")
        assert store.list_names() == []
    assert (tmp_path / "studies").exists()


def test_the_next_run_clears_away_orphaned_files(storage, run):
    files = run(storage=storage).study.artifacts
    orphans = [
        files.directory / "trial-99" / "model.keras",
        find_winner_model(storage).with_name(".hpo-0000.part"),
    ]
    for orphan in orphans:
        orphan.parent.mkdir(exist_ok=True)
        orphan.touch()
    run(storage=storage)
    assert not any(orphan.exists() for orphan in orphans)
    assert find_winner_model(storage)
