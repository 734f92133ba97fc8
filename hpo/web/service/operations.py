"""The changes that the API and the pages can make. Each blocks, and so runs in a worker thread."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hpo.settings.data import PATH_FIELDS
from hpo.settings.study import BUDGET_FIELDS
from hpo.web.service.catalog import CatalogEntry
from hpo.web.service.errors import ApiError
from hpo.web.service.queue import JobRequest
from hpo.web.service.service import Service


def queue_study(service: Service, name: str, request: JobRequest) -> None:
    service.queue.add_job(name, request)
    service.runner.notify()
    service.catalog.invalidate()


def resume_study(service: Service, entry: CatalogEntry, budget: dict[str, Any]) -> None:
    """Queue the study again, with its last budget if `budget` is empty."""
    name, request = service.validator.validate_submission({"study": entry.name} | budget)
    job = entry.job
    if job and not (job.elapsed_seconds and entry.results.summary):
        # The job never started, so the stored study, if any, lacks its settings.
        given = job.request.settings
        kept = {key: given[key] for key in given if not (budget and key in BUDGET_FIELDS)}
        request = replace(job.request, settings=kept | request.settings)
    queue_study(service, name, request)


def stop_study(service: Service, name: str) -> None:
    is_cli_run = not service.runner.stop_job(name) and service.store.is_running(name)
    if is_cli_run and (stored := service.store.find(name)):
        stored.request_stop()
    service.catalog.invalidate()


def delete_upload(service: Service, name: str) -> None:
    path = service.uploads.find_upload(name)
    for job in service.queue.list_active_jobs():
        if any(data.is_relative_to(path) for data in _list_data_paths(service, job.request)):
            raise ApiError(
                409, f"The {job.state} study {job.study!r} uses this data. Stop it first."
            )
    service.uploads.delete_upload(path)


def _list_data_paths(service: Service, request: JobRequest) -> list[Path]:
    try:
        settings, _ = service.validator.authorize_request(request)
    except ApiError:  # the job will fail without reading any data
        return []
    return [Path(data) for data in settings.dump_given(*PATH_FIELDS).values() if data]
