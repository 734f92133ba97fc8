"""Middleware that enforces the access policy and the body size limit."""

import json
from http import HTTPStatus
from urllib.parse import urlencode

from starlette.datastructures import Headers
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hpo.documents import MAX_BYTES
from hpo.web.authentication import AccessPolicy
from hpo.web.service.errors import ApiError

OPENAPI_PATH = "/openapi.json"  # identical on every server, so it needs no token
SIGN_IN_PATH, ASSETS_PATH, UPLOAD_PATH = "/sign-in", "/assets/", "/data"


def create_error_response(
    status: int, detail: str, field: str | None = None, **headers: str
) -> Response:
    content = json.dumps({"detail": detail, "field": field})
    return Response(content, status, headers, "application/json")


def _redirect_to_sign_in(scope: Scope) -> Response:
    """After signing in, the browser returns to the page that it requested."""
    target = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))
    has_target = scope["method"] == "GET" and target != b"/"
    query = f"?{urlencode({'next': target})}" if has_target else ""
    return RedirectResponse(SIGN_IN_PATH + query, HTTPStatus.SEE_OTHER)


class RequestGuardMiddleware:
    def __init__(self, app: ASGIApp, policy: AccessPolicy, max_upload: int) -> None:
        self._app = app
        self._policy = policy
        self._max_upload = max_upload

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, path, headers = scope["method"], scope["path"], Headers(scope=scope)
        query = scope["query_string"].decode("latin-1")
        rejection = self._policy.check_request(method, path, query, headers)
        if rejection and rejection.status == HTTPStatus.UNAUTHORIZED:
            if path in (OPENAPI_PATH, SIGN_IN_PATH) or path.startswith(ASSETS_PATH):
                rejection = None
            elif "text/html" in headers.get("accept", ""):
                return await _redirect_to_sign_in(scope)(scope, receive, send)
        if rejection:
            response = create_error_response(
                rejection.status, rejection.message, None, **dict(rejection.headers)
            )
            return await response(scope, receive, send)

        is_upload = path.startswith("/v1/data/") if method == "PUT" else path == UPLOAD_PATH
        limit = self._max_upload if is_upload else MAX_BYTES
        too_large = ApiError(413, f"may have at most {limit:,} bytes.", "body")
        size = 0

        async def receive_within_limit() -> Message:
            nonlocal size
            if int(headers.get("content-length", 0)) > limit:
                raise too_large
            message = await receive()
            size += len(message.get("body", b""))
            if size > limit:
                raise too_large
            return message

        return await self._app(scope, receive_within_limit, send)
