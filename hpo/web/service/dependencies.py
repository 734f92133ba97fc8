"""Route parameters that the API and the pages share."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Path, Request

from hpo.web.service.catalog import CatalogEntry
from hpo.web.service.service import Service


async def _get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDependency = Annotated[Service, Depends(_get_service)]


async def _get_entry(
    service: ServiceDependency, name: Annotated[str, Path(description="With `/` written as %2F.")]
) -> CatalogEntry:
    return (await service.catalog.get_snapshot()).get_entry(unquote(name))


EntryDependency = Annotated[CatalogEntry, Depends(_get_entry)]
