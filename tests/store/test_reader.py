"""The cache of finished trials never changes an answer."""

import shutil
from dataclasses import asdict

from optuna.storages import RDBStorage

from hpo.store import translation
from hpo.store.database import Store
from hpo.store.reader import CACHE_FILE


def describe_trial(trial):
    """With its types. A run notes a trial's end an instant before Optuna does."""
    return repr(asdict(trial) | {"ended": trial.ended is not None})


def check_against_optuna(storage=None):
    with Store(storage) as store:
        study = store.open("s")
        expected = [translation.convert_trial(trial, "keras") for trial in study.optuna.trials]
        assert list(map(describe_trial, study.read_trials())) == list(map(describe_trial, expected))
        return len(expected)


def test_the_cache_follows_the_database(run, tmp_path):
    run(trials=2)
    shutil.copytree("studies", "backup")
    copy = run(trials=22).study.artifacts.directory / CACHE_FILE
    written = copy.stat().st_ino
    assert check_against_optuna() == 22
    run(trials=24)
    assert check_against_optuna() == 24
    assert copy.stat().st_ino == written  # so it was used, and not made anew

    content = copy.read_bytes()
    copy.write_bytes(content[:-9])
    assert check_against_optuna() == 24

    # The database goes back to a backup, and then another way.
    foreign = tmp_path / "backup" / copy.parent.name / CACHE_FILE
    for trials in (2, 23):
        run(storage="backup/hpo.db", trials=trials, seed=1)
        foreign.write_bytes(content)
        assert check_against_optuna("backup/hpo.db") == trials


def test_a_run_knows_its_own_trials_without_loading_them(run, monkeypatch):
    study = run(trials=12, workers=3).study
    expected = [
        describe_trial(translation.convert_trial(trial, "keras")) for trial in study.optuna.trials
    ]
    monkeypatch.delattr(RDBStorage, "get_all_trials")  # too slow after Ctrl-C in a long study
    assert list(map(describe_trial, study.read_trials())) == expected
