"""A worker's main loop, the same on every transport and for every kind of objective."""

import pkgutil
import queue
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hpo.errors import HpoError
from hpo.outcome import Outcome
from hpo.workers.memory import get_private_memory
from hpo.workers.protocol import (
    Channel,
    Event,
    Fatal,
    Finished,
    Lost,
    Ready,
    Runtime,
    ThreadMessage,
    TrialRequest,
    WorkerSpec,
)
from hpo.workers.proxy import TrialCancelledError, TrialProxy


def create_runtime(spec: WorkerSpec, slot: int = 0) -> Runtime:
    runtime: Runtime = pkgutil.resolve_name(spec.runtime)(spec.options, slot)
    return runtime


def serve_trials(
    channel: Channel, runtime: Runtime, payload: Any, take_output: Callable[[], str] = str
) -> None:
    """Returns after a fatal error, or when None arrives in place of a request."""
    try:
        runtime.load(payload)
        take_output()
        channel.send(Ready(runtime.gpu_count))
        _serve_requests(channel, runtime, take_output)
    except HpoError as error:
        channel.send(Fatal(error))


def report_failure(send: Callable[[Event], None], error: BaseException) -> None:
    """Of an error that ends the worker's process."""
    traceback.print_exception(error)
    cause = traceback.format_exception_only(error)[-1].strip()
    send(Lost(f"its worker failed with {cause}"))


def _serve_requests(channel: Channel, runtime: Runtime, take_output: Callable[[], str]) -> None:
    """Ignores other messages, which are late ones for the previous trial."""
    memory = 0
    threads: dict[int, _WorkerThread] = {}
    while request := channel.inbox.get():
        if isinstance(request, ThreadMessage):
            if request.index not in threads:
                threads[request.index] = _WorkerThread(request.index, channel, runtime, take_output)
            threads[request.index].inbox.put(request.message)
        elif isinstance(request, TrialRequest):
            outcome = _run_trial(channel, runtime, request)
            channel.send(Finished(replace(outcome, output=take_output() + outcome.output), memory))
            runtime.release_memory()
            memory = get_private_memory()


class _WorkerThread:
    """A `Channel`, and the thread that serves it."""

    _send_lock = threading.Lock()

    def __init__(
        self, index: int, parent: Channel, runtime: Runtime, take_output: Callable[[], str]
    ) -> None:
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._index = index
        self._parent = parent
        threading.Thread(target=self._serve, args=(runtime, take_output), daemon=True).start()

    def send(self, message: Event) -> None:
        self._send_to_parent(ThreadMessage(self._index, message))

    def _send_to_parent(self, message: Event) -> None:
        with self._send_lock:
            self._parent.send(message)

    def _serve(self, runtime: Runtime, take_output: Callable[[], str]) -> None:
        try:
            _serve_requests(self, runtime, take_output)
        except HpoError as error:
            self._send_to_parent(Fatal(error))
        except BaseException as error:
            report_failure(self._send_to_parent, error)


def _run_trial(channel: Channel, runtime: Runtime, request: TrialRequest) -> Outcome:
    trial = TrialProxy(channel, request.number)
    try:
        return runtime.run_trial(trial, request.job)
    except TrialCancelledError:
        return Outcome("interrupted")  # the coordinator substitutes its own reason
    finally:
        trial.close()
