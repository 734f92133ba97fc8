"""Routes requests to optuna-dashboard, and corrects or refuses those that it gets wrong."""

import csv
import functools
import io
import json
import re
from collections.abc import Callable, Iterable
from http import HTTPStatus
from pathlib import Path
from typing import Any, cast
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import optuna_dashboard  # type: ignore[import-untyped, unused-ignore]

from hpo.errors import HpoError, UsageError
from hpo.export.spreadsheet import to_csv
from hpo.report.data import ReportData
from hpo.report.importance.estimate import list_importances
from hpo.store.database import Store
from hpo.web.authentication import READ_METHODS, HttpResponse
from hpo.web.dashboard import edits
from hpo.web.dashboard.responses import RequestError, send_content, send_json, send_message
from hpo.web.dashboard.storage import StorageView
from hpo.web.wsgi import rewrite_response_bodies

ROUTE_PREFIXES = ("/dashboard", "/api/", "/static/", "/artifacts/", "/csv/", "/favicon.ico")
_ASSETS = Path(__file__).with_name("assets")
_ASSET_TYPES = {"/static/overrides.js": "text/javascript", "/static/overrides.css": "text/css"}
_STUDY_ROUTE = re.compile(r"/(?P<prefix>api/studies|artifacts|csv)/(?P<id>\d{1,9})(?P<route>/.*|)")
_NOTE_ROUTE = re.compile(r"(/\d+)?/note")
_EDITS = {("POST", "/rename"): edits.rename_study, ("DELETE", ""): edits.delete_study}


def create_dashboard_app(
    store: Store, allow_edit: bool = False, include_foreign: bool = True
) -> WSGIApplication:
    """Serve `/` and `ROUTE_PREFIXES`, unauthenticated.

    `include_foreign` also shows the studies that plain Optuna wrote.
    """
    return _DashboardApp(store, StorageView(store, include_foreign), allow_edit)


