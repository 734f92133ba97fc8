"""The routes under /v1."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Body, Header, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from starlette.concurrency import run_in_threadpool

from hpo.documents import list_built_in_files
from hpo.export.files import read_winner_file
from hpo.space.reader import SPACES
from hpo.web.service import operations, schemas
from hpo.web.service.catalog import encode_json
from hpo.web.service.dependencies import EntryDependency, ServiceDependency
from hpo.web.service.errors import ApiError
from hpo.web.service.queue import ACTIVE_STATES
from hpo.web.service.service import Service
from hpo.web.urls import get_study_url

_POLL_SECONDS = 0.15
_STATE_INTERVAL_SECONDS = 10.0
_BINARY_TYPE = "application/octet-stream"
_YAML_TYPE = "application/yaml"
_EVENT_STREAM_TYPE = "text/event-stream"
_EVENT_SCHEMA = {
    "type": "object",
    "required": ["event", "data"],
    "properties": {
        "event": {"enum": ["state", "note", "trial", "status", "end"]},
        "data": {"type": "string", "contentMediaType": "application/json"},
    },
}
_ERROR_DESCRIPTIONS = {
    400: "The request cannot be read.",
    401: "The token is missing or wrong.",
    403: "The Host or Origin header is another site's.",
    404: "There is no such study or upload, or the study has no such result yet.",
    409: "A queued or running study has other settings, or uses the data.",
    413: "The body is too large.",
    422: "A field is invalid.",
    429: "The queue is full.",
    503: "The storage is unavailable.",
}


def _describe_responses(
    *statuses: int, media_type: str | None = None
) -> dict[int | str, dict[str, Any]]:
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    responses: dict[int | str, dict[str, Any]] = {
        status: {"description": _ERROR_DESCRIPTIONS[status], "content": content}
        for status in statuses
    }
    schemas_by_type = {_EVENT_STREAM_TYPE: _EVENT_SCHEMA, _YAML_TYPE: {"type": "object"}}
    schema = schemas_by_type.get(media_type or "", {"type": "string"})
    return responses | ({200: {"content": {media_type: {"schema": schema}}}} if media_type else {})


router = APIRouter(prefix="/v1", responses=_describe_responses(401, 403, 503))
study_router = APIRouter(prefix="/studies/{name}", responses=_describe_responses(404, 422))


def _create_json_response(content: bytes, status: int = 200, **headers: str) -> Response:
    return Response(content, status, headers, "application/json")


@router.get("/studies", response_model=list[schemas.Study])
async def list_studies(service: ServiceDependency) -> Response:
    """The queue in its order, and then the other studies, the one last run first."""
    return _create_json_response((await service.catalog.get_snapshot()).listing)


@router.post(
    "/studies",
    status_code=202,
    response_model=schemas.Study,
    responses=_describe_responses(400, 409, 413, 422, 429),
)
async def submit_study(
    service: ServiceDependency,
    body: Annotated[schemas.Submission, Body()],
) -> Response:
    """Queue a new study, or more of a stored one."""
    given = body.model_dump(exclude_unset=True, by_alias=True)
    name, request = await run_in_threadpool(service.validator.validate_submission, given)
    await run_in_threadpool(operations.queue_study, service, name, request)
    return _create_json_response(
        await _get_fresh_summary(service, name), 202, location=get_study_url(name)
    )


async def _get_fresh_summary(service: Service, name: str) -> bytes:
    return encode_json((await service.catalog.get_snapshot()).get_entry(name).summary)


@study_router.get("", response_model=schemas.Study)
async def get_study(entry: EntryDependency) -> Response:
    return _create_json_response(encode_json(entry.summary))


@study_router.get("/trials", response_model=list[schemas.Trial])
async def list_trials(entry: EntryDependency) -> Response:
    return _create_json_response(entry.results.trials)


@study_router.get("/best", response_model=schemas.Best)
async def get_best(entry: EntryDependency) -> Response:
    if entry.results.best is None:
        raise ApiError(404, entry.results.no_winner_reason)
    return _create_json_response(entry.results.best)


@study_router.get(
    "/model", response_class=Response, responses=_describe_responses(media_type=_BINARY_TYPE)
)
def download_model(service: ServiceDependency, entry: EntryDependency) -> Response:
    """The winner's .keras file."""
    model = service.catalog.read_model(entry.name)
    if model is None:
        raise ApiError(404, "The study has no winner, or its model is missing or damaged.")
    disposition = {"content-disposition": 'attachment; filename="model.keras"'}
    return Response(model, headers=disposition, media_type=_BINARY_TYPE)


