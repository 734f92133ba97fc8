"""Commands that display or export a study."""

from pathlib import Path
from typing import Annotated

import typer

from hpo.cli.options import Force, Storage, Study, open_study

app = typer.Typer()


@app.command(epilog="Example: hpo report --study mlp-mnist --study cnn-mnist --out report.html")
def report(
    out: Annotated[Path, typer.Option(metavar="FILE.html")] = Path("report.html"),
    study: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeat it to compare. Default: the one last run."),
    ] = None,
    storage: Storage = None,
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite a file that is not an earlier report.")
    ] = False,
) -> None:
    """Write one HTML page of results and figures that works offline."""
    from hpo.report.page import write_report
    from hpo.store.database import Store

    with Store(storage) as store:
        studies = [store.open(name) for name in dict.fromkeys(study or ())] or [store.open()]
        write_report(studies, out, force)
    print(f"Wrote {out}")


@app.command(epilog="Example: hpo dashboard --port 8080")
def dashboard(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8080,
    host: Annotated[
        str, typer.Option(help="Beyond loopback, a token is needed: HPO_TOKEN, or a new one.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An additional allowed host name. Needs the token."),
    ] = None,
    allow_edit: Annotated[
        bool, typer.Option("--allow-edit", help="Allow notes, renaming and deleting.")
    ] = False,
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="Print the address of this study's page.")
    ] = None,
    storage: Storage = None,
) -> None:
    """Browse the studies in optuna-dashboard, also while they run."""
    from urllib.parse import urlsplit

    from hpo.store.database import Store
    from hpo.web.authentication import AccessPolicy, choose_token, get_configured_token, is_loopback
    from hpo.web.dashboard import create_dashboard_app, open_server, require_access

    token = None if is_loopback(host) and not allow_host else choose_token()
    policy = AccessPolicy(host, token, tuple(allow_host or ()))
    with Store(storage) as store:
        page = f"/dashboard/studies/{store.open(study).id}" if study else "/"
        with open_server(
            require_access(create_dashboard_app(store, allow_edit), policy), host, port
        ) as server:
            is_configured_token = token == get_configured_token()
            address = urlsplit(
                policy.format_url(server.server_port, not is_configured_token)
            )._replace(path=page)
            print(address.geturl(), flush=True)
            mode = "Edits are allowed" if allow_edit else "Read-only"
            hint = (
                " Add ?token= and the value of HPO_TOKEN to the address."
                if is_configured_token
                else ""
            )
            typer.echo(f"{mode}; Ctrl-C ends it.{hint}", err=True)
            server.serve_forever()


@app.command(epilog="Example: hpo export --out best.keras")
def export(
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="The suffix picks the format: a config (.yaml, .json), the model (.keras, "
            ".savedmodel, .onnx, .tflite), a plain Keras script (.py) or every trial (.csv).",
        ),
    ],
    trial: Annotated[
        int | None,
        typer.Option(metavar="N", help="One trial. Default: the winner, which may be an ensemble."),
    ] = None,
    predictions: Annotated[
        bool,
        typer.Option(
            "--predictions", help="Write the validation rows' predictions to a .csv file."
        ),
    ] = False,
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="The best K configs, as NAME-1.yaml and so on."),
    ] = None,
    output_format: Annotated[
        str | None,
        typer.Option("--format", metavar="NAME", help="In place of a suffix, as in savedmodel."),
    ] = None,
    study: Study = None,
    storage: Storage = None,
    force: Force = False,
) -> None:
    """Write the winner's config, model or training script, or the table of trials."""
    from hpo.export.files import export_study

    with open_study(study, storage) as stored:
        exported = export_study(
            stored, out, trial, force, top, output_format, storage, predictions=predictions
        )
    for path in exported.paths:
        print(f"Wrote {path}")
    for note in filter(None, (exported.verification, exported.why)):
        print(note)
