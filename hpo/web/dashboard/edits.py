"""Renaming and deleting a study from the dashboard, under the store's rules and locks."""

from http import HTTPStatus
from typing import Any
from wsgiref.types import WSGIEnvironment

from pydantic import BaseModel, ValidationError

from hpo.documents import MAX_BYTES
from hpo.errors import HpoError, UsageError
from hpo.settings.study import read_settings
from hpo.store.database import Store
from hpo.web.dashboard.responses import RequestError


class _EditRequest(BaseModel):
    study_name: str = ""
    remove_associated_artifacts: bool = True


def rename_study(store: Store, name: str, environ: WSGIEnvironment) -> dict[str, Any]:
    requested = {"study": _read_request(environ).study_name}
    new_name = read_settings(requested, format_key=lambda _: "The name").study_name
    _require_idle(store, name)
    store.rename(name, new_name)
    return {"study_id": store.open(new_name).id, "study_name": new_name}


def delete_study(store: Store, name: str, environ: WSGIEnvironment) -> dict[str, Any]:
    keep_artifacts = not _read_request(environ).remove_associated_artifacts
    _require_idle(store, name)
    store.delete(name, keep_artifacts)
    return {}


def _require_idle(store: Store, name: str) -> None:
    if store.is_running(name):
        raise HpoError(f"The study {name!r} is running. End it first with `hpo stop`.")


def _read_request(environ: WSGIEnvironment) -> _EditRequest:
    if (length := int(environ.get("CONTENT_LENGTH") or 0)) > MAX_BYTES:
        raise RequestError(HTTPStatus.CONTENT_TOO_LARGE, f"The body exceeds {MAX_BYTES:,} bytes.")
    try:
        return _EditRequest.model_validate_json(environ["wsgi.input"].read(length) or b"{}")
    except ValidationError as error:
        raise UsageError(f"The request body is invalid: {error.errors()[0]['msg']}.") from error