class _DashboardApp:
    def __init__(self, store: Store, view: StorageView, allow_edit: bool) -> None:
        self._store = store
        self._view = view
        self._allow_edit = allow_edit
        self._identities: dict[int, str] = {}  # of the studies that `_upstream` has cached
        self._upstream = self._create_upstream_app()

    def _create_upstream_app(self) -> WSGIApplication:
        return cast(WSGIApplication, optuna_dashboard.wsgi(cast(Any, self._view), self._view))

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        environ.setdefault("HTTP_ACCEPT_ENCODING", "identity")  # required by the static file route
        try:
            return self._route_request(environ, start)
        except RequestError as error:
            return send_message(error.response, start)
        except HpoError as error:
            status = (
                HTTPStatus.BAD_REQUEST if isinstance(error, UsageError) else HTTPStatus.CONFLICT
            )
            return send_message(HttpResponse(status, str(error)), start)

    def _route_request(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"].rstrip("/")
        target = _STUDY_ROUTE.fullmatch(path)
        if environ["REQUEST_METHOD"] not in READ_METHODS:
            return self._edit_study(target, environ, start)
        if target:
            return self._read_study(target, environ, start)
        if path in _ASSET_TYPES:
            return send_content((_ASSETS / Path(path).name).read_bytes(), _ASSET_TYPES[path], start)
        if path == "/api/studies":
            return self._rewrite_upstream(self._add_identities)(environ, start)
        if path.startswith("/dashboard"):
            # The upstream validators describe the page without the overrides.
            for header in ("HTTP_IF_NONE_MATCH", "HTTP_IF_MODIFIED_SINCE"):
                environ.pop(header, None)
            return self._rewrite_upstream(self._add_overrides)(environ, start)
        if path in ("", "/api/meta", "/favicon.ico") or path.startswith("/static/"):
            return self._upstream(environ, start)
        raise RequestError(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _read_study(
        self, target: re.Match[str], environ: WSGIEnvironment, start: StartResponse
    ) -> Iterable[bytes]:
        study_id = int(target["id"])
        identity = self._verify_identity(study_id, environ)
        match target["prefix"], target["route"]:
            case "artifacts", route:  # the upstream route allows cross-origin reads
                return self._download_artifact(study_id, route.removeprefix("/"), start)
            case "csv", _:
                return self._rewrite_upstream(_escape_csv_formulas)(environ, start)
            case _, "":
                correct = functools.partial(self._correct_detail, study_id, identity, dict(environ))
                return self._rewrite_upstream(correct)(environ, start)
            case _, "/param_importances":
                return send_json({"param_importances": self._list_importances(study_id)}, start)
        return self._upstream(environ, start)

    def _rewrite_upstream(self, rewrite: Callable[[bytes], bytes]) -> WSGIApplication:
        def rewrite_content(status: str, body: bytes) -> bytes:
            return rewrite(body) if status.startswith("200") and body else body

        return rewrite_response_bodies(self._upstream, rewrite_content)

    def _verify_identity(self, study_id: int, environ: WSGIEnvironment) -> str:
        """SQLite reuses a deleted study's ID, by which the page and `_upstream` cache trials."""
        identity = self._view.read_identity(study_id)
        if identity is None or not identity.startswith(environ.get("HTTP_HPO_STUDY_IDENTITY", "")):
            raise RequestError(HTTPStatus.NOT_FOUND, "This study has been deleted or renamed.")
        if not identity.startswith(self._identities.get(study_id, "")):
            self._upstream = self._create_upstream_app()
        self._identities[study_id] = identity
        return identity

    def _edit_study(
        self, target: re.Match[str] | None, environ: WSGIEnvironment, start: StartResponse
    ) -> Iterable[bytes]:
        """Only a study's run writes its trials and artifacts, so every other write is refused."""
        route = target["route"] if target and target["prefix"] == "api/studies" else "/"
        edit = _EDITS.get((environ["REQUEST_METHOD"], route))
        if not self._allow_edit:
            message = "The dashboard is read-only. Start it with --allow-edit to change studies."
            raise RequestError(HTTPStatus.FORBIDDEN, message)
        if not (target and (edit or _NOTE_ROUTE.fullmatch(route))):
            message = "The dashboard can only save notes, and rename and delete hpo's studies."
            raise RequestError(HTTPStatus.FORBIDDEN, message)
        self._verify_identity(study_id := int(target["id"]), environ)
        if edit:
            name = self._view.get_study_name_from_id(study_id)
            return send_json(edit(self._store, name, environ), start)
        # The page parses every response as JSON, and treats an empty one as a failure.
        return rewrite_response_bodies(self._upstream, lambda _, body: body or b"{}")(
            environ, lambda status, *rest: start(status.replace("204 No Content", "200 OK"), *rest)
        )

    def _add_overrides(self, page: bytes) -> bytes:
        elements = (
            '<link rel="stylesheet" href="/static/overrides.css">'
            '<script src="/static/overrides.js"></script></head>'
        )
        text = page.decode().replace("</head>", elements)
        # The layout has no narrow form, so a phone scales it down in place of cutting it off.
        text = text.replace("width=device-width, initial-scale=1", "width=1000")
        root = "<html" if self._allow_edit else "<html data-read-only"
        return text.replace("<html", root).encode()

    def _add_identities(self, body: bytes) -> bytes:
        listing = json.loads(body)
        for summary in listing["study_summaries"]:
            summary["identity"] = self._view.read_identity(summary["study_id"])
        return json.dumps(listing).encode()

    def _correct_detail(
        self, study_id: int, identity: str, environ: WSGIEnvironment, body: bytes
    ) -> bytes:
        """The upstream choice of best trials ignores constraints and --max-parameters."""
        detail = json.loads(body) | {"identity": identity}
        detail.pop("form_widgets", None)  # the form that sets a running trial's score
        numbers = None if detail["is_preferential"] else self._view.find_best_numbers(study_id)
        if numbers is not None and numbers != {best["number"] for best in detail["best_trials"]}:
            # A poll returns only the new trials, so all of them are requested.
            response = self._upstream(environ | {"QUERY_STRING": ""}, cast(Any, lambda *_: None))
            trials = json.loads(b"".join(response))["trials"]
            detail["best_trials"] = [trial for trial in trials if trial["number"] in numbers]
        return json.dumps(detail).encode()

    def _list_importances(self, study_id: int) -> list[list[dict[str, Any]]]:
        """Return the report's shares for each objective. The chart has only names and bars."""
        study = self._store.open(self._view.get_study_name_from_id(study_id))
        return [
            [{"name": name, "importance": share.mean} for name, share in importance.shares.items()]
            or [{"name": "cannot tell yet", "importance": 0}]
            for importance in list_importances(ReportData(study))
        ]

    def _download_artifact(
        self, study_id: int, artifact_id: str, start: StartResponse
    ) -> Iterable[bytes]:
        try:
            content = self._view.read_artifact(study_id, artifact_id)
        except HpoError as error:
            raise RequestError(HTTPStatus.NOT_FOUND, str(error)) from error
        return send_content(content, "application/octet-stream", start)


def _escape_csv_formulas(body: bytes) -> bytes:
    """Escape cells of the dashboard's CSV download that a spreadsheet would evaluate."""
    return to_csv(csv.reader(io.StringIO(body.decode(), newline="")))
