"""Runs the application under uvicorn."""

import logging
import socket
from types import FrameType

import uvicorn

from hpo.web.authentication import AccessPolicy, get_configured_token, is_loopback
from hpo.web.service.app import create_app
from hpo.web.service.service import Service, ServiceOptions, open_service
from hpo.web.wsgi import translate_bind_errors


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._service.closing.set()  # ends the event streams, which uvicorn would wait for
        super().handle_exit(sig, frame)


def run_server(options: ServiceOptions, policy: AccessPolicy, port: int) -> None:
    """Serves until a signal, which uvicorn raises again when its requests have ended."""
    log = logging.getLogger("hpo.service")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    with _create_listener(policy.host, port) as listener, open_service(options) as service:
        config = uvicorn.Config(
            create_app(service, policy),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,  # a request line may contain the token
            timeout_graceful_shutdown=2,
        )
        port, is_generated_token = listener.getsockname()[1], not get_configured_token()
        print(f"Serving {service.store.location} at {policy.format_url(port)}")
        if is_generated_token:
            print(f"For clients:  export HPO_TOKEN={policy.token}")
        print(f"In a browser: {policy.format_url(port, is_generated_token)}", flush=True)
        if not is_loopback(policy.host):
            log.warning("This is plain HTTP: beyond a trusted network, put a TLS proxy before it.")
        _Server(config, service).run([listener])


def _create_listener(host: str, port: int) -> socket.socket:
    with translate_bind_errors(host, port) as family:
        listener = socket.create_server((host, port), family=family)
    # Connections inherit this. Nagle's algorithm would delay each response body by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
