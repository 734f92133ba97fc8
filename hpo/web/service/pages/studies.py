"""The queue, each study's page, and stopping and resuming."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from hpo.settings.data import NOT_A_FILE
from hpo.web.service import operations
from hpo.web.service.catalog import CatalogEntry, StudyResults
from hpo.web.service.dependencies import EntryDependency, ServiceDependency
from hpo.web.service.errors import ApiError
from hpo.web.service.pages.forms import SettingsForm
from hpo.web.service.pages.rendering import redirect_to, render_page
from hpo.web.service.queue import ACTIVE_STATES
from hpo.web.service.service import Service
from hpo.web.urls import get_study_page_url

_MAX_ENDED_STUDIES = 50  # on the home page, which is rendered at each poll
_MAX_NOTES = 20
_RESUME_FIELDS = ("trials", "time")

router = APIRouter()


@dataclass(frozen=True)
class _StudyView:
    summary: dict[str, Any]
    results: StudyResults
    status: dict[str, Any] | None  # the latest `RunStatus` of a running job
    is_active: bool
    is_stopping: bool

    @property
    def can_resume(self) -> bool:
        """Only the program that ran a study has its in-memory objective or data."""
        sources = self.summary["objective"], self.summary["data"]
        return not self.is_active and NOT_A_FILE not in sources

    @property
    def time(self) -> datetime:
        """Of the last submission or, without one, of the last run."""
        return datetime.fromisoformat(self.summary["submitted"] or self.summary["last_run"])


def _create_view(service: Service, entry: CatalogEntry) -> _StudyView:
    job, is_running = entry.job, entry.summary["state"] == "running"
    return _StudyView(
        entry.summary,
        entry.results,
        service.event_log.get_status(job.id) if job and is_running else None,
        entry.summary["state"] in ACTIVE_STATES,
        is_running and (job.stop_requested if job else entry.results.stopped),
    )


@router.get("/")
async def show_home(service: ServiceDependency, show_all: bool = False) -> Response:
    entries = (await service.catalog.get_snapshot()).entries.values()
    views = [_create_view(service, entry) for entry in entries]
    ended = [view for view in views if not view.is_active]
    ended.sort(key=lambda view: view.time, reverse=True)
    return await run_in_threadpool(
        render_page,
        "home",
        active=[view for view in views if view.is_active],
        ended=ended if show_all else ended[:_MAX_ENDED_STUDIES],
        ended_count=len(ended),
        show_all=show_all,
    )


@router.get("/studies/{name}")
async def show_study(service: ServiceDependency, entry: EntryDependency) -> Response:
    return _render_study(service, entry, SettingsForm({}))


def _render_study(
    service: Service, entry: CatalogEntry, form: SettingsForm, error: ApiError | None = None
) -> Response:
    events = service.event_log.list_events_after(entry.job.id, 0) if entry.job else []
    notes = [event.content["text"] for event in events if event.kind == "note"]
    requested = service.redactor.redact_values(entry.job.request.settings if entry.job else {})
    copied = {
        key: value
        for key, value in requested.items()
        if key != "study" and value is not None and value is not False
    }
    return render_page(
        "study",
        error.status_code if error else 200,
        error=error and error.detail,
        view=_create_view(service, entry),
        best=json.loads(entry.results.best or "null"),
        notes=service.redactor.redact_values(notes[-_MAX_NOTES:]),
        copy_query="data" in copied and urlencode(copied, doseq=True),
        fields=form.describe_fields(_RESUME_FIELDS),
    )


@router.post("/studies/{name}/stop")
def stop_study(service: ServiceDependency, entry: EntryDependency, home: bool = False) -> Response:
    operations.stop_study(service, entry.name)
    return redirect_to("/" if home else get_study_page_url(entry.name))


@router.post("/studies/{name}/resume")
async def resume_study(
    request: Request, service: ServiceDependency, entry: EntryDependency, home: bool = False
) -> Response:
    form = SettingsForm.from_items((await request.form()).multi_items())
    try:
        budget = form.parse_settings(_RESUME_FIELDS)
        if budget.get("trials", float("inf")) <= (count := entry.summary["trials"]):
            raise ApiError(422, f"counts the {count:,} that the study has: give more.", "trials")
        await run_in_threadpool(operations.resume_study, service, entry, budget)
    except ApiError as error:
        return _render_study(service, entry, form, error)
    return redirect_to("/" if home else get_study_page_url(entry.name))
