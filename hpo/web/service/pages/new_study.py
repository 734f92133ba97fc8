"""The form that shows how data is read, and then submits a study on it."""

import itertools
from collections.abc import Container

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from hpo.data.summary import format_column_details
from hpo.documents import list_built_in_files
from hpo.settings.data import PATH_FIELDS, DataSource
from hpo.space.reader import SPACES
from hpo.web.service import operations
from hpo.web.service.dependencies import ServiceDependency
from hpo.web.service.errors import ApiError
from hpo.web.service.guard import UPLOAD_PATH
from hpo.web.service.inspection import inspect_data
from hpo.web.service.pages.forms import SettingsForm
from hpo.web.service.pages.rendering import redirect_to, render_page
from hpo.web.service.schemas import REQUEST_SETTINGS
from hpo.web.service.service import Service
from hpo.web.urls import get_study_page_url

_DATA_FIELDS = tuple(DataSource.model_fields)
_MAIN_FIELDS = ("study", "space", "trials", "time", "metric")
_OTHER_FIELDS = tuple(
    name
    for name in REQUEST_SETTINGS
    if name not in (*_DATA_FIELDS, *_MAIN_FIELDS, "objective", "direction")
)
_COLUMN_FIELDS = (
    *("label", "drop", "keep", "categorical", "group", "sample_weight"),
    *(name for name in _DATA_FIELDS if name.endswith("_column")),
)

router = APIRouter()


@router.get("/new")
async def show_form(request: Request, service: ServiceDependency) -> Response:
    form = SettingsForm.from_items(request.query_params.multi_items())
    return await _render_form(request, service, form)


@router.post("/new")
async def submit_study(request: Request, service: ServiceDependency) -> Response:
    form = SettingsForm.from_items((await request.form()).multi_items())
    try:
        body = form.parse_settings((*_DATA_FIELDS, *_MAIN_FIELDS, *_OTHER_FIELDS))
        name, job_request = await run_in_threadpool(service.validator.validate_submission, body)
        entry = (await service.catalog.get_snapshot()).entries.get(name)
        if entry and entry.summary["trials"]:  # the submission would resume it
            raise ApiError(409, f"{name!r} exists: choose another name, or resume it.", "study")
        await run_in_threadpool(operations.queue_study, service, name, job_request)
    except ApiError as error:
        return await _render_form(request, service, form, error)
    return redirect_to(get_study_page_url(name))


async def _render_form(
    request: Request, service: Service, form: SettingsForm, error: ApiError | None = None
) -> Response:
    if not (data := form.get_text("data")):
        return redirect_to(UPLOAD_PATH)
    resolve_settings = service.validator.resolve_settings
    source = resolve_settings({"data": data}).source
    try:
        source = resolve_settings(form.parse_settings(_DATA_FIELDS)).source
    except ApiError as data_error:  # the form is shown again, with the table's columns
        error = data_error
    async with request.app.state.inspection_limit:
        inspection = await run_in_threadpool(inspect_data, source, service.uploads.data_roots)

    study_names = (await service.catalog.get_snapshot()).entries
    data_names = await run_in_threadpool(service.uploads.list_data_names)
    choices = {
        "space": list(list_built_in_files(SPACES)),
        "from_study": list(study_names),
        **dict.fromkeys(PATH_FIELDS, data_names),
        **dict.fromkeys(_COLUMN_FIELDS, inspection.columns),
    }
    if inspection.error and not inspection.columns:
        del choices["label"]  # a text field: the label can decide the sheet and the header row
    form = form.add_defaults(study=_suggest_name(source.data_name, study_names))
    data_fields = (name for name in _DATA_FIELDS if name not in ("data", "label"))
    return render_page(
        "new_study",
        error.status_code if error else 200,
        error=error and error.detail,
        data=data,
        summary=inspection.summary,
        data_error=inspection.error and service.redactor.redact_text(inspection.error),
        notes=service.redactor.redact_values(
            inspection.summary.notes if inspection.summary else ()
        ),
        format_column_details=format_column_details,
        label_fields=form.describe_fields(["label"], choices),
        data_fields=form.describe_fields(data_fields, choices),
        main_fields=form.describe_fields(_MAIN_FIELDS, choices),
        other_fields=form.describe_fields(_OTHER_FIELDS, choices),
    )


def _suggest_name(base: str, existing: Container[str]) -> str:
    candidates = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
    return next(name for name in candidates if name not in existing)
