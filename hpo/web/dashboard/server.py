"""The HTTP server of `hpo dashboard`."""

import socketserver
from collections.abc import Iterable
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from hpo.web.authentication import AccessPolicy
from hpo.web.dashboard.responses import send_message
from hpo.web.wsgi import translate_bind_errors


def require_access(app: WSGIApplication, policy: AccessPolicy) -> WSGIApplication:
    def guarded_app(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        headers = {
            key[5:].lower(): value for key, value in environ.items() if key.startswith("HTTP_")
        }
        request = (environ[key] for key in ("REQUEST_METHOD", "PATH_INFO", "QUERY_STRING"))
        method, path, query = request
        response = policy.check_request(method, path, query, headers)
        return send_message(response, start) if response else app(environ, start)

    return guarded_app


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        """Disable the access log, because a request line may contain the token."""


def open_server(app: WSGIApplication, host: str, port: int) -> WSGIServer:
    """Return a server that is bound and listening. Call `serve_forever` on it."""

    with translate_bind_errors(host, port) as family:

        class Server(socketserver.ThreadingMixIn, WSGIServer):
            address_family = family
            daemon_threads = True

        server = Server((host, port), _QuietHandler)
    server.set_app(app)
    return server
