"""Threads of one process as workers of their own."""

import contextlib
from dataclasses import replace
from pathlib import Path

import pytest

from hpo.workers import multiplexing
from hpo.workers.local.pool import LocalPool
from hpo.workers.protocol import Call, Fatal, Finished, Lost, Ready, Reply, TrialRequest
from tests.workers.test_local import collect_events
from tests.workers.test_pool_contract import PAYLOAD, SPEC


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setattr(multiplexing, "get_default_worker_count", lambda: 1)
    with contextlib.closing(multiplexing.MultiplexingPool(LocalPool())) as pool:
        pool.start(3, replace(SPEC, is_multiplexed=True))
        pool.share(PAYLOAD)
        yield pool


def receive_events(pool, event_type, count):
    events = collect_events(pool, count)
    assert [type(event) for _, event in events] == [event_type] * count
    return dict(events)


def test_threads_run_trials_at_once_and_get_their_own_replies(pool):
    workers = list(receive_events(pool, Ready, 3))
    for worker in workers:
        pool.send(worker, TrialRequest(0, ("echo_reply",)))
    assert receive_events(pool, Call, 3).keys() == set(workers)
    for worker in reversed(workers):
        pool.send(worker, Reply(worker))
    for worker, finished in receive_events(pool, Finished, 3).items():
        assert finished.outcome.other_values == (worker,)

    pool.send(workers[0], TrialRequest(1, ("raise_fatal_error",)))
    receive_events(pool, Fatal, 1)


def test_replacing_a_thread_leaves_the_other_trials_running(pool):
    first, second, idle = receive_events(pool, Ready, 3)
    for worker in (first, second):
        pool.send(worker, TrialRequest(0, ("echo_reply",)))
    receive_events(pool, Call, 2)
    pool.replace(first)
    pool.replace(idle)
    assert not receive_events(pool, Ready, 2).keys() & {first, second, idle}
    pool.send(second, Reply("value"))
    assert receive_events(pool, Finished, 1)[second].outcome.other_values == ("value",)


def test_a_crash_or_a_hang_loses_every_thread_and_restarts_the_process(pool, monkeypatch):
    workers = receive_events(pool, Ready, 3)
    pool.send(next(iter(workers)), TrialRequest(0, ("crash",)))
    events = collect_events(pool, 4)  # with its report
    assert {worker for worker, event in events if isinstance(event, Lost)} == workers.keys()

    hung, *others = receive_events(pool, Ready, 3)
    pool.send(hung, TrialRequest(1, ("sleep_silently",)))
    monkeypatch.setattr(multiplexing, "_CANCEL_TIMEOUT_SECONDS", 0)
    pool.replace(hung)
    lost = receive_events(pool, Lost, 2)
    assert list(lost) == others
    assert all(event.blameless for event in lost.values())
    receive_events(pool, Ready, 3)
