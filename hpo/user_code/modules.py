"""Finding the user's local modules by static analysis, without importing them."""

import ast
import contextlib
import functools
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import machinery
from pathlib import Path

from hpo.user_code.import_path import find_added_directories
from hpo.user_code.names import parse_source
from hpo.user_code.scripts import Script, remove_search_settings, split_script
from hpo.user_code.searches import SearchDetector
from hpo.user_code.snapshot import ModuleSource
from hpo.user_code.syntax import compute_digest, digest_syntax

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
)


def get_import_path() -> tuple[str, ...]:
    return tuple(str(Path(entry).resolve()) for entry in sys.path)


@functools.cache
def _get_library_directories() -> list[Path]:
    directories = [sysconfig.get_path("stdlib"), *site.getsitepackages()]
    return [Path(entry).resolve() for entry in directories] + [Path(__file__).resolve().parents[1]]


@functools.cache
def is_local_path(path: str) -> bool:
    """False for files of the standard library, of installed distributions and of hpo."""
    file = Path(path).resolve()
    if {"site-packages", "dist-packages"} & set(file.parts):
        return False
    if any(file.is_relative_to(directory) for directory in _get_library_directories()):
        return False
    return not any(  # as after `pip install --target`
        file.relative_to(parent).parts[0] in _list_installed_names(parent)
        for parent in file.parents
    )


@functools.cache
def _list_installed_names(directory: Path) -> set[str]:
    records = directory.glob("*.dist-info/RECORD")
    lines = (line for record in records for line in record.read_text("utf-8").splitlines())
    return {line.partition(",")[0].partition("/")[0] for line in lines}


def is_local_module(module: object) -> bool:
    attributes = getattr(module, "__dict__", {})
    file = attributes.get("__file__")
    paths = [file] if file else list(attributes.get("__path__", ()))
    return bool(paths) and all(map(is_local_path, paths))


def is_library_name(name: str) -> bool:
    """Whether the top-level module `name` is in the standard library, installed, or hpo."""
    if name == "hpo" or name in sys.stdlib_module_names:
        return True
    spec = _find_spec(name, [entry for entry in sys.path if not is_local_path(entry)])
    return spec is not None


def _find_spec(name: str, directories: Iterable[str]) -> machinery.ModuleSpec | None:
    """As `PathFinder`, which caches directory listings and needs parent packages imported."""
    portions: list[str] = []
    for directory in directories:
        if spec := machinery.FileFinder(directory, *_LOADERS).find_spec(name):
            if spec.loader:
                return spec
            portions += spec.submodule_search_locations or []
    namespace = machinery.ModuleSpec(name, None)
    namespace.submodule_search_locations = portions
    return namespace if portions else None


def _read_module(name: str, directories: Iterable[str]) -> ModuleSource | None:
    if (
        name == "hpo"
        or name in sys.builtin_module_names
        or not (spec := _find_spec(name, directories))
    ):
        return None
    locations = spec.submodule_search_locations
    package_path = None if locations is None else tuple(locations)
    if spec.origin is None:
        is_local = all(map(is_local_path, package_path or ()))
        return ModuleSource(name, "", "", package_path) if is_local else None
    if spec.origin.endswith(".py") and is_local_path(spec.origin):
        with contextlib.suppress(OSError, SyntaxError, ValueError):  # its import reports these
            source = importlib.util.decode_source(Path(spec.origin).read_bytes())
            return ModuleSource(name, spec.origin, source, package_path)
    return None


def resolve_import(module: str, level: int, members: Iterable[str], package: str) -> list[str]:
    """The absolute names of the modules that one import statement in `package` may import."""
    try:
        base = importlib.util.resolve_name("." * level + module, package)
    except ImportError:
        return []
    return [base, *(f"{base}.{member}" for member in members)]


def _find_imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, level=level, names=aliases):
                yield from resolve_import(module or "", level, (a.name for a in aliases), package)
            case ast.Call(
                func=ast.Name(id="import_module" | "__import__")
                | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                module = name.lstrip(".")
                yield from resolve_import(module, len(name) - len(module), (), package)


class ModuleGraph:
    """The local modules that are imported from `names`, directly or transitively.

    `entry` is the file from which `function` is loaded, if there is one.
    """

    def __init__(
        self,
        names: Iterable[str],
        import_path: Sequence[str],
        entry: ModuleSource | None = None,
        function: str = "",
    ) -> None:
        self._import_path = list(import_path)
        self._entry, self._function = entry, function
        self._sources: dict[str, ModuleSource | None] = {}
        self._trees: dict[str, ast.Module] = {}
        self._detectors: dict[str, SearchDetector] = {}
        self.scripts: dict[str, Script] = {}
        self._imported: set[str] = set()
        # Any import may supply a function that runs a search, so the first traversal follows all.
        self._traverse(names)
        for name, tree in self._trees.items():
            is_entry = entry is not None and name == entry.name
            script = split_script(
                tree, self._detectors[name], function if is_entry else "", is_entry
            )
            statements = script.loaded
            if is_entry and function and name not in self._imported:
                statements = remove_search_settings(script, function)
            self.scripts[name] = script
            self._trees[name] = ast.Module([statement.node for statement in statements], [])
        self.modules = tuple(
            replace(module, skipped_statements=self.scripts[module.name].skipped_indexes)
            if module.name in self.scripts
            else module
            for module in self._traverse(names)
        )

    def compute_fingerprint(self) -> str:
        """Depends on the names of the imported modules, and on no path."""
        parts = []
        for module in self.modules:
            name = "" if self._entry and module.name == self._entry.name else module.name
            tree = self._trees.get(module.name)
            if module.path:
                parts.append(f"{name} {digest_syntax(tree) if tree else module.source}")
        return compute_digest([self._function, *sorted(parts)])

    def _traverse(self, names: Iterable[str]) -> list[ModuleSource]:
        found: dict[str, ModuleSource] = {}
        pending = sorted(names)
        while pending:
            name = pending.pop(0)
            parent = name.rpartition(".")[0]
            if name.endswith(".*"):
                pending += self._list_exports(parent)
            elif name not in found and (module := self._get_module(name)):
                found[name] = module
                tree = self._trees.get(name, ast.Module([], []))
                imports = list(_find_imports(tree, parent if module.package_path is None else name))
                self._imported.update(imports)
                pending += imports
            if parent:
                pending.append(parent)
        return list(found.values())

    def _list_exports(self, package: str) -> list[str]:
        """The submodules that `from package import *` may import through `__all__`."""
        return [
            f"{package}.{child.value}"
            for node in self._trees.get(package, ast.Module([], [])).body
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
            for child in ast.walk(node.value)
            if isinstance(child, ast.Constant) and isinstance(child.value, str)
        ]

    def _get_module(self, name: str) -> ModuleSource | None:
        if name and name not in self._sources:
            directories: Sequence[str] = self._import_path
            if parent_name := name.rpartition(".")[0]:
                parent = self._get_module(parent_name)
                directories = (parent and parent.package_path) or ()
            is_entry = self._entry is not None and name == self._entry.name
            module = self._entry if is_entry else _read_module(name, directories)
            self._sources[name] = module
            if module and (tree := parse_source(module.source)):
                self._trees[name] = tree
                for directory, is_inserted in find_added_directories(tree, module.path):
                    self._import_path.insert(0 if is_inserted else sys.maxsize, directory)
                self._detectors[name] = SearchDetector(tree, self._detectors)
        return self._sources.get(name)
