"""Running the user's code from its snapshot."""

import ast
import builtins
import contextlib
import functools
import importlib
import importlib.abc
import importlib.util
import io
import linecache
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import cloudpickle

from hpo.errors import UsageError
from hpo.user_code.modules import is_local_module, is_local_path
from hpo.user_code.snapshot import ModuleSource, UserCode


def register_source_lines(path: str, lines: list[str]) -> None:
    """For tracebacks. Without a modification time, an entry is never read from disk again."""
    linecache.cache[path] = (sum(map(len, lines)), None, lines, path)


class _SnapshotImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports the modules of a snapshot, and the others in its directory without bytecode files."""

    def __init__(self, code: UserCode) -> None:
        self.code = code
        self.sources = {module.name: module for module in code.modules}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in self.sources:
            spec = PathFinder.find_spec(fullname, path, target)
            if not (spec and spec.origin and self._is_in_directory(spec.origin)):
                return spec
            source = importlib.util.decode_source(Path(spec.origin).read_bytes())
            locations = spec.submodule_search_locations
            package_path = None if locations is None else tuple(locations)
            self.sources[fullname] = ModuleSource(fullname, spec.origin, source, package_path)
        module = self.sources[fullname]
        spec = ModuleSpec(fullname, self, origin=module.path or None)
        spec.has_location = bool(module.path)
        if module.package_path is not None:
            spec.submodule_search_locations = list(module.package_path)
        return spec

    def _is_in_directory(self, path: str) -> bool:
        directory = Path(self.code.path).parent
        return path.endswith(".py") and Path(path).is_relative_to(directory) and is_local_path(path)

    def exec_module(self, module: ModuleType) -> None:
        snapshot = self.sources[module.__name__]
        if not snapshot.path:
            return
        register_source_lines(snapshot.path, io.StringIO(snapshot.source).readlines())
        tree = ast.parse(snapshot.source, snapshot.path)
        skipped = snapshot.skipped_statements
        tree.body = [node for index, node in enumerate(tree.body) if index not in skipped]
        arguments, sys.argv = sys.argv, list(self.code.argv or [self.code.path])
        try:
            exec(compile(tree, snapshot.path, "exec", dont_inherit=True), vars(module))
        except SystemExit as error:
            raise UsageError(
                f"{snapshot.path} called sys.exit({error.code!r}) while it was loaded, "
                f"with the command-line arguments {sys.argv[1:]}."
            ) from error
        finally:
            sys.argv = arguments

    def install(self) -> dict[str, ModuleType]:
        """Takes precedence over `sys.path` and other snapshots. Returns the modules it uncaches."""
        finders = (
            index
            for index, finder in enumerate(sys.meta_path)
            if finder is PathFinder or isinstance(finder, _SnapshotImporter)
        )
        sys.meta_path.insert(next(finders), self)
        if self.code.pickled is not None:
            sys.path += [entry for entry in self.code.import_path if entry not in sys.path]
            return {}
        sys.path[:0] = self.code.import_path
        importlib.invalidate_caches()
        packages = {name.partition(".")[0] for name in self.sources}
        return _remove_modules(
            lambda name, module: name.partition(".")[0] in packages and is_local_module(module)
        )

    def uninstall(self) -> dict[str, ModuleType]:
        """Returns the modules that it has imported, which it removes from the cache."""
        sys.meta_path.remove(self)
        if self.code.pickled is None:
            for entry in self.code.import_path:
                with contextlib.suppress(ValueError):
                    sys.path.remove(entry)
        for module in self.sources.values():
            linecache.cache.pop(module.path, None)
        return _remove_modules(lambda name, _: name in self.sources and self._has_loaded(name))

    def _has_loaded(self, name: str) -> bool:
        return getattr(sys.modules[name], "__loader__", None) is self


class _PrivateImporter(_SnapshotImporter):
    """Is installed only while its own modules import, so that the process keeps its imports."""

    def __init__(self, code: UserCode) -> None:
        super().__init__(code)
        self._modules: dict[str, ModuleType] = {}

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import_module}
        super().exec_module(module)

    def _import_module(self, name: str, *arguments: Any, **keywords: Any) -> ModuleType:
        package = name.partition(".")[0]
        is_relative = arguments[3] if len(arguments) > 3 else keywords.get("level")
        if not is_relative and package in sys.modules and package not in self.sources:
            return builtins.__import__(name, *arguments, **keywords)
        with self.activate():
            return builtins.__import__(name, *arguments, **keywords)

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        if self in sys.meta_path:
            yield
            return
        import_path = list(sys.path)
        replaced = self.install()
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            self._modules = self.uninstall()
            sys.modules.update(replaced)
            sys.path[:] = import_path


def _remove_modules(predicate: Callable[[str, ModuleType], bool]) -> dict[str, ModuleType]:
    names = [name for name, module in list(sys.modules.items()) if predicate(name, module)]
    return {name: sys.modules.pop(name) for name in names}


def _get_installed_importer() -> _SnapshotImporter | None:
    return next((finder for finder in sys.meta_path if type(finder) is _SnapshotImporter), None)


def load_module(builder: UserCode) -> ModuleType:
    """Runs a file and its local modules afresh, leaving `sys.path` and `sys.modules` as they are.

    In a process where `load_function` has loaded the same code, returns that module.
    """
    importer = _get_installed_importer()
    if importer and importer.code.modules == builder.modules:
        return importlib.import_module(builder.modules[0].name)
    with _PrivateImporter(builder).activate():
        return importlib.import_module(builder.modules[0].name)


@functools.lru_cache(maxsize=1)
def load_function(builder: UserCode) -> Callable[..., Any]:
    """For a worker: the process imports from this snapshot until it loads another."""
    if builder.pickle_error is not None:
        raise UsageError(f"{builder.function} cannot be serialized: {builder.pickle_error}")
    if previous := _get_installed_importer():
        previous.uninstall()
    _SnapshotImporter(builder).install()
    if builder.pickled is not None:
        return cast(Callable[..., Any], pickle.loads(builder.pickled, buffers=builder.buffers))
    module = importlib.import_module(builder.modules[0].name)
    # As for `__main__`: a subprocess of joblib would otherwise run the file, with its search.
    cloudpickle.register_pickle_by_value(module)
    function = getattr(module, builder.function)
    if not callable(function):
        raise UsageError(
            f"{builder.path}: {builder.function} must be callable, "
            f"but is of type {type(function).__name__}."
        )
    return cast(Callable[..., Any], function)
