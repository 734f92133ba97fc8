"""Listing, uploading and deleting data."""

from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Response, UploadFile

from hpo.web.service import operations
from hpo.web.service.dependencies import ServiceDependency
from hpo.web.service.guard import UPLOAD_PATH
from hpo.web.service.pages.rendering import redirect_to, render_page

_CHUNK_BYTES = 1 << 20

router = APIRouter()


@router.get(UPLOAD_PATH)
def show_data(service: ServiceDependency) -> Response:
    uploads = [_describe_upload(*item) for item in service.uploads.list_uploads().items()]
    return render_page(
        "data",
        uploads=sorted(uploads, key=lambda upload: upload["time"], reverse=True),
        provided=service.uploads.list_provided_names(),
        max_upload=service.uploads.max_upload,
    )


def _describe_upload(name: str, path: Path) -> dict[str, Any]:
    time = datetime.fromtimestamp(path.parent.stat().st_mtime)
    size = None if path.is_dir() else path.stat().st_size
    return {"name": name, "filename": path.name, "time": time, "size": size}


@router.post(UPLOAD_PATH)
async def upload_data(service: ServiceDependency, file: UploadFile) -> Response:
    async def read_chunks() -> AsyncIterator[bytes]:
        while chunk := await file.read(_CHUNK_BYTES):
            yield chunk

    filename = file.filename or ""
    if is_archive := filename.lower().endswith(".zip"):
        filename = filename[: -len(".zip")]
    name = await service.uploads.store_upload(filename, read_chunks(), is_archive, is_archive)
    return redirect_to(f"/new?{urlencode({'data': name})}")


@router.post(f"{UPLOAD_PATH}/delete")
def delete_upload(service: ServiceDependency, name: Annotated[str, Form()]) -> Response:
    operations.delete_upload(service, name)
    return redirect_to(UPLOAD_PATH)
