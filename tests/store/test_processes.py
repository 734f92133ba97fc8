"""Runs that meet each other, locks, kills and `hpo stop`."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import time

from hpo.store.database import Store
from tests.store.monitoring import (
    ROOT,
    UNLIMITED_TIME,
    read_stored_trials,
    wait_for_exit,
    wait_for_line,
    wait_for_trials,
)
from tests.support.postgres import execute


@contextlib.contextmanager
def hold_write_lock():
    with contextlib.closing(sqlite3.connect("studies/hpo.db", timeout=60)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


def test_a_run_waits_for_a_write_lock_and_can_be_interrupted_under_one(start):
    process = start(*UNLIMITED_TIME)
    wait_for_trials(1)
    with hold_write_lock():
        time.sleep(10)
        before = len(read_stored_trials())  # readers are not held up
    wait_for_trials(before + 1)
    wait_for_line(process, "Another program has locked")
    with hold_write_lock():
        wait_for_line(process, "Another program has locked")
        process.send_signal(signal.SIGINT)
        assert "Winner" in wait_for_exit(process, 130)


def test_concurrent_runs_on_an_empty_storage(start, storage, hpo):
    duplicates = [start("--storage", storage, *UNLIMITED_TIME) for _ in range(2)]
    wait_for_exit(start("--storage", storage, "--study", "other", "--trials", 2))
    while all(process.poll() is None for process in duplicates):
        time.sleep(0.05)
    refused, runner = sorted(duplicates, key=lambda process: process.poll() is None)
    assert f"being run by process {runner.pid} on" in wait_for_exit(refused, 1)

    wait_for_trials(1, storage)
    assert "hpo stop" in hpo("delete", "--storage", storage, "--study", "s", "-y", code=1).stderr
    assert hpo.json("stop", "--storage", storage) == {"study": "s", "stopped": True}
    assert "RUNNING" not in {trial.state for trial in read_stored_trials(storage)}
    assert "asked to stop" in wait_for_exit(runner)


def test_a_killed_run_frees_its_study_at_once(start, storage, run):
    process = start("--storage", storage, *UNLIMITED_TIME)
    wait_for_trials(2, storage)
    process.kill()
    process.wait()
    total = sum(trial.is_counted for trial in read_stored_trials(storage)) + 2
    run(storage=storage, trials=total)
    states = [trial.state for trial in read_stored_trials(storage)]
    assert "RUNNING" not in states
    assert len(states) - states.count("FAIL") == total


def test_a_kill_at_any_point_of_creation_leaves_a_usable_storage(storage, run):
    record = run(trials=0, storage="model.db").study.record
    storages = [f"{number}.db" for number in range(10)]
    if "://" in storage:  # schemas are much quicker to make than databases
        execute(storage, "".join(f"CREATE SCHEMA s{number};" for number in range(10)))
        storages = [f"{storage}?options=-csearch_path%3Ds{number}" for number in range(10)]
    argv = [sys.executable, "-m", "tests.store.killed_creations", record.model_dump_json()]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    *killed, last = subprocess.check_output([*argv, *storages], env=env, text=True).split()
    assert (set(killed), last) == ({"-9"}, "0")
    for left in storages[: len(killed)]:
        with Store(left) as store:
            assert store.list_names() in ([], ["s"])
        assert len(run(storage=left, trials=1).trials) == 1


def test_delete_asks_first(run, hpo):
    def answer(text):
        process = hpo.start("delete", stdin=subprocess.PIPE)
        return process.communicate(text)[1], process.returncode

    directory = run().study.artifacts.directory
    assert "--yes" in hpo("delete", code=2).stderr
    assert answer("\n")[1] == 1
    assert directory.exists()
    question, code = answer("y\n")
    assert ("Delete the study 's'" in question, code, directory.exists()) == (True, 0, False)
    assert read_stored_trials() == []


def test_stopping_an_idle_study_does_not_stop_its_next_run(run, hpo):
    run()
    assert "not running" in hpo("stop").stdout
    assert len(run(trials=5).trials) == 5


def test_a_newer_study_does_not_break_the_listing(run, hpo):
    run(study="newer").study.optuna.set_user_attr("hpo", {"format": 3})
    run()
    listed = hpo("studies", "--json")
    assert [study["study"] for study in json.loads(listed.stdout)] == ["s"]
    assert "'newer' is stored in format 3" in listed.stderr
