"""Runs the queued jobs, one at a time."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from hpo.errors import HpoError, UsageError
from hpo.ipc import ChildProcess
from hpo.outcome import STOPPED_REASON
from hpo.store.database import Store
from hpo.store.errors import retry_on_unavailable
from hpo.web.service.data_roots import DataRoots
from hpo.web.service.errors import ApiError
from hpo.web.service.events import EventLog
from hpo.web.service.processes import Inbox, spawn_process
from hpo.web.service.queue import Job, JobOutcome, JobQueue, JobRequest

SERVER_LOCK_NAME = "\thpo serve"  # a study lock under a name that no study can have
_LOG = logging.getLogger("hpo.service")
_MAX_ATTEMPTS = 3
_GRACE_SECONDS = 20.0
_POLL_SECONDS = 1.0
_STOPPED = JobOutcome("stopped", STOPPED_REASON)


class JobRunner:
    def __init__(
        self,
        queue: JobQueue,
        store: Store,
        event_log: EventLog,
        operator_settings: dict[str, Any],
        data_roots: DataRoots,
        on_change: Callable[[], None],
        authorize_request: Callable[[JobRequest], object],
    ) -> None:
        """`operator_settings` holds the settings that a request cannot set.

        `authorize_request` raises ApiError for a job that must not start.
        """
        self._authorize_request = authorize_request
        self._queue = queue
        self._store = store
        self._event_log = event_log
        self._operator_settings = operator_settings
        self._data_roots = data_roots
        self._on_change = on_change
        self._state_lock = threading.Lock()  # held while a job changes state
        self._wakeup = threading.Event()
        self._closing = False
        self._current: tuple[Job, ChildProcess, Inbox] | None = None

    @contextlib.contextmanager
    def run_in_background(self) -> Iterator[None]:
        """On exit, the running job is stopped cleanly and stays first in the queue."""
        thread = threading.Thread(target=self._process_queue, daemon=True)
        thread.start()
        try:
            yield
        finally:
            with self._state_lock:
                self._closing = True
                self._terminate_current_job()
            self.notify()
            thread.join(2 * _GRACE_SECONDS)

    def notify(self) -> None:
        self._wakeup.set()

    def stop_job(self, study: str) -> bool:
        """Stop the active job of `study`, and return whether there was one."""
        with self._state_lock:
            job = next((job for job in self._queue.list_active_jobs() if job.study == study), None)
            if job and self._current and self._current[0].id == job.id:
                self._queue.update_job(job, stop_requested=True)
                self._terminate_current_job()
            elif job:
                self._queue.finish_job(job, _STOPPED)
        return job is not None

    def _terminate_current_job(self) -> None:
        if self._current:
            process = self._current[1].process
            process.terminate()
            kill_timer = threading.Timer(_GRACE_SECONDS, process.kill)
            kill_timer.daemon = True
            kill_timer.start()

    def _process_queue(self) -> None:
        while not self._closing:
            self._wakeup.clear()
            try:
                self._store.renew_lock(SERVER_LOCK_NAME)
                if started := self._start_next_job():
                    self._supervise_job(*started)
                    continue
            except HpoError as error:  # such as a database that is restarting
                _LOG.warning("The queue is blocked: %s", error)
            except Exception:
                _LOG.exception("Processing the queue failed. Retrying.")
            self._wakeup.wait(_POLL_SECONDS)

    def _start_next_job(self) -> tuple[Job, ChildProcess, Inbox] | None:
        """Start the first runnable job, which may be one that the previous server left running."""
        with self._state_lock:
            for job in () if self._closing else self._queue.list_active_jobs():
                if job.stop_requested:
                    self._queue.finish_job(job, _STOPPED)
                    self._on_change()
                elif not self._store.is_running(job.study) and self._authorize_job(job):
                    self._queue.update_job(job, state="running")
                    self._current = job, *spawn_process("hpo.web.service.job")
                    return self._current
        return None

    def _authorize_job(self, job: Job) -> bool:
        """The stored study or the operator's options may have changed since the submission."""
        try:
            self._authorize_request(job.request)
        except (ApiError, UsageError) as error:
            reason = error.detail if isinstance(error, ApiError) else str(error)
            self._queue.finish_job(job, JobOutcome("failed", reason, bad_input=True))
            self._on_change()
            return False
        return True

    def _supervise_job(self, job: Job, child: ChildProcess, inbox: Inbox) -> None:
        self._on_change()
        _LOG.info("Running %r.", job.study)
        try:
            try:
                self._send_task(job, child)
                outcome = self._read_messages(job, inbox)
            finally:
                exit_code = child.close()
            retry_on_unavailable(self._record_outcome)(job, outcome, exit_code)
        finally:
            self._current = None
            self._on_change()

    def _send_task(self, job: Job, child: ChildProcess) -> None:
        # Sent through the pipe, because the storage URL may contain a password.
        settings = job.request.settings | self._operator_settings
        settings["workers"] = (
            job.request.settings.get("workers") or self._operator_settings["workers"]
        )
        child.send((settings, job.request.load_space(), job.elapsed_seconds, self._data_roots))

    def _read_messages(self, job: Job, inbox: Inbox) -> JobOutcome | None:
        """Return when the job's process exits."""
        outcome, last_save_time = None, -_POLL_SECONDS
        while message := inbox.get():
            kind, content = message
            if kind == "end":
                outcome = JobOutcome(**content)
                continue
            self._event_log.append_event(job.id, kind, content)
            if kind == "status" and time.monotonic() - last_save_time > _POLL_SECONDS:
                last_save_time = time.monotonic()
                with contextlib.suppress(Exception):  # not fatal: retried at the next status
                    self._queue.update_job(job, elapsed_seconds=content["elapsed"])
                    self._store.renew_lock(SERVER_LOCK_NAME)
        return outcome

    def _record_outcome(self, job: Job, outcome: JobOutcome | None, exit_code: int) -> None:
        """Record the job's outcome. A job without one stays active and is restarted."""
        with self._state_lock:
            stop_requested = any(
                current.id == job.id and current.stop_requested
                for current in self._queue.list_active_jobs()
            )
            if not outcome and stop_requested:
                outcome = _STOPPED
            elif not outcome and not self._closing:
                crash = f"its process ended unexpectedly, with exit code {exit_code}"
                self._event_log.append_event(
                    job.id, "note", {"text": f"The study was interrupted: {crash}."}
                )
                self._queue.update_job(job, crash_count=job.crash_count + 1)
                if job.crash_count + 1 >= _MAX_ATTEMPTS:
                    outcome = JobOutcome(
                        "failed", f"{crash}, {_MAX_ATTEMPTS} times; see the server's log"
                    )
            if outcome:
                self._queue.finish_job(job, outcome)
                _LOG.info("%r is %s: %s", job.study, outcome.state, outcome.reason)
