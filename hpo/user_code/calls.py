"""The values that the variables of a function have when it is called."""

import contextlib
import functools
import inspect
from types import (
    FunctionType,
    MethodType,
)
from typing import Any

from hpo.user_code.bytecode import list_parameters
from hpo.user_code.ownership import is_user_function

MISSING = object()


def get_variables(function: FunctionType) -> dict[str, Any]:
    """The values of the defaults and of the free variables of `function`."""
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]
    variables = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable is not assigned yet
            variables[name] = cell.cell_contents
    return variables | (function.__kwdefaults__ or {})


def resolve_call(
    callee: Any, parameter: int | str | None = None, argument: Any = None
) -> tuple[FunctionType, dict[str, Any]] | None:
    """The user's function that `callee` runs, and the known arguments by parameter name.

    None if `callee` is anything else, or if an argument has no parameter of its own.
    """
    positional: list[Any] = [*[MISSING] * parameter, argument] if type(parameter) is int else []
    keywords = {parameter: argument} if isinstance(parameter, str) else {}
    while not is_user_function(callee):
        if type(callee) is functools.partial:
            if any(item is functools.Placeholder for item in callee.args):
                return None
            positional, keywords = [*callee.args, *positional], callee.keywords | keywords
            callee = callee.func
        elif isinstance(callee, MethodType):
            positional, callee = [callee.__self__, *positional], callee.__func__
        elif is_user_function(method := inspect.getattr_static(type(callee), "__call__", None)):
            positional, callee = [callee, *positional], method
        else:
            return None
    code = callee.__code__
    parameters = list_parameters(code)
    if len(positional) > code.co_argcount or keywords.keys() - parameters:
        return None
    if {"locals", "vars"} & set(code.co_names) and (positional or keywords):
        return None
    arguments = dict(zip(parameters, positional, strict=False)) | keywords
    return callee, {name: value for name, value in arguments.items() if value is not MISSING}