@study_router.get(
    "/config", response_class=Response, responses=_describe_responses(media_type=_YAML_TYPE)
)
def download_config(service: ServiceDependency, entry: EntryDependency) -> Response:
    """The winner's config, as `hpo export` writes it."""
    if entry.results.best is None:
        raise ApiError(404, entry.results.no_winner_reason)
    config = read_winner_file(service.store.open(entry.name), ".yaml").decode()
    disposition = {"content-disposition": 'attachment; filename="config.yaml"'}
    return Response(service.redactor.redact_text(config), 200, disposition, _YAML_TYPE)


@study_router.get("/report", response_class=HTMLResponse)
def get_report(service: ServiceDependency, entry: EntryDependency) -> str:
    """The page that `hpo report` writes."""
    from plotly.offline import get_plotlyjs

    from hpo.report.page import render_report

    if not (stored := service.store.find(entry.name)):
        raise ApiError(404, "The study has not started.")
    # In minified code, a division or a regular expression can look like a directory.
    content, library, rest = render_report([stored]).partition(get_plotlyjs())
    return service.redactor.redact_text(content) + library + rest


@study_router.post("/stop", response_model=schemas.Study)
async def stop_study(service: ServiceDependency, entry: EntryDependency) -> Response:
    """Take a study out of the queue, or end it cleanly within moments. Its trials stay."""
    await run_in_threadpool(operations.stop_study, service, entry.name)
    return _create_json_response(await _get_fresh_summary(service, entry.name))


@study_router.get(
    "/events",
    response_class=EventSourceResponse,
    responses=_describe_responses(media_type=_EVENT_STREAM_TYPE),
)
async def follow_study(
    service: ServiceDependency,
    entry: EntryDependency,
    last_event_id: Annotated[str, Header(pattern="^[0-9]{0,20}$")] = "",
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events: `state`, `note`, `trial` and `status`, and finally `end`."""
    name, last_id = entry.name, int(last_event_id or 0)
    sent_state, sent_time = None, 0.0
    while not service.closing.is_set():
        if not (current := (await service.catalog.get_snapshot()).entries.get(name)):
            return
        summary, is_active = current.summary, current.summary["state"] in ACTIVE_STATES
        state = summary["state"], summary["ahead"]
        if is_active and (
            state != sent_state or time.monotonic() - sent_time > _STATE_INTERVAL_SECONDS
        ):
            sent_state, sent_time = state, time.monotonic()
            yield _create_event("state", summary)
        for event in (
            service.event_log.list_events_after(current.job.id, last_id) if current.job else ()
        ):
            last_id, content = event.id, service.redactor.redact_values(event.content)
            yield _create_event(event.kind, content, str(event.id))
        if not is_active:
            yield _create_event("end", summary)
            return
        await asyncio.sleep(_POLL_SECONDS)


def _create_event(kind: str, content: Any, event_id: str | None = None) -> ServerSentEvent:
    return ServerSentEvent(event=kind, raw_data=encode_json(content).decode(), id=event_id)


router.include_router(study_router)


@router.get("/data")
def list_data(service: ServiceDependency) -> list[str]:
    """The names that a study's `data` can take."""
    return service.uploads.list_data_names()


@router.put(
    "/data/{filename}",
    status_code=201,
    responses=_describe_responses(404, 413, 422),
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {_BINARY_TYPE: {"schema": {"type": "string", "format": "binary"}}},
        }
    },
)
async def upload_data(
    service: ServiceDependency, request: Request, filename: str, unzip: bool = False
) -> schemas.Upload:
    """Store the body as a data file or, with `unzip`, extract it as a directory."""
    name = await service.uploads.store_upload(unquote(filename), request.stream(), unzip)
    return schemas.Upload(data=name)


@router.delete(
    "/data/uploads/{digest}/{filename}",
    status_code=204,
    responses=_describe_responses(404, 409, 422),
)
def delete_upload(service: ServiceDependency, digest: str, filename: str) -> None:
    """Delete an upload. Studies keep their results, and resume once it is uploaded again."""
    operations.delete_upload(service, f"uploads/{digest}/{unquote(filename)}")


@router.get("/server")
def describe_server(service: ServiceDependency) -> schemas.Offer:
    """What a request can use here."""
    return schemas.Offer(
        spaces=list(list_built_in_files(SPACES)),
        builders=service.validator.allowlist.read_builder_fingerprints(),
        objectives=service.validator.allowlist.read_objective_fingerprints(),
        workers=service.validator.max_workers,
        max_upload=service.uploads.max_upload,
    )
