"""Server utilities shared by the dashboard and the service."""

import contextlib
import socket
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from hpo.errors import UsageError


@contextlib.contextmanager
def translate_bind_errors(host: str, port: int) -> Iterator[socket.AddressFamily]:
    """Yield the address family of `host`, and convert a bind failure to a UsageError."""
    try:
        yield socket.AF_INET6 if ":" in host else socket.AF_INET
    except OSError as error:
        raise UsageError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. --port 0 takes a free port."
        ) from error


def rewrite_response_bodies(
    app: WSGIApplication, rewrite: Callable[[str, bytes], bytes]
) -> WSGIApplication:
    """Wrap `app` so that each response body is replaced by `rewrite(status, body)`."""

    def wrapped_app(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        response_head: list[Any] = []
        body = b"".join(app(environ, cast(Any, lambda *parts: response_head.extend(parts))))
        status, headers, *_ = response_head
        body = rewrite(status, body)
        start(status, [header for header in headers if header[0].lower() != "content-length"])
        return [body]

    return wrapped_app
