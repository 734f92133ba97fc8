"""A cached snapshot of the queue and the studies, shared by all read requests."""

import asyncio
import contextlib
import json
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from hpo.errors import HpoError, UsageError
from hpo.report.summary import summarize_study, summarize_trial, summarize_winner
from hpo.settings.data import PATH_FIELDS
from hpo.store.artifacts import CorruptModelError
from hpo.store.database import Store
from hpo.store.study import RECORD, StoredStudy
from hpo.study.winner import find_winner, require_winner
from hpo.web.service.errors import ApiError
from hpo.web.service.queue import ACTIVE_STATES, Job, JobQueue
from hpo.web.service.redaction import Redactor
from hpo.web.urls import get_study_url

_MIN_REFRESH_SECONDS = 0.5
_MAX_REFRESH_CPU_SHARE = 0.1  # of one core


def encode_json(value: Any) -> bytes:
    """JSON has no infinity or NaN, so these become "Infinity", "-Infinity" and "NaN"."""
    standard_value = json.loads(json.dumps(value), parse_constant=str)
    return json.dumps(standard_value, separators=(",", ":")).encode()


@dataclass(frozen=True)
class StudyResults:
    """The stored results of one study."""

    attributes: dict[str, Any] = field(default_factory=dict)
    running: bool = False
    stopped: bool = False
    summary: dict[str, Any] = field(default_factory=dict)
    trials: bytes = b"[]"
    best: bytes | None = None
    no_winner_reason: str = "The study has no complete trial yet."
    has_model: bool = False
    study_id: int | None = None


@dataclass(frozen=True)
class CatalogEntry:
    summary: dict[str, Any]
    job: Job | None
    results: StudyResults

    @property
    def name(self) -> str:
        return str(self.summary["study"])


@dataclass(frozen=True)
class CatalogSnapshot:
    entries: dict[str, CatalogEntry]
    listing: bytes
    refresh_time: float  # when to start a background refresh
    expiry_time: float  # after this time, readers wait for the refresh

    def get_entry(self, name: str) -> CatalogEntry:
        if name not in self.entries:
            raise ApiError(404, f"there is no study {name!r}.", "name")
        return self.entries[name]


