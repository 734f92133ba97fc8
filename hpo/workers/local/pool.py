"""Workers as processes on this machine."""

import contextlib
import itertools
import queue
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from hpo.gpus import get_gpu_environment, list_gpus
from hpo.ipc import ChildProcess
from hpo.machine import get_cpu_count
from hpo.workers.local.payload import write_payload
from hpo.workers.local.process import WorkerProcess
from hpo.workers.protocol import Command, Event, Lost, Ready, WorkerSpec
from hpo.workers.resources import WORKERS_PER_GPU, get_default_worker_count

# Health checks are counted, not timed, so that a laptop's sleep is only one.
_HEALTH_CHECK_SECONDS = 1.0
_MAX_IDLE_CHECKS = 30  # a starting worker that uses no CPU hangs; on a slow disk it uses a little
_MAX_STARTUP_CHECKS = 600


class LocalPool:
    """A `Pool`."""

    def __init__(self, start_child: Callable[..., ChildProcess] = ChildProcess) -> None:
        self._start_child = start_child
        self._scratch_directory: Path | None = None
        self._workers: dict[str, WorkerProcess] = {}
        self._events: queue.SimpleQueue[tuple[str, Event | None]] = queue.SimpleQueue()
        self._names = map(str, itertools.count(1))
        self._spec: WorkerSpec | None = None
        self._is_shared = False
        self._is_count_explicit = False
        self._worker_count = self._thread_count = 0
        self._default_count = get_default_worker_count()  # before the workers take memory
        self._may_have_gpus = bool(shutil.which("nvidia-smi"))
        self._gpu_count: int | None = None  # known once a worker is ready
        self._cpu_seconds: dict[str, list[float]] = {}  # of starting workers, at each check
        self._health_check_time = 0.0

    def start(
        self, worker_count: int | None, spec: WorkerSpec, max_workers: int | None = None
    ) -> None:
        count = worker_count or self._default_count
        count = count if max_workers is None else min(count, max_workers)
        thread_count = spec.threads or max(1, get_cpu_count() // max(1, count))
        if (spec, thread_count) != (self._spec, self._thread_count):
            self._close_workers()
        self._spec, self._thread_count = spec, thread_count
        self._worker_count, self._is_count_explicit = count, bool(worker_count)
        self._fill_slots()

    def share(self, payload: Any) -> None:
        write_payload(self._get_scratch_directory(), payload)
        self._is_shared = True
        for worker in self._workers.values():
            worker.send(self._get_scratch_directory())

    def poll(self, timeout: float) -> list[tuple[str, Event]]:
        self._fill_slots()
        events: list[tuple[str, Event]] = []
        with contextlib.suppress(queue.Empty):
            events += self._receive_event(*self._events.get(timeout=timeout))
            for _ in range(self._events.qsize()):
                events += self._receive_event(*self._events.get_nowait())
        if self._is_shared and time.monotonic() - self._health_check_time > _HEALTH_CHECK_SECONDS:
            self._health_check_time = time.monotonic()
            events += self._check_health()
        return events

    def send(self, worker: str, message: Command) -> None:
        if process := self._workers.get(worker):
            process.send(message)

    def replace(self, worker: str) -> str:
        """The next `poll` starts another worker, if the run continues."""
        return self._close_worker(worker).output if worker in self._workers else ""

    def close(self) -> None:
        self._spec = None
        self._close_workers()
        if self._scratch_directory:
            shutil.rmtree(self._scratch_directory, ignore_errors=True)

    def _receive_event(self, name: str, event: Event | None) -> list[tuple[str, Event]]:
        if isinstance(event, Ready) and self._gpu_count is None:
            self._gpu_count = event.gpu_count
            self._fill_slots()
        if name not in self._workers:
            return []
        if event is None or isinstance(event, Lost):
            lost = self._close_worker(name)
            return [(name, replace(lost, reason=event.reason) if event else lost)]
        if isinstance(event, Ready):
            del self._cpu_seconds[name]
        return [(name, event)]

    def _get_slot_count(self) -> int:
        if self._is_count_explicit:
            return self._worker_count
        if self._gpu_count is None and self._may_have_gpus:
            # Every worker takes GPU memory as it loads, so the first few find out how many fit.
            return min(self._worker_count, WORKERS_PER_GPU)
        if self._gpu_count:
            return min(self._worker_count, WORKERS_PER_GPU * self._gpu_count)
        return self._worker_count

    def _fill_slots(self) -> None:
        """One worker in each slot. Slots are removed only before the first trial."""
        slots = range(self._get_slot_count())
        if self._spec is None or len(self._workers) == len(slots):
            return
        for name in [name for name, worker in self._workers.items() if worker.slot not in slots]:
            self._close_worker(name)
        for slot in sorted(set(slots) - {worker.slot for worker in self._workers.values()}):
            self._spawn_worker(slot, self._spec)

    def _spawn_worker(self, slot: int, spec: WorkerSpec) -> None:
        name, directory = next(self._names), self._get_scratch_directory()
        count = self._worker_count
        if not (spec.assigns_gpus or self._is_count_explicit):
            count = min(count, WORKERS_PER_GPU * len(list_gpus()))
        worker = WorkerProcess(
            spec,
            slot,
            self._thread_count,
            directory,
            lambda event: self._events.put((name, event)),
            self._start_child,
            get_gpu_environment(slot, count, spec.assigns_gpus),
        )
        self._workers[name], self._cpu_seconds[name] = worker, []
        if self._is_shared:
            worker.send(directory)

    def _check_health(self) -> list[tuple[str, Event]]:
        for worker in self._workers.values():
            if worker.has_exited:
                worker.kill()  # the processes that it forked hold its pipe open
        starting = list(self._cpu_seconds) if self._spec and self._spec.detect_hangs else []
        return [
            (name, replace(self._close_worker(name), reason="its worker hung while starting"))
            for name in starting
            if self._is_hanging(name)
        ]

    def _is_hanging(self, name: str) -> bool:
        samples = self._cpu_seconds[name]
        with contextlib.suppress(psutil.Error):  # it has just died, which its pipe will report
            samples.append(self._workers[name].get_cpu_seconds())
        is_idle = len(samples) > _MAX_IDLE_CHECKS and samples[-1] == samples[-1 - _MAX_IDLE_CHECKS]
        return is_idle or len(samples) > _MAX_STARTUP_CHECKS

    def _get_scratch_directory(self) -> Path:
        self._scratch_directory = self._scratch_directory or Path(tempfile.mkdtemp(prefix="hpo-"))
        return self._scratch_directory

    def _close_worker(self, name: str) -> Lost:
        self._cpu_seconds.pop(name, None)
        return self._workers.pop(name).close()

    def _close_workers(self) -> None:
        for worker in self._workers.values():  # first, so that they all exit at once
            worker.kill()
        for name in list(self._workers):
            self._close_worker(name)
