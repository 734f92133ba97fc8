"""The program that holds a run's connection to Ray, and executes the calls of its `RayPool`."""

import contextlib
import functools
import os
import secrets
import sys
import threading
import time
import traceback
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import ray

from hpo.errors import HpoError, UsageError
from hpo.ipc import ParentConnection
from hpo.workers.ray.actor import RunInfo
from hpo.workers.ray.actor_group import ActorGroup
from hpo.workers.ray.messages import DriverMessage
from hpo.workers.ray.pool import check_address

_NODE_POLL_SECONDS = 1.0
_JOIN_TIMEOUT_SECONDS = 30


def main(address: str, group_class: type[ActorGroup] = ActorGroup) -> None:
    run = RunInfo(secrets.token_hex(4), str(Path.cwd()), version("hpo"))
    os.chdir("/")  # Ray puts the working directory on every actor's import path
    outbox: list[DriverMessage] = []

    def schedule(callback: Callable[[], None]) -> None:
        parent.inbox.put(callback)

    def fail(error: HpoError) -> NoReturn:
        parent.send([error])
        os._exit(1)

    group = group_class(run, outbox.append, schedule)
    parent = ParentConnection(group.stop_workers)
    try:
        _connect(address, fail)
        polled = threading.Event()
        threading.Thread(target=_poll_nodes, args=(group, schedule, polled), daemon=True).start()
        threading.Thread(target=_watch_head, args=(address, polled), daemon=True).start()
        while True:
            _execute(group, parent.inbox.get())
            for _ in range(parent.inbox.qsize()):
                _execute(group, parent.inbox.get())
            if outbox:
                parent.send(outbox)
                outbox.clear()
    except Exception:
        fail(HpoError(f"Ray's driver failed:\n{traceback.format_exc()}"))


def _execute(group: ActorGroup, item: Callable[[], None] | list[tuple[Any, ...] | None]) -> None:
    """`item` is a callback, or a list of the pool's calls in which None closes the pool."""
    if callable(item):
        item()
        return
    for call in item:
        if call is None:
            group.stop_workers()
            os._exit(0)
        getattr(group, call[0])(*call[1:])


def _connect(address: str, fail: Callable[[HpoError], NoReturn]) -> None:
    def report_failure(cause: str) -> None:
        message = (
            f"Cannot join a Ray cluster at {address}: {cause}\nThe address must be the head's, "
            "and this machine one of the nodes, with the same Ray and Python."
        )
        fail(UsageError(message))

    # Ray itself retries for minutes if the port is another program's or no node runs here.
    timeout = _JOIN_TIMEOUT_SECONDS
    timer = threading.Timer(timeout, report_failure, [f"no success in {timeout} s."])
    timer.start()
    try:
        ray.init(address, log_to_driver=False)  # given an address, it starts no service
    except Exception as error:
        cause = str(error.__cause__ or error).strip()
        report_failure(cause.splitlines()[-1] if "Traceback" in cause else cause)
    timer.cancel()


def _poll_nodes(
    group: ActorGroup, schedule: Callable[[Callable[[], None]], None], polled: threading.Event
) -> None:
    while True:
        with contextlib.suppress(ray.exceptions.RayError):  # the head may be restarting
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            schedule(functools.partial(group.update_nodes, nodes))
            polled.set()
        time.sleep(_NODE_POLL_SECONDS)


def _watch_head(address: str, polled: threading.Event) -> None:
    """Ray waits a minute for a dead head, by when the trials would count as hung."""
    with contextlib.suppress(UsageError):
        while True:
            polled.clear()
            if not polled.wait(3 * _NODE_POLL_SECONDS):
                check_address(address)
    os._exit(1)


if __name__ == "__main__":
    main(sys.argv[1])