class Catalog:
    """One thread queries the database, at a rate independent of the number of clients."""

    def __init__(self, store: Store, queue: JobQueue, redactor: Redactor) -> None:
        self._store = store
        self._queue = queue
        self._redactor = redactor
        self._results: dict[str, StudyResults] = {}
        self._reader = ThreadPoolExecutor(1)
        self._snapshot: CatalogSnapshot | None = None
        self._pending: Future[CatalogSnapshot] | None = None
        self._version = self._pending_version = self._snapshot_version = 0

    def invalidate(self) -> None:
        """Make later reads reflect everything that was stored before this call."""
        self._version += 1

    async def get_snapshot(self) -> CatalogSnapshot:
        """Called on the event loop only."""
        version, now = self._version, time.monotonic()
        if self._pending and self._pending.done():
            completed, self._pending = self._pending, None
            self._snapshot = None if completed.exception() else completed.result()
            self._snapshot_version = self._pending_version
        snapshot = self._snapshot if version == self._snapshot_version else None
        if snapshot and now < snapshot.refresh_time:
            return snapshot
        if self._pending is None or version != self._pending_version:
            self._pending, self._pending_version = (
                self._reader.submit(self._build_snapshot),
                version,
            )
        if snapshot and now < snapshot.expiry_time:
            return snapshot
        return await asyncio.shield(asyncio.wrap_future(self._pending))

    def read_model(self, name: str) -> bytes | None:
        """Read the winner's model uncached: a running study deletes superseded models."""
        for _ in range(3):
            study = self._store.find(name)
            winner = find_winner(study, study.read_trials()) if study else None
            with contextlib.suppress(CorruptModelError):
                if winner and (model := winner.artifacts.read(winner.model_name)) is not None:
                    return model
        return None

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)

    def _build_snapshot(self) -> CatalogSnapshot:
        # Jobs are read first, so that a job that shows as ended comes with all its trials.
        jobs, start_time = {job.study: job for job in self._queue.list_jobs()}, time.thread_time()
        self._results = self._read_changed_studies()
        active_names = [name for name, job in jobs.items() if job.state in ACTIVE_STATES]
        entries = {}
        for name in dict.fromkeys([*active_names, *self._results, *reversed(jobs)]):
            job, results = jobs.get(name), self._results.get(name)
            if job and job.end_time and results:  # a later CLI or API run supersedes the job
                job = job if job.end_time > results.attributes[RECORD]["last_run"] else None
            deleted = (
                job
                and job.end_time
                and not results
                and (job.elapsed_seconds or job.state == "done")
            )
            if not deleted:
                results = results or StudyResults()
                summary = self._redactor.redact_values(
                    _build_summary(name, job, results, active_names)
                )
                entries[name] = CatalogEntry(summary, job, results)
        listing = encode_json([entry.summary for entry in entries.values()])
        cost = min(time.thread_time() - start_time, 0.5)
        interval, now = max(_MIN_REFRESH_SECONDS, cost / _MAX_REFRESH_CPU_SHARE), time.monotonic()
        return CatalogSnapshot(
            entries, listing, now + interval, now + interval + 2 * _MIN_REFRESH_SECONDS
        )

    def _read_changed_studies(self) -> dict[str, StudyResults]:
        """Every run updates its study's attributes at its start, so idle studies are read once."""
        names, current = self._store.list_names(), {}
        attributes = {
            study.study_name: study.user_attrs for study in self._store.storage.get_all_studies()
        }
        for name in names:
            cached = self._results.get(name)
            with contextlib.suppress(UsageError, KeyError):  # unreadable or just deleted
                is_unchanged = (
                    cached and not cached.running and cached.attributes == attributes[name]
                )
                current[name] = (
                    cached if cached and is_unchanged else self._read_study(name, attributes[name])
                )
        return current

    def _read_study(self, name: str, attributes: dict[str, Any]) -> StudyResults:
        running = self._store.is_running(name)
        study = self._store.open(name)
        self._redactor.add_private_directories(_list_study_directories(study))
        trials, redact = study.read_trials(), self._redactor.redact_values
        outcome: dict[str, Any]
        try:
            winner = require_winner(study, trials)
        except HpoError as error:
            outcome = {"no_winner_reason": redact(str(error))}
        else:
            best = redact(summarize_winner(study, trials, winner))
            best["model"] = f"{get_study_url(name)}/model" if winner.model else None
            outcome = {"best": encode_json(best), "has_model": bool(winner.model)}
        encoded_trials = encode_json(redact([summarize_trial(trial) for trial in trials]))
        summary = summarize_study(study, running, trials)
        return StudyResults(
            attributes,
            running,
            study.is_stop_requested(),
            summary,
            encoded_trials,
            study_id=study.id,
            **outcome,
        )


def _list_study_directories(study: StoredStudy) -> list[Path]:
    """List the directories in a study's record. A CLI study may refer to any directory."""
    record, keys = study.record, ("space", "objective", "sampler", "pruner", *PATH_FIELDS)
    paths = [record.space and record.space["model"], *map(record.settings.get, keys)]
    return [Path(path).parent for path in paths if path]


def _infer_state(results: StudyResults) -> str:
    """Infer the state of a study that has no job because it was run from the CLI."""
    states = results.summary.get("states", {})
    if results.running:
        return "running"
    if results.stopped or "RUNNING" in states:  # left by a killed process
        return "stopped"
    return "failed" if states and results.best is None else "done"


def _build_summary(
    name: str, job: Job | None, results: StudyResults, active_names: Sequence[str]
) -> dict[str, Any]:
    state = _infer_state(results)
    requested = job.request.settings if job else {}
    unknown = dict.fromkeys(("metric", "metric_name", "trial", "validation", "test", "last_run"))
    summary = {"study": name, "state": job.state if job else state, "trials": 0, "states": {}}
    sources = {key: requested.get(key) for key in ("space", "data", "objective")}
    summary |= unknown | sources | results.summary
    submitted = job and datetime.fromtimestamp(job.submit_time).astimezone()
    return summary | {
        "running": summary["state"] == "running",
        "ahead": active_names.index(name) if summary["state"] == "queued" else None,
        "submitted": submitted.isoformat("T", "seconds") if submitted else None,
        "reason": job.outcome.reason if job and job.outcome else None,
        "bad_input": bool(job and job.outcome and job.outcome.bad_input),
    }
