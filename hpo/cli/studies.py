"""Commands that list, stop and delete studies, and show spaces."""

import sys
import time
from typing import Annotated

import typer

from hpo.cli import output
from hpo.cli.options import Json, Storage, Study
from hpo.documents import list_built_in_files
from hpo.errors import HpoError, UsageError
from hpo.formatting import format_params
from hpo.metrics import format_score, format_scores
from hpo.space.effects import validate_parameter_effects
from hpo.space.reader import SPACES, load_space
from hpo.store.errors import UnreadableStudyError
from hpo.user_code.files import read_builder

_STOP_SECONDS = 60

app = typer.Typer()


@app.command(epilog="Example: hpo spaces mlp --yaml > my_space.yaml")
def spaces(
    space: Annotated[str | None, typer.Argument(help="A built-in space or a YAML file.")] = None,
    json: Json = False,
    yaml: Annotated[bool, typer.Option("--yaml", help="Print its file, to copy and edit.")] = False,
) -> None:
    """List the built-in spaces, or check one and print it."""
    if space is None:
        listing = [
            {"space": name, "about": path.read_text("utf-8").splitlines()[0].lstrip("# ")}
            for name, path in list_built_in_files(SPACES).items()
        ]
        if json:
            return output.print_json(listing)
        return output.print_table(("space", "about"), (list(entry.values()) for entry in listing))
    checked = load_space(space)
    read_builder(checked.model)
    validate_parameter_effects(checked)
    if json:
        return output.print_json(checked.to_document())
    if yaml:
        from hpo.documents import find_document

        return typer.echo(find_document(space, SPACES, "space").read_bytes(), nl=False)
    print(f"model: {checked.model}")
    rows = ((name, case) for name, cases in checked.cases.items() for case in cases)
    output.print_table(("parameter", "values"), rows)
    for start in checked.starts:
        print(f"start: {format_params(start)}")
    return None


@app.command(epilog="Example: hpo studies --json")
def studies(storage: Storage = None, json: Json = False) -> None:
    """List the stored studies, the one last run first."""
    from hpo.report.summary import summarize_study
    from hpo.store.database import Store

    listing, unreadable = [], []
    with Store(storage) as store:
        for name in store.list_names(include_foreign=True):
            try:
                listing.append(summarize_study(store.open(name), store.is_running(name)))
            except UnreadableStudyError as error:
                unreadable.append(name)
                print(error, file=sys.stderr)
    if json:
        output.print_json(listing)
    elif not listing and not unreadable:
        print(f"No studies in {store.location} yet. Start one with `hpo run`.")
    else:
        rows = (
            (
                summary["study"],
                summary["trials"],
                summary["metric_name"],
                format_scores(summary["metric"], summary["validation"]),
                format_score(summary["metric"], summary["test"]),
                "running" if summary["running"] else summary["last_run"][:16].replace("T", " "),
            )
            for summary in listing
        )
        output.print_table(("study", "trials", "metric", "validation", "test", "last run"), rows)
        for summary in listing:
            if summary["why"]:
                print(f"{summary['study']}: {summary['why']}")


@app.command(epilog="Example: hpo stop --study mlp-mnist")
def stop(
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the running one that started last.")
    ] = None,
    storage: Storage = None,
    json: Json = False,
) -> None:
    """End a running study cleanly, and wait until it has. `hpo run` resumes it."""
    from hpo.store.database import Store

    with Store(storage) as store:
        if study is None:
            study = next(filter(store.is_running, store.list_names()), None)
        stored = store.open(study, include_foreign=False)
        was_running = store.is_running(stored.name)
        deadline = time.monotonic() + _STOP_SECONDS
        while store.is_running(stored.name):
            if time.monotonic() > deadline:
                raise HpoError(f"The study {stored.name!r} was asked to stop, but still runs.")
            stored.request_stop()  # repeatedly: a run that is just starting clears it
            time.sleep(0.1)
    if json:
        output.print_json({"study": stored.name, "stopped": was_running})
    elif was_running:
        print(f"Stopped {stored.name}.")
    else:
        print(f"The study {stored.name!r} is not running.")


@app.command(epilog="Example: hpo delete --study mlp-mnist")
def delete(
    study: Study = None,
    storage: Storage = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    json: Json = False,
) -> None:
    """Remove a study with its trials and model files. Asks first."""
    from hpo.store.database import Store

    with Store(storage) as store:
        name = study if study is not None else next(iter(store.list_names()), "")
        store.find_deletable(name)
        if store.is_running(name):
            raise HpoError(f"The study {name!r} is running. End it first with `hpo stop`.")
        if not yes:
            _ask_confirmation(
                f"Delete the study {name!r} in {store.location}, with its trials and models?"
            )
        if directory := store.delete(name):
            print(
                f"{directory} stays, since another database or study may use it.", file=sys.stderr
            )
    if json:
        output.print_json({"study": name, "deleted": True})
    else:
        print(f"Deleted {name}.")


def _ask_confirmation(question: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        print(file=sys.stderr)
        raise UsageError("Nothing was deleted. To delete without being asked, add --yes.")
    if answer.strip().lower() not in ("y", "yes"):
        raise HpoError("Nothing was deleted.")
