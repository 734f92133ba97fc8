"""The data that requests may name: uploads, and the contents of the operator's data directory."""

import asyncio
import contextlib
import hashlib
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import AsyncIterator
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from hpo.settings.data import BUILT_IN_DATA
from hpo.web.service.data_roots import DataRoots
from hpo.web.service.errors import ApiError

UPLOADS = "uploads"
MAX_FILES = 500_000  # in one archive
_BLOCK_BYTES = 4096  # the minimum disk usage of a file


class UploadStore:
    def __init__(
        self, root: Path, data_directory: Path | None, max_upload: int, quota: int
    ) -> None:
        self._uploads = root.resolve() / UPLOADS
        self._staging_root = self._uploads / ".drafts"
        self._data_directory = data_directory.resolve() if data_directory else None
        self.data_roots = DataRoots(self._uploads, self._data_directory)
        self.max_upload = max_upload
        self._quota = quota
        self._in_flight_bytes = 0  # of uploads in progress
        self._commit_lock = asyncio.Lock()
        shutil.rmtree(self._staging_root, ignore_errors=True)  # left by a killed server

    @property
    def roots(self) -> list[Path]:
        return [self._uploads, *([self._data_directory] if self._data_directory else [])]

    def list_data_names(self) -> list[str]:
        return [*self.list_provided_names(), *self.list_uploads()]

    def list_provided_names(self) -> list[str]:
        """List the built-in data and the contents of the operator's directory."""
        paths = sorted(self._data_directory.glob("[!.]*")) if self._data_directory else []
        allowed = (path.name for path in paths if self.is_allowed_data(str(path.resolve())))
        return [*BUILT_IN_DATA, *allowed]

    def list_uploads(self) -> dict[str, Path]:
        """Map the name of each upload to its path."""
        paths = sorted(self._uploads.glob("[!.]*/*"))
        return {path.relative_to(self._uploads.parent).as_posix(): path for path in paths}

    def find_upload(self, name: str) -> Path:
        if (path := self.list_uploads().get(name)) is None:
            raise ApiError(404, f"There is no upload {name!r:.80}.")
        return path

    def delete_upload(self, path: Path) -> None:
        """Move it first, so that no part of it remains available if the server is killed."""
        staging = self._create_staging_directory()
        with contextlib.suppress(FileNotFoundError):  # deleted by a concurrent request
            path.parent.rename(staging / "deleted")
        shutil.rmtree(staging)

    def _create_staging_directory(self) -> Path:
        self._staging_root.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self._staging_root))

    def is_allowed_data(self, data: str) -> bool:
        """Whether a stored setting points at data that a request could have named."""
        inside = (root in Path(data).parents for root in self.roots)
        return data.lower() in BUILT_IN_DATA or any(inside)

    def resolve_data_name(self, name: str, field: str) -> str:
        if name.lower() in BUILT_IN_DATA:
            return name.lower()
        parts = Path(name).parts
        if name.isprintable() and parts and not any(part.startswith((".", "/")) for part in parts):
            uploaded = parts[0] == UPLOADS and len(parts) > 2
            for root in filter(
                None, (self._uploads.parent if uploaded else None, self._data_directory)
            ):
                path = os.path.realpath(root / name)  # a symlink may point outside the root
                if self.is_allowed_data(path) and os.access(path, os.R_OK):
                    return path
        raise ApiError(422, f"the server has no data {name!r:.80}. GET /v1/data lists it.", field)

    async def store_upload(
        self, filename: str, chunks: AsyncIterator[bytes], unzip: bool, unwrap: bool = False
    ) -> str:
        """Stores an upload under its content's hash, so that no later one can change a study.

        With `unwrap`, an archive that holds a single file or directory is replaced by that entry.
        """
        if not _is_plain_name(filename):
            raise ApiError(422, "should be a plain file name of at most 200 bytes.", "filename")
        staging = self._create_staging_directory()
        digest, size = hashlib.sha256(f"{filename}/{unzip}/{'unwrap/' * unwrap}".encode()), 0
        try:
            with (staging / filename).open("wb") as file:
                async for chunk in chunks:
                    size += len(chunk)
                    self._in_flight_bytes += len(chunk)
                    self._check_quota(self._in_flight_bytes)
                    digest.update(chunk)
                    await run_in_threadpool(file.write, chunk)
                file.flush()
                await run_in_threadpool(os.fsync, file.fileno())
            if not size:
                raise ApiError(422, "is empty: send the file's bytes.", "body")
            destination = self._uploads / digest.hexdigest()[:16]
            async with self._commit_lock:  # serialized, so that the quota check is exact
                if not destination.exists():
                    used_bytes = await run_in_threadpool(self._get_used_bytes)
                    self._check_quota(used_bytes + size)
                    if unzip:
                        await run_in_threadpool(
                            self._extract_archive, staging / filename, used_bytes
                        )
                    is_wrapper = unwrap and _strip_to_single_entry(staging / filename)
                    (staging / filename if is_wrapper else staging).rename(destination)
        finally:
            self._in_flight_bytes -= size
            await run_in_threadpool(shutil.rmtree, staging, ignore_errors=True)
        return f"{UPLOADS}/{destination.name}/{next(destination.iterdir()).name}"

    def _get_used_bytes(self) -> int:
        return sum(
            max(path.stat().st_size, _BLOCK_BYTES) for path in self._uploads.glob("[!.]*/**/*")
        )

    def _check_quota(self, required_bytes: int) -> None:
        if required_bytes > self._quota:
            message = f"the server's {self._quota:,} bytes for uploads (--upload-room) are used up."
            raise ApiError(413, message, "body")

    def _extract_archive(self, path: Path, used_bytes: int) -> None:
        """Replace the archive by a directory. `zipfile` writes only regular files inside it."""
        try:
            with zipfile.ZipFile(path) as archive:
                members = archive.infolist()
                if any(member.compress_type > zipfile.ZIP_DEFLATED for member in members):
                    raise ApiError(422, "should be a stored or deflated ZIP archive.", "body")
                size = sum(member.file_size for member in members)
                if size > self.max_upload or len(members) > MAX_FILES:
                    limit = f"{self.max_upload:,} bytes in {MAX_FILES:,} files"
                    raise ApiError(413, f"may unpack to at most {limit}.", "body")
                self._check_quota(
                    used_bytes + sum(max(member.file_size, _BLOCK_BYTES) for member in members)
                )
                path.unlink()
                path.mkdir()
                archive.extractall(path)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise ApiError(422, f"is not a valid ZIP archive: {error}.", "body") from error
        except OSError as error:
            raise ApiError(422, f"cannot be unpacked: {error.strerror}.", "body") from error


def _is_plain_name(name: str) -> bool:
    is_visible = name.isprintable() and name[:1] not in ("", ".")
    return is_visible and "/" not in name and len(name.encode()) <= 200


def _strip_to_single_entry(directory: Path) -> bool:
    """Remove the metadata that macOS adds to an archive. Return whether one entry remains."""
    shutil.rmtree(directory / "__MACOSX", ignore_errors=True)
    names = [entry.name for entry in directory.iterdir()]
    return len(names) == 1 and _is_plain_name(names[0])
