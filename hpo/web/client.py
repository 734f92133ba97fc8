"""The HTTP client for `hpo serve`."""

import contextlib
import json
import os
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
from httpx_sse import ServerSentEvent, connect_sse

from hpo.data.load import list_data_files
from hpo.errors import HpoError, UsageError
from hpo.settings.data import DataSource
from hpo.web.authentication import get_configured_token
from hpo.web.urls import get_study_url

RECONNECT_TIMEOUT_SECONDS = 120.0


class Client:
    def __init__(self, url: str) -> None:
        token = get_configured_token()
        if not token or not (token.isascii() and token.isprintable()):
            raise UsageError("Set HPO_TOKEN to the server's token.")
        try:
            parts = httpx.URL(url)
        except httpx.InvalidURL:
            parts = httpx.URL()
        if parts.scheme not in ("http", "https") or not parts.host or parts.userinfo:
            raise UsageError("--server should be a URL such as http://127.0.0.1:8000.")
        self.url = str(parts.copy_with(query=None, fragment=None)).rstrip("/")
        headers = {"authorization": f"Bearer {token}"}
        self._http = httpx.Client(base_url=self.url, headers=headers, timeout=60)

    def close(self) -> None:
        self._http.close()

    def request_json(self, method: str, path: str, **options: Any) -> Any:
        try:
            response = self._check_response(self._http.request(method, path, **options))
            return response.json()
        except httpx.TransportError as error:
            raise HpoError(f"Cannot reach {self.url}: {error}.") from error
        except json.JSONDecodeError as error:
            raise HpoError(
                f"{self.url} did not return JSON. Check that it runs `hpo serve`."
            ) from error

    def upload_data(self, path: Path, limit: int, source: DataSource | None = None) -> str:
        """Upload the files that a local run reads from `path`, and return the server-side name.

        `limit` is the maximum total size of those files, in bytes.
        """
        files = [Path(os.path.normpath(file)) for file in list_data_files(path, source)]
        if (size := sum(file.stat().st_size for file in files)) > limit:
            raise UsageError(f"{path} has {size:,} bytes, but the server's limit is {limit:,}.")
        # A table's images lie beside it or higher up.
        root = Path(os.path.commonpath([path, *files]))
        is_directory = root.is_dir()
        with tempfile.TemporaryFile() if is_directory else path.open("rb") as content:
            if is_directory:
                with zipfile.ZipFile(content, "w", strict_timestamps=False) as archive:
                    for file in files:
                        archive.write(file, file.relative_to(root))
                content.seek(0)
            route = f"/v1/data/{quote(root.name or path.name, safe='')}"
            upload = self.request_json(
                "PUT", route, content=content, params={"unzip": is_directory}
            )
        return Path(upload["data"], path.relative_to(root)).as_posix()

    def stream_events(self, study: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the study's events up to `end`, and reconnect after a connection loss."""
        last_id, last_event_time, is_disconnected = "", time.monotonic(), False
        while time.monotonic() - last_event_time < RECONNECT_TIMEOUT_SECONDS:
            with contextlib.suppress(httpx.TransportError):
                for event in self._read_event_stream(study, last_id):
                    last_id = event.id or last_id
                    last_event_time, is_disconnected = time.monotonic(), False
                    yield event.event, event.json()
                    if event.event == "end":
                        return
            if not is_disconnected:
                yield "note", {"text": "Lost the connection to the server. Reconnecting."}
            is_disconnected = True
            time.sleep(0.5)
        raise HpoError(f"Cannot reconnect to {self.url}. The study resumes with the server.")

    def _read_event_stream(self, study: str, last_id: str) -> Iterator[ServerSentEvent]:
        route, headers = f"{get_study_url(study)}/events", {"last-event-id": last_id}
        with connect_sse(self._http, "GET", route, headers=headers) as source:
            if source.response.is_server_error:  # the database or a proxy's upstream is down
                return
            self._check_response(source.response)
            # httpx-sse reports a keep-alive comment as an event without data.
            yield from (event for event in source.iter_sse() if event.data)

    def _check_response(self, response: httpx.Response) -> httpx.Response:
        if response.is_success:
            return response
        response.read()
        if response.status_code == 401:
            raise UsageError(f"{self.url} does not accept the token in HPO_TOKEN.")
        try:
            detail = response.json()["detail"]
        except ValueError, KeyError, TypeError:
            detail = f"{response.status_code} {response.reason_phrase}"
        error_type = UsageError if response.status_code in (400, 404, 413, 422) else HpoError
        raise error_type(f"{self.url}: {detail}")
