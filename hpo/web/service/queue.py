"""The queue: one table in the database that holds the studies."""

import threading
import time
from dataclasses import asdict, dataclass
from typing import Any, Literal

import sqlalchemy as sql

from hpo.space.reader import load_space, read_space
from hpo.space.space import Space
from hpo.web.service.errors import ApiError

State = Literal["queued", "running", "done", "stopped", "failed"]
ACTIVE_STATES = ("queued", "running")
MAX_ACTIVE_JOBS = 1000

# Column names are part of the storage format. `key` is the name of the field in `Job`.
_JOBS = sql.Table(
    "hpo_jobs",
    sql.MetaData(),
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("study", sql.String(200), nullable=False, unique=True),
    sql.Column("order", sql.JSON, nullable=False, key="request"),
    sql.Column("state", sql.String(10), nullable=False),
    sql.Column("submitted", sql.Double, nullable=False, key="submit_time"),
    sql.Column("spent", sql.Double, nullable=False, default=0.0, key="elapsed_seconds"),
    sql.Column("crashes", sql.Integer, nullable=False, default=0, key="crash_count"),
    sql.Column("stopping", sql.Boolean, nullable=False, default=False, key="stop_requested"),
    sql.Column("ended", sql.Double, key="end_time"),
    sql.Column("ending", sql.JSON, key="outcome"),
    sqlite_autoincrement=True,
)


@dataclass(frozen=True)
class JobRequest:
    """A validated request, with data and builder names resolved to server paths."""

    settings: dict[str, Any]
    space: dict[str, Any] | None  # if it was defined in the request body

    def load_space(self) -> Space | None:
        """Return the requested space, or None if the request names none."""
        if document := self.space:
            return read_space(document["model"], document["params"], document["start"], "space")
        return load_space(self.settings["space"]) if "space" in self.settings else None


@dataclass(frozen=True)
class JobOutcome:
    state: State
    reason: str
    bad_input: bool = False  # the request or its data was at fault


@dataclass(frozen=True)
class Job:
    id: int
    study: str
    request: JobRequest
    state: State
    submit_time: float
    elapsed_seconds: float  # counts against `time` after a restart
    crash_count: int
    stop_requested: bool
    end_time: float | None
    outcome: JobOutcome | None


class JobQueue:
    """Holds each study's latest job. One server uses it at a time."""

    def __init__(self, engine: sql.Engine) -> None:
        self._engine = engine
        self._insert_lock = threading.Lock()
        _JOBS.create(engine, checkfirst=True)

    def list_jobs(self) -> list[Job]:
        return self._select_jobs(sql.true())

    def list_active_jobs(self) -> list[Job]:
        """List the queued and running jobs in execution order."""
        return self._select_jobs(_JOBS.c.state.in_(ACTIVE_STATES))

    def add_job(self, study: str, request: JobRequest) -> None:
        """Idempotent for an identical request, so that a client can retry or reconnect."""
        with self._insert_lock:
            active_jobs = self.list_active_jobs()
            if job := next((job for job in active_jobs if job.study == study), None):
                if job.request == request and not job.stop_requested:
                    return
                message = f"{study!r} is {job.state} already. Wait for its end, or stop it."
                raise ApiError(409, message, "study")
            if len(active_jobs) >= MAX_ACTIVE_JOBS:
                raise ApiError(429, f"The queue is full: it holds {MAX_ACTIVE_JOBS:,} studies.")
            row = {"study": study, "request": asdict(request), "submit_time": time.time()}
            with self._engine.begin() as connection:
                connection.execute(_JOBS.delete().where(_JOBS.c.study == study))
                connection.execute(_JOBS.insert().values(state="queued", **row))

    def update_job(self, job: Job, **values: Any) -> None:
        with self._engine.begin() as connection:
            connection.execute(_JOBS.update().where(_JOBS.c.id == job.id).values(**values))

    def finish_job(self, job: Job, outcome: JobOutcome) -> None:
        self.update_job(job, state=outcome.state, outcome=asdict(outcome), end_time=time.time())

    def _select_jobs(self, condition: sql.ColumnElement[bool]) -> list[Job]:
        with self._engine.connect() as connection:
            rows = connection.execute(_JOBS.select().where(condition).order_by(_JOBS.c.id))
            return [_parse_job(**dict(zip(_JOBS.c.keys(), row, strict=True))) for row in rows]


def _parse_job(request: dict[str, Any], outcome: dict[str, Any] | None, **columns: Any) -> Job:
    return Job(
        request=JobRequest(**request), outcome=JobOutcome(**outcome) if outcome else None, **columns
    )
