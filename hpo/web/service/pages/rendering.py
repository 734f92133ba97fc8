"""The Jinja environment of the pages."""

import re
from datetime import timedelta
from http import HTTPStatus
from pathlib import PurePath
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse, RedirectResponse

from hpo.formatting import format_count, format_quantity, format_value
from hpo.metrics import format_scores
from hpo.web.urls import get_study_page_url, get_study_url

_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
}


def _format_scores(scores: Any, metric: Any) -> str:
    """Infinity and NaN arrive as text, if `scores` was read from JSON."""
    values = scores if isinstance(scores, list) else [scores]
    return format_scores(metric, [float(value) for value in values if value is not None])


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("hpo.web.service.pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters |= {
    "api_url": get_study_url,
    "page_url": get_study_page_url,
    "integer": format_count,
    "basename": lambda path: PurePath(path).name,
    "shorten_uploads": lambda text: re.sub(r"\buploads/[0-9a-f]{16}/", "", text),
    "quantity": format_quantity,
    "value": format_value,
    "scores": _format_scores,
    "duration": lambda seconds: timedelta(seconds=round(seconds)),
    "time": lambda time: f"{time:%Y-%m-%d %H:%M}",
}


def render_page(name: str, status: int = HTTPStatus.OK, /, **context: Any) -> HTMLResponse:
    template = _ENVIRONMENT.get_template(f"{name}.html")
    return HTMLResponse(
        template.render({"error": None, "status": HTTPStatus(status)} | context), status, _HEADERS
    )


def redirect_to(url: str) -> RedirectResponse:
    return RedirectResponse(url, HTTPStatus.SEE_OTHER)
