"""Errors, sorted by their consequence."""

import importlib.util


class HpoError(Exception):
    """The command cannot go on. The message is written for the user."""

    exit_code = 1


class UsageError(HpoError):
    """The user's input is wrong."""

    exit_code = 2


class InfeasibleConfigError(HpoError):
    """One config cannot be trained on this data or machine. Its study goes on."""


class SystemFaultError(HpoError):
    """The machine failed, not the config: the run exits with 1, and the config runs again."""


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        raise UsageError(
            f"This needs {missing[0]}, which comes with the extra `{extra}`. "
            f"In hpo's checkout, run: .uv/bin/uv sync --inexact --extra {extra}"
        )
