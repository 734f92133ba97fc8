"""Capturing a callable in memory, be it from a module, a script or a notebook's cell."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from hpo.errors import UsageError
from hpo.user_code.modules import ModuleGraph, get_import_path
from hpo.user_code.ownership import is_user_module
from hpo.user_code.pickling import Reducer, pickle_function
from hpo.user_code.snapshot import UserCode
from hpo.user_code.syntax import compute_digest
from hpo.user_code.values import ValueDigester


def capture_function(
    function: Callable[..., Any],
    digester: ValueDigester | None = None,
    reducer: Reducer | None = None,
) -> UserCode:
    """A snapshot of `function`, of the values that it reads and of the local modules it uses.

    The module that defines it counts only as far as `function` uses it, since that module may
    also hold the call that starts the search. `reducer` is that of `pickle_function`.
    """
    if not callable(function):
        raise UsageError(
            f"A model or an objective should be a function, not a {type(function).__name__}."
        )
    definition = _find_definition(function)
    digester = digester or ValueDigester()
    digest = digester.digest_callable(function)
    by_value = {"__main__"}
    if is_user_module(definition.__module__):
        by_value.add(definition.__module__)
    graph = _read_modules(digester.module_names - by_value)
    fingerprint = compute_digest([digest, graph.compute_fingerprint()])

    pickled = pickle_error = None
    try:
        pickled = pickle_function(function, digester.attributes, by_value, reducer)
        names = (pickled.module_names | digester.module_names) - by_value
        graph = _read_modules(names)
        # No worker can import a module that was loaded from a path under another name.
        if unnamed := _get_source_files(names).keys() - {module.name for module in graph.modules}:
            pickled = pickle_function(function, digester.attributes, by_value | unnamed, reducer)
    except Exception as error:  # any `__reduce__` may run
        pickled, pickle_error = None, f"{type(error).__name__}: {error}"
    return UserCode(
        path=_get_path(definition),
        function=re.sub(r"\W", "", definition.__name__) or "function",
        source="",
        fingerprint=fingerprint,
        modules=graph.modules,
        import_path=get_import_path(),
        pickled=pickled.content if pickled else None,
        buffers=tuple(pickled.buffers) if pickled else (),
        pickle_error=pickle_error,
        argv=tuple(sys.argv),
    )


def _find_definition(function: Any) -> Any:
    """The function or class behind partials, decorators, bound methods and instances."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _find_definition(function.func)
    if inspect.ismethod(function):
        return _find_definition(function.__func__)
    is_named = inspect.isfunction(function) or inspect.isbuiltin(function)
    return function if is_named or inspect.isclass(function) else type(function)


def _get_path(definition: Any) -> str:
    """The file name that tracebacks show for `definition`."""
    if inspect.isclass(definition):
        definition = inspect.getattr_static(definition, "__call__", None)
    return definition.__code__.co_filename if inspect.isfunction(definition) else "<unknown>"


def _get_source_files(names: Iterable[str]) -> dict[str, Path]:
    """The files of the local modules among `names` that are imported already."""
    files = {name: getattr(sys.modules.get(name), "__file__", None) or "" for name in names}
    return {
        name: Path(file).resolve()
        for name, file in files.items()
        if file.endswith(".py") and is_user_module(name)
    }


def _read_modules(names: set[str]) -> ModuleGraph:
    # The directory of an imported module may no longer be on the import path.
    roots = {
        str(root)
        for name, file in _get_source_files(names).items()
        for root in file.parents[name.count(".") + (file.stem == "__init__") :][:1]
    }
    return ModuleGraph(names, [*get_import_path(), *sorted(roots)])
