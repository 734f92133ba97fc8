"""WSGI responses that hpo sends in place of optuna-dashboard's."""

import json
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse

from hpo.web.authentication import HttpResponse


class RequestError(Exception):
    """The request is refused, and the page displays `message`."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.response = HttpResponse(status, message)


def send_content(content: bytes, media_type: str, start: StartResponse) -> Iterable[bytes]:
    start("200 OK", [("Content-Type", media_type), ("Cache-Control", "no-store")])
    return [content]


def send_json(content: Any, start: StartResponse) -> Iterable[bytes]:
    return send_content(json.dumps(content).encode(), "application/json", start)


def send_message(response: HttpResponse, start: StartResponse) -> Iterable[bytes]:
    status = f"{response.status.value} {response.status.phrase}"
    start(status, [("Content-Type", "application/json"), *response.headers])
    return [json.dumps({"reason": response.message}).encode()]  # the key that the page reads
