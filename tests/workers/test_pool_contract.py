"""What every `Pool` promises, checked on a thread, on local processes and on a Ray cluster."""

import contextlib
import os
from collections import deque
from pathlib import Path

import numpy as np
import psutil
import pytest

from hpo.workers.in_process import InProcessPool
from hpo.workers.local.pool import LocalPool
from hpo.workers.protocol import (
    Call,
    Cancel,
    Fatal,
    Finished,
    Lost,
    Ready,
    Reply,
    TrialRequest,
    WorkerSpec,
)
from hpo.workers.ray.pool import RayPool
from tests.support.command import wait_until
from tests.support.ray_cluster import RayCluster

SPEC = WorkerSpec("tests.workers.scripted_runtime:ScriptedRuntime", "options", threads=1)
PAYLOAD = {"rows": np.arange(100_000)}


class PoolClient:
    """A pool of one worker, read one event at a time."""

    def __init__(self, pool):
        self.pool = pool
        self.names = []
        self._events = deque()

    def receive(self):
        worker, event = self._receive_from_any_worker()
        assert worker == self.names[-1]
        return event

    def wait_for_new_worker(self):
        worker, event = self._receive_from_any_worker()
        assert isinstance(event, Ready)
        assert worker not in self.names
        self.names.append(worker)

    def send(self, message):
        self.pool.send(self.names[-1], message)

    def start_job(self, *job):
        self.send(TrialRequest(0, job))

    def receive_result(self):
        return self.receive().outcome.other_values[0]

    def describe_worker(self):
        self.start_job("describe_worker")
        return self.receive_result()

    def replace_worker(self):
        self._events.clear()
        return self.pool.replace(self.names[-1])

    def _receive_from_any_worker(self):
        def poll():
            self._events.extend(self.pool.poll(0 if self._events else 1))
            return self._events

        return wait_until(poll).popleft()


def has_exited(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture(scope="module", params=["in_process", "local", "ray"])
def open_pool(request):
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        if request.param == "ray":
            address = stack.enter_context(RayCluster(cpus=3)).address
            yield lambda: RayPool(address)
        else:
            yield LocalPool if request.param == "local" else InProcessPool


@contextlib.contextmanager
def open_client(pool):
    with contextlib.closing(pool):
        pool.start(2, SPEC, max_workers=1)  # a second worker's `Ready` would fail every test
        pool.share(PAYLOAD)
        client = PoolClient(pool)
        client.wait_for_new_worker()
        yield client


@pytest.fixture(scope="module")
def client(open_pool):
    with open_client(open_pool()) as client:
        yield client


@pytest.fixture
def process_client(client):
    if isinstance(client.pool, InProcessPool):
        pytest.skip("its worker is a thread")
    return client


def test_a_worker_gets_the_options_the_payload_and_the_working_directory(client):
    worker = client.describe_worker()
    assert (worker["options"], worker["sum"]) == ("options", PAYLOAD["rows"].sum())
    assert worker["is_writable"]  # or TensorFlow would copy it
    assert Path(worker["directory"]) == Path.cwd()


def test_calls_keep_their_order_and_get_their_own_replies(client):
    client.start_job("send_calls", 100)
    for index in range(100):
        assert client.receive() == Call("echo", (index,), is_blocking=index % 10 == 0)
        if index % 10 == 0:
            client.send(Reply(-index))
    assert client.receive_result() == [-index for index in range(0, 100, 10)]


def test_the_error_of_a_reply_is_raised_in_the_trial(client):
    client.start_job("catch_error")
    assert client.receive() == Call("should_prune")
    client.send(Reply(error=ValueError("low > high")))
    assert client.receive_result() == "low > high"


def test_a_large_message_arrives_in_both_directions(client):
    content = os.urandom(3_000_000)
    client.start_job("echo_reply")
    client.receive()
    client.send(Reply(content))
    assert client.receive_result() == content


def test_cancel_ends_the_current_trial_and_not_the_next(client):
    client.start_job("report_forever")
    client.send(Cancel())
    while not isinstance(event := client.receive(), Finished):
        assert event.name == "report"
    assert event.outcome.ending == "interrupted"
    client.send(Cancel())
    client.start_job("send_calls", 1)
    client.receive()
    client.send(Reply("value"))
    assert client.receive_result() == ["value"]


def test_a_replaced_worker_sends_no_more_events(client):
    client.start_job("report_forever")
    client.receive()
    client.replace_worker()
    client.start_job("describe_worker")
    client.wait_for_new_worker()
    assert client.describe_worker()["options"] == "options"


def test_native_thread_pools_are_sized(process_client):
    assert process_client.describe_worker()["threads"] == "1"


def test_each_trial_has_its_own_output(process_client):
    for text in ("first", "second"):
        process_client.start_job("print_lines", text)
        expected = [f"{text} from Python", f"{text} as an error", f"{text} from native code"]
        assert process_client.receive().outcome.output.splitlines() == expected


def test_a_crash_is_reported_after_the_last_event_and_with_the_output(process_client):
    process_client.start_job("crash")
    assert process_client.receive().name == "report"
    lost = process_client.receive()
    assert "signal 11" in lost.reason
    assert not lost.blameless
    assert lost.output.startswith("before the crash\n")
    assert "in crash" in lost.output  # the Python traceback
    process_client.wait_for_new_worker()


def test_an_idle_worker_that_dies_is_reported_and_replaced(process_client):
    psutil.Process(process_client.describe_worker()["pid"]).kill()
    assert isinstance(process_client.receive(), Lost)
    process_client.start_job("describe_worker")  # neither raises nor gets a reply
    process_client.wait_for_new_worker()


def test_replace_kills_a_hung_worker_and_returns_its_output(process_client):
    pid = process_client.describe_worker()["pid"]
    process_client.start_job("hold_gil")
    process_client.receive()
    assert process_client.replace_worker() == "before the hang\n"
    assert has_exited(pid)
    process_client.wait_for_new_worker()


def test_close_kills_a_hung_worker(process_client, open_pool):
    with open_client(open_pool()) as client:
        pid = client.describe_worker()["pid"]
        client.start_job("hold_gil")
        client.receive()
    wait_until(lambda: has_exited(pid))


def test_a_fatal_error_reaches_the_coordinator(open_pool):
    with open_client(open_pool()) as client:
        client.start_job("raise_fatal_error")
        event = client.receive()
    assert isinstance(event, Fatal)
    assert (str(event.error), event.error.exit_code) == ("the payload is invalid", 2)
