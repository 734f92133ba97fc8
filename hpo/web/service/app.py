"""The API, the pages and the dashboard as one application."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any, cast
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from a2wsgi import WSGIMiddleware
from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from hpo.web.authentication import AccessPolicy
from hpo.web.dashboard import ROUTE_PREFIXES, create_dashboard_app
from hpo.web.service import routes, schemas
from hpo.web.service.errors import EXPECTED_ERRORS, ApiError, convert_error
from hpo.web.service.guard import OPENAPI_PATH, RequestGuardMiddleware, create_error_response
from hpo.web.service.pages.app import create_pages_app
from hpo.web.service.redaction import Redactor
from hpo.web.service.service import Service
from hpo.web.wsgi import rewrite_response_bodies


def create_app(service: Service, policy: AccessPolicy) -> ASGIApp:
    api, pages = _create_api(service), create_pages_app(service, policy)
    wsgi_app = create_dashboard_app(service.store, include_foreign=False)
    wsgi_app = _redact_dashboard(wsgi_app, service.redactor)
    dashboard = cast(ASGIApp, WSGIMiddleware(cast(Any, wsgi_app), workers=2))

    async def dispatch_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(ROUTE_PREFIXES):
            await service.catalog.get_snapshot()  # gives the redactor the studies' directories
            return await dashboard(scope, receive, send)
        is_api = scope["path"].startswith("/v1/") or scope["path"] == OPENAPI_PATH
        # Routed before decoding, so that a study's name may hold a slash.
        scope = {**scope, "path": scope["raw_path"].decode("latin-1")}
        return await (api if is_api else pages)(scope, receive, send)

    return RequestGuardMiddleware(dispatch_request, policy, service.uploads.max_upload)


def _create_api(service: Service) -> FastAPI:
    api = FastAPI(
        title="hpo",
        version=version("hpo"),
        openapi_url=OPENAPI_PATH,
        docs_url=None,  # these pages would run third-party scripts with access to the cookie
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.service = service
    api.include_router(routes.router)
    for error_type in EXPECTED_ERRORS:
        api.add_exception_handler(error_type, _handle_error)
    document = api.openapi()  # FastAPI caches and serves this object
    document["components"]["schemas"]["Problem"] = schemas.Problem.model_json_schema()
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    # FastAPI describes a stream with `itemSchema`, which is not valid in OpenAPI 3.1.
    responses = document["paths"]["/v1/studies/{name}/events"]["get"]["responses"]
    del responses["200"]["content"]["text/event-stream"]["itemSchema"]
    return api


async def _handle_error(request: Request, cause: Exception) -> Response:
    error = convert_error(cause)
    field = error.field if isinstance(error, ApiError) else None
    headers = dict(error.headers or {})
    if "Allow" in headers and (methods := request.app.openapi()["paths"].get(request.url.path)):
        headers["Allow"] = ", ".join(methods).upper()  # the router names only one route's
    return create_error_response(error.status_code, error.detail, field, **headers)


def _redact_dashboard(dashboard: WSGIApplication, redactor: Redactor) -> WSGIApplication:
    """Remove server paths from the study records and configs that the dashboard returns."""

    def redact_body(status: str, body: bytes) -> bytes:
        is_model = body.startswith(b"PK")  # a ZIP archive
        return body if is_model else redactor.redact_text(body.decode()).encode()

    def app(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        has_stored_data = environ["PATH_INFO"].startswith(("/api/", "/csv/", "/artifacts/"))
        return (rewrite_response_bodies(dashboard, redact_body) if has_stored_data else dashboard)(
            environ, start
        )

    return app
