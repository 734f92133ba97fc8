"""Access control for the dashboard and the service, independent of any web framework."""

import hmac
import ipaddress
import os
import secrets
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

READ_METHODS = ("GET", "HEAD")


@dataclass(frozen=True)
class HttpResponse:
    """A response that is sent without calling the application."""

    status: HTTPStatus
    message: str
    headers: tuple[tuple[str, str], ...] = ()


def is_loopback(host: str) -> bool:
    ip = _parse_ip_address(host)
    return ip.is_loopback if ip else host.lower() == "localhost"


def get_configured_token() -> str:
    """Return HPO_TOKEN, which is never printed, or an empty string if it is not set."""
    return os.environ.get("HPO_TOKEN", "").strip()


def choose_token() -> str:
    return get_configured_token() or secrets.token_urlsafe(24)


@dataclass(frozen=True)
class AccessPolicy:
    host: str  # the bind address
    token: str | None = None
    allowed_hosts: tuple[str, ...] = ()  # additional host names, such as a proxy's

    def format_url(self, port: int, with_token: bool = False) -> str:
        """Return the URL to open in a browser."""
        bound_ip = _parse_ip_address(self.host)
        host = socket.gethostname() if bound_ip and bound_ip.is_unspecified else self.host
        query = f"?{urlencode({'token': self.token})}" if with_token and self.token else ""
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/{query}"

    def check_request(
        self, method: str, path: str, query: str, headers: Mapping[str, str]
    ) -> HttpResponse | None:
        """Return None to allow the request. Header names are lower-case; `path` is decoded."""
        host = headers.get("host", "")
        # Prevents DNS rebinding, which would let any web page read the responses.
        if not self._is_allowed_host(_parse_host_header(host)[0]):
            return HttpResponse(HTTPStatus.FORBIDDEN, "Unknown Host header; see --allow-host.")
        is_read, origin = method in READ_METHODS, headers.get("origin")
        # A proxy may replace the Host header by the address to which it forwards.
        own_hosts = (host, *map(str.lower, self.allowed_hosts))
        if not is_read and origin and origin.partition("://")[2] not in own_hosts:
            return HttpResponse(HTTPStatus.FORBIDDEN, "Cross-origin writes are not allowed.")
        if self.token is None:
            return None
        fields = parse_qsl(query)
        if is_read and self.is_token(dict(fields).get("token", "")):
            remaining_query = urlencode([field for field in fields if field[0] != "token"])
            return self.sign_in(host, quote(path) + (remaining_query and f"?{remaining_query}"))
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_token(bearer.strip()):
            return None
        cookie, cookies = _format_cookie(host, self.token), headers.get("cookie", "").split(";")
        if any(_compare_secrets(candidate.strip(), cookie) for candidate in cookies):
            # A browser adds the cookie to any site's request, so a write must prove its origin.
            if is_read or origin:
                return None
            return HttpResponse(HTTPStatus.FORBIDDEN, "A write by cookie needs an Origin header.")
        return HttpResponse(
            HTTPStatus.UNAUTHORIZED,
            "Send `Authorization: Bearer TOKEN`, or in a browser open /?token=TOKEN.",
            (("WWW-Authenticate", "Bearer"),),
        )

    def is_token(self, candidate: str) -> bool:
        return self.token is not None and _compare_secrets(candidate, self.token)

    def sign_in(self, host: str, target: str) -> HttpResponse:
        """Set the cookie, and redirect to `target`, which is made a path on this server."""
        return _redirect_with_cookie(_format_cookie(host, self.token or ""), target, "Signed in.")

    def sign_out(self, host: str) -> HttpResponse:
        return _redirect_with_cookie(f"{_format_cookie(host, '')}; Max-Age=0", "/", "Signed out.")

    def _is_allowed_host(self, name: str) -> bool:
        if is_loopback(name) or name in (
            allowed.lower() for allowed in (self.host, *self.allowed_hosts)
        ):
            return True
        is_local = _parse_ip_address(name) is not None or name == socket.gethostname().lower()
        return is_local and not is_loopback(self.host)


def _format_cookie(host: str, token: str) -> str:
    """Cookies are shared between the ports of a host, so each port has its own."""
    return f"hpo_token_{_parse_host_header(host)[1] or ''}={quote(token, safe='')}"


def _redirect_with_cookie(cookie: str, target: str, message: str) -> HttpResponse:
    location = "/" + quote(target.lstrip("/"), safe="/?&=%+")
    headers = ("Set-Cookie", f"{cookie}; Path=/; HttpOnly; SameSite=Lax"), ("Location", location)
    return HttpResponse(HTTPStatus.SEE_OTHER, message, headers)


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _parse_host_header(host: str) -> tuple[str, int | None]:
    try:
        parts = urlsplit(f"//{host}")
        return parts.hostname or "?", parts.port
    except ValueError:
        return "?", None


def _compare_secrets(candidate: str, secret: str) -> bool:
    return hmac.compare_digest(candidate.encode(), secret.encode())
