"""Errors of the HTTP API."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hpo.errors import HpoError

EXPECTED_ERRORS = (HTTPException, RequestValidationError, ClientDisconnect, HpoError)


class ApiError(HTTPException):
    """Sent as the response body `{"detail": ..., "field": ...}`."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        has_field = field is None or message.startswith(f"{field}:")
        super().__init__(status, message if has_field else f"{field}: {message}")
        self.field = field


def convert_error(error: Exception) -> HTTPException:
    """Convert one of `EXPECTED_ERRORS` to what the client may see."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError):
        return convert_validation_error(error.errors()[0], skip=1)
    if isinstance(error, ClientDisconnect):
        return ApiError(400, "is truncated.", "body")
    logging.getLogger("hpo.service").error("%s", error)
    return ApiError(503, "The server cannot read its storage or its files; its log has the cause.")


def convert_validation_error(error: Mapping[str, Any], skip: int = 0) -> ApiError:
    """Convert a pydantic error. The first `skip` parts of its location are not field names."""
    location = error["loc"]
    has_field = len(location) > skip and isinstance(location[skip], str)
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if error["type"] == "extra_forbidden":
        message = "is not a setting that a request can choose"
    elif not has_field and error["type"] != "value_error":
        message = "should be a JSON object, sent as application/json"
    return ApiError(422, f"{message}.", location[skip][:80] if has_field else "body")
