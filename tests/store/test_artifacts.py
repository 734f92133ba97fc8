"""No action on one database changes the models that another names."""

import shutil
from pathlib import Path

import pytest

from hpo.errors import HpoError, SystemFaultError
from hpo.export.files import read_winner_file
from hpo.store.database import Store
from hpo.study.winner import require_winner
from hpo.workers.protocol import Fatal, Scored
from tests.support.simulation import SimulatedPool

ORIGINAL = "studies/hpo.db"


def read_model(storage=ORIGINAL):
    with Store(storage) as store:
        return read_winner_file(store.open("s"), ".keras")


def find_model(storage=ORIGINAL):
    with Store(storage) as store:
        study = store.open("s")
        return require_winner(study, study.read_trials()).model


def delete_study(storage):
    with Store(storage) as store:
        return store.delete("s")


def create_improving_pool():
    pool = SimulatedPool(lambda config, done: 0.99 + len(pool.jobs) / 1e4)
    return pool


@pytest.mark.parametrize("action", ["resume", "delete", "move"])
@pytest.mark.parametrize(
    ("changed", "other"),
    [("studies/copy.db", ORIGINAL), (ORIGINAL, "studies/copy.db"), ("backup/hpo.db", ORIGINAL)],
)
def test_changing_one_database_leaves_the_models_of_its_copy(run, changed, other, action):
    run(models="models")
    shutil.copytree("studies", "backup")
    shutil.copy(ORIGINAL, "studies/copy.db")
    expected = read_model()
    if action == "delete":
        assert delete_study(changed).is_dir()
    elif action == "move":
        run(storage=changed, trials=0, models="elsewhere")
        assert read_model(changed) == expected
    else:
        run(create_improving_pool(), storage=changed, trials=8)
        assert read_model(changed) != expected
    assert read_model(other) == expected


def test_the_last_of_two_copies_removes_their_models(run):
    directory = run().study.artifacts.directory
    shutil.copy(ORIGINAL, "studies/copy.db")
    delete_study(ORIGINAL)
    assert delete_study("studies/copy.db") is None
    assert not directory.exists()


def test_a_replaced_model_is_refused_and_then_rebuilt(run):
    run()
    expected = read_model()
    find_model().write_bytes(b"another model")
    assert find_model() is None
    with pytest.raises(HpoError, match="checksum differs"):
        read_model()
    run(trials=0)
    assert read_model() == expected


def test_a_confirmed_winner_stays_until_another_is_confirmed(run):
    run(confirm=2)
    confirmed = find_model()

    def interrupt_later(config, done):
        if len(pool.jobs) > 6:
            raise KeyboardInterrupt
        return 0.99 + len(pool.jobs) / 1e4

    pool = SimulatedPool(interrupt_later)
    assert run(pool, trials=50).interrupt
    assert confirmed.exists() and find_model() != confirmed
    run(create_improving_pool(), trials=0)
    assert not confirmed.exists() and find_model()


class FullDiskPool(SimulatedPool):
    def poll(self, timeout):
        fault = Fatal(SystemFaultError("no space left"))
        events = super().poll(timeout)
        return [(name, fault if isinstance(event, Scored) else event) for name, event in events]


@pytest.mark.parametrize("failing_side", ["worker", "coordinator"])
def test_a_failed_write_ends_the_run_and_its_config_runs_again(run, failing_side):
    obstacle = Path(run(trials=0).study.artifacts.directory, "trial-0")
    obstacle.touch()
    with pytest.raises(SystemFaultError):
        run(FullDiskPool() if failing_side == "worker" else None, trials=1)
    obstacle.unlink()
    first, second = run(trials=1).study.read_trials()
    assert (first.ending, second.ending, first.params) == ("interrupted", "finished", second.params)
