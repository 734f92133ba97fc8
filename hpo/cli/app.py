"""All commands, and the one function where errors become messages and exit codes."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from hpo.cli import data, get_exit_code, models, run, serve, studies, trials, viewing
from hpo.errors import HpoError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as interrupt:  # typer would exit with 130 after SIGTERM too
            raise typer.Exit(get_exit_code(interrupt)) from None


app = typer.Typer(
    name="hpo",
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: hpo run --space mlp --time 30s",
)
for group in (run, data, studies, trials, viewing, models, serve):
    app.add_typer(group.app)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"hpo {version('hpo')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fast hyperparameter search for Optuna objectives and Keras networks."""


def invoke() -> None:
    try:
        app(prog_name="hpo")
    except HpoError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
