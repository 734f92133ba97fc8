"""`hpo serve`."""

from pathlib import Path
from typing import Annotated

import typer

from hpo.cli.options import Storage, omit_unset
from hpo.errors import require_extra
from hpo.settings.study import Settings, read_settings

app = typer.Typer()
_MEGABYTE = 1_000_000


def _get_help_text(setting: str) -> str | None:
    return Settings.model_fields[setting].description


@app.command(epilog="Example: hpo serve --port 8000 --data-folder ~/datasets")
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 accepts remote connections.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An additional name for this server, such as a proxy's."),
    ] = None,
    storage: Storage = None,
    models: Annotated[
        str | None, typer.Option(metavar="DIRECTORY", help=_get_help_text("models"))
    ] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help=_get_help_text("ray"))] = None,
    workers: Annotated[
        int | None, typer.Option(help=f"For each study, at most. {_get_help_text('workers')}")
    ] = None,
    data_folder: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, help="Studies may use the data in this directory."
        ),
    ] = None,
    builder: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.py:FUNCTION", help="Studies may use this builder. Repeatable."),
    ] = None,
    objective: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE.py:FUNCTION", help="Studies may tune this objective. Repeatable."
        ),
    ] = None,
    max_upload: Annotated[
        int, typer.Option(min=0, metavar="MB", help="The size limit of one upload.")
    ] = 1000,
    upload_room: Annotated[
        int, typer.Option(min=0, metavar="MB", help="The total size limit of all uploads.")
    ] = 20_000,
) -> None:
    """Run a queue of studies behind web pages and an HTTP API.

    Clients need the token in HPO_TOKEN. Without that variable, one is generated and printed.
    """
    require_extra("serve", "fastapi", "uvicorn", "a2wsgi", "python_multipart")
    from hpo.web.authentication import AccessPolicy, choose_token
    from hpo.web.service.server import run_server
    from hpo.web.service.service import ServiceOptions

    flags = {"storage": storage, "models": models, "ray": ray, "workers": workers}
    limits = max_upload * _MEGABYTE, upload_room * _MEGABYTE
    options = ServiceOptions(
        read_settings(omit_unset(flags)), data_folder, builder or (), objective or (), *limits
    )
    run_server(options, AccessPolicy(host, choose_token(), tuple(allow_host or ())), port)
