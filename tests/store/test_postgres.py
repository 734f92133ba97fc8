import signal
import sys

import pytest

from hpo.errors import HpoError, UsageError
from hpo.store.database import Store
from tests.store.monitoring import (
    UNLIMITED_TIME,
    read_stored_trials,
    wait_for_exit,
    wait_for_line,
    wait_for_trials,
)
from tests.support.postgres import PASSWORD, execute
from tests.support.simulation import SimulatedPool, compute_synthetic_accuracy


def create_pool_with_action(action):
    pending = [action]

    def accuracy(config, done):
        if done > 0.3 and pending:
            pending.pop()()
        return compute_synthetic_accuracy(config, done)

    return SimulatedPool(accuracy)


def test_a_crash_of_the_server_costs_no_trial(start, postgres_server, postgres_url, hpo, tmp_path):
    process = start("--storage", postgres_url.replace("postgresql:", "postgres:"), *UNLIMITED_TIME)
    wait_for_trials(2, postgres_url)
    postgres_server.stop("immediate")
    try:
        wait_for_line(process, "Cannot reach postgresql://hpo:***@127.0.0.1")
    finally:
        postgres_server.start()
    wait_for_trials(len(read_stored_trials(postgres_url)) + 2, postgres_url)
    with Store(postgres_url) as store:
        assert store.is_running("s")
    process.send_signal(signal.SIGINT)
    shown = wait_for_exit(process, 130) + hpo("studies", "--storage", postgres_url).stdout

    assert {trial.ending for trial in read_stored_trials(postgres_url)} <= {
        "finished",
        "pruned",
        "interrupted",
    }
    assert PASSWORD not in shown + str(execute(postgres_url, "TABLE study_user_attributes"))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)


def test_the_trial_that_a_restart_interrupts_is_recorded(run, postgres_server, postgres_url):
    pool = create_pool_with_action(lambda: (postgres_server.stop(), postgres_server.start()))
    run(pool, storage=postgres_url)
    assert [trial.is_counted for trial in read_stored_trials(postgres_url)] == [True] * 3


def test_a_run_that_was_cut_off_gives_way_to_its_successor(run, postgres_server, postgres_url):
    def take_over():
        postgres_server.stop()
        postgres_server.start()
        run(storage=postgres_url)

    with pytest.raises(HpoError, match="Another run took over"):
        run(create_pool_with_action(take_over), storage=postgres_url)
    assert sum(trial.is_counted for trial in read_stored_trials(postgres_url)) == 3


def test_a_wrong_url_is_refused_without_its_password(postgres_server, postgres_url):
    wrong = {
        postgres_url.replace("hpo:", "nobody:"): "password authentication failed",
        postgres_server.url("absent"): '"absent" does not exist',
        postgres_server.url(f"absent?password={PASSWORD}"): '"absent" does not exist',
        postgres_url + "?colour=red": "colour",
        postgres_url.replace("hpo:", "hpo:p@"): "%40",
        postgres_url.replace("://", ":/"): "not a valid URL",
        postgres_url.replace("postgresql", "mysql"): "Unknown storage mysql",
        f"postgresql://hpo:{PASSWORD}/db": "not a valid URL",
        f"host=127.0.0.1 password={PASSWORD}": "not a valid URL",
    }
    for url, cause in wrong.items():
        with pytest.raises(UsageError, match=cause) as error:
            Store(url)
        assert PASSWORD not in str(error.value)


def test_a_server_that_is_down_is_refused_at_once(postgres_server, postgres_url):
    postgres_server.stop()
    try:
        with pytest.raises(UsageError, match="Connection refused"):
            Store(postgres_url)
    finally:
        postgres_server.start()


@pytest.mark.parametrize("postgres_url", ["SQL_ASCII", "LATIN1"], indirect=True)
def test_a_database_in_another_encoding_stores_a_study(run, postgres_url):
    run(storage=postgres_url, study="été")
    with Store(postgres_url) as store:
        store.open().optuna.set_user_attr("remark", "夏")
        assert store.list_names() == ["été"]
        assert len(store.open("été").read_trials()) == 3
        assert store.open("été").read_user_attrs() == {"remark": "夏"}


@pytest.mark.parametrize(
    ("postgres_url", "name", "cause"),
    [("LATIN1", "夏", 'no equivalent in encoding "LATIN1"'), ("SQL_ASCII", "夏" * 200, "too long")],
    indirect=["postgres_url"],
    ids=["LATIN1", "SQL_ASCII"],
)
def test_a_name_that_the_encoding_cannot_hold_is_refused(run, postgres_url, name, cause):
    with pytest.raises(UsageError, match=f"{cause}.*ENCODING 'UTF8'"):
        run(storage=postgres_url, study=name)


def test_a_missing_driver_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(UsageError, match="--extra postgres"):
        Store(f"postgresql:///hpo?host={tmp_path}")


def test_a_database_that_cannot_take_studies_is_refused(run, postgres_url):
    execute(postgres_url, "CREATE ROLE guest LOGIN PASSWORD 'p@ss{}/%'")
    execute(postgres_url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    with pytest.raises(UsageError, match="permission denied"):
        run(storage="postgresql://guest:p%40ss{}%2F%25@" + postgres_url.partition("@")[2])
    with pytest.raises(UsageError, match="read-only"):
        run(storage=postgres_url + "?options=-cdefault_transaction_read_only%3Don")
    execute(postgres_url, "CREATE TABLE studies (subject TEXT)")
    with pytest.raises(UsageError, match="another program's"):
        run(storage=postgres_url)
    tables = execute(postgres_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    assert tables == [("studies",)]
