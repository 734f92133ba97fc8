"""`hpo run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hpo.cli import START_TIME, output
from hpo.cli.options import Json, add_flags, omit_unset
from hpo.errors import require_extra
from hpo.settings.data import PATH_FIELDS
from hpo.settings.study import Settings, read_settings

app = typer.Typer()


@app.command(epilog="Example: hpo run --space mlp --time 30s")
@add_flags(Settings)
def run(
    file: Annotated[
        Path | None, typer.Argument(help="A study file with these settings; flags override it.")
    ] = None,
    json: Json = False,
    server: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Run it on this `hpo serve`, with the token in HPO_TOKEN."
        ),
    ] = None,
    **flags: Any,
) -> None:
    """Run or resume a study. A new one without --trials or --time takes a minute."""
    flags = omit_unset(flags)
    settings = read_settings(flags, file)
    if server is None:
        return _run_locally(settings, json)
    require_extra("serve", "httpx")
    from hpo.cli.remote import run_remotely

    base_directories = {
        key: file.parent if file and key not in flags else Path() for key in PATH_FIELDS
    }
    return _print_result(run_remotely(server, settings, base_directories), json)


def _run_locally(settings: Settings, json: bool) -> None:
    from hpo.cli.progress import open_reporter
    from hpo.runner import RunRequest, run_study

    with open_reporter() as reporter:
        result = run_study(RunRequest(settings, reporter, START_TIME))
        reporter.write_note(f"Ended because {result.reason}.")

    from hpo.report.summary import summarize_winner
    from hpo.study.winner import find_winner, require_winner

    study, trials = result.study, result.trials
    may_lack_winner = result.interrupt or result.is_stopped or settings.trials == 0
    if winner := (find_winner if may_lack_winner else require_winner)(study, trials):
        _print_result(summarize_winner(study, trials, winner), json)
        if not json:
            output.print_next_steps(study.name, settings.storage, study.space is not None)
    else:
        _print_result({"study": study.name, "metric": study.record.metric}, json)
    if result.interrupt:
        raise result.interrupt


def _print_result(summary: dict[str, Any], json: bool) -> None:
    if "trial" in summary:
        (output.print_json if json else output.print_winner)(summary)
    elif json:
        output.print_json(
            summary | dict.fromkeys(("trial", "params", "validation", "test", "model"))
        )
