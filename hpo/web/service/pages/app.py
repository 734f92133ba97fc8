"""The pages as one application."""

import asyncio
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles

from hpo.web.authentication import AccessPolicy
from hpo.web.service.errors import EXPECTED_ERRORS, convert_error
from hpo.web.service.guard import ASSETS_PATH
from hpo.web.service.pages import data, new_study, sessions, studies
from hpo.web.service.pages.rendering import render_page
from hpo.web.service.service import Service

_MAX_CONCURRENT_INSPECTIONS = 2  # each holds a whole data set in memory


def create_pages_app(service: Service, policy: AccessPolicy) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.service, app.state.policy = service, policy
    app.state.inspection_limit = asyncio.Semaphore(_MAX_CONCURRENT_INSPECTIONS)
    for module in (sessions, studies, new_study, data):
        app.include_router(module.router)
    app.add_api_route(f"{ASSETS_PATH}theme.css", _get_theme)
    app.mount(ASSETS_PATH.rstrip("/"), StaticFiles(packages=[(__package__, "assets")]))
    for error_type in EXPECTED_ERRORS:
        app.add_exception_handler(error_type, _handle_error)
    return app


def _get_theme() -> Response:
    """The report's colours."""
    theme = files("hpo.report").joinpath("templates", "theme.css").read_bytes()
    return Response(theme, media_type="text/css")


async def _handle_error(request: Request, cause: Exception) -> Response:
    error = convert_error(cause)
    return render_page("error", error.status_code, error=error.detail)
