"""Reading an objective or a builder from a file, without running any of its code."""

import ast
import importlib.util
from pathlib import Path

from hpo.documents import format_unknown_name
from hpo.errors import UsageError
from hpo.files import expand_path
from hpo.space.parameters import FAMILIES
from hpo.user_code.format_1 import is_format_1_fingerprint
from hpo.user_code.modules import ModuleGraph, get_import_path, is_library_name
from hpo.user_code.scripts import Script, find_unavailable_names
from hpo.user_code.snapshot import ModuleSource, UserCode

__all__ = [
    "IN_MEMORY",
    "UserCode",
    "get_builder_reference",
    "is_format_1_fingerprint",
    "read_builder",
    "read_function_reference",
    "read_user_code",
    "resolve_model_reference",
]

IN_MEMORY = "python"  # in place of a file, for a function that was passed to `hpo.run`


def resolve_model_reference(model: str, directory: Path, source: str) -> str:
    """A family's name, or a builder's reference with its path made absolute."""
    if model.lower() in FAMILIES:
        return model.lower()
    path, _, function = model.rpartition(":")
    if path == IN_MEMORY:
        return model
    if not path.endswith(".py"):
        raise UsageError(
            f"{source}: {format_unknown_name('model', model, [*FAMILIES, 'FILE.py:FUNCTION'])}."
        )
    return f"{(directory / expand_path(path)).resolve()}:{function}"


def get_builder_reference(model: str) -> str | None:
    """`model`, if it names a builder that can be read from a file."""
    return None if model in FAMILIES or model.startswith(f"{IN_MEMORY}:") else model


def read_builder(model: str) -> UserCode | None:
    """The builder that `model` names, unless it is a built-in family. Runs none of its code."""
    if model in FAMILIES:
        return None
    path, _, function = model.rpartition(":")
    if path == IN_MEMORY:
        raise UsageError(
            f"The model is the Python function {function}, which only its program has: pass it as "
            "hpo.run(model=...) again, or save it in a file and write `model: FILE.py:FUNCTION`."
        )
    code, script = _read_file(path, function)
    _check_defined(code, script)
    return code


def read_function_reference(reference: str) -> UserCode:
    """The callable that `FILE.py:NAME` names. Runs none of its code."""
    path, _, function = reference.rpartition(":")
    if not path.endswith(".py") or not function:
        raise UsageError(f"Expected FILE.py:NAME, such as train.py:objective, got {reference!r}.")
    code, script = _read_file(path, function)
    for name, line_number in find_unavailable_names(script, function).items():
        subject = name if name == function else f"{function} reads {name}, which"
        raise UsageError(
            f"{code.path}:{line_number}: {subject} is defined only by a statement that hpo does "
            'not run: one under `if __name__ == "__main__":`, or one that depends on the '
            "script's own search. Define it at the top level, independently of the search "
            "(in an objective, the study is trial.study)."
        )
    _check_defined(code, script)
    return code


def read_user_code(path: str, function: str = "") -> UserCode:
    """A snapshot of the file `path` and of the local modules that it imports."""
    return _read_file(path, function)[0]


def _read_file(path: str, function: str) -> tuple[UserCode, Script]:
    file = expand_path(path).resolve()
    try:
        source = importlib.util.decode_source(file.read_bytes())
        compile(source, str(file), "exec", dont_inherit=True)
    except (OSError, SyntaxError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from error
    name, directories = _locate_module(file, ast.parse(source))
    package_path = (str(file.parent),) if file.stem == "__init__" else None
    entry = ModuleSource(name, str(file), source, package_path)
    import_path = get_import_path()
    graph = ModuleGraph([name], [*directories, *import_path], entry, function)
    fingerprint = graph.compute_fingerprint()
    code = UserCode(str(file), function, source, fingerprint, graph.modules, directories)
    return code, graph.scripts[name]


def _locate_module(file: Path, tree: ast.Module) -> tuple[str, tuple[str, ...]]:
    """The module name of `file`, and the directories that come first on its import path."""
    name, root = file.stem.replace(".", "_"), file.parent
    levels = [node.level for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    if depth := max(levels, default=0):  # relative imports need the enclosing packages
        while root.name and (depth > 0 or (root / "__init__.py").is_file()):
            name, root, depth = f"{root.name}.{name}", root.parent, depth - 1
        return name.removesuffix(".__init__"), (str(file.parent), str(root))
    is_taken = name == "__main__" or is_library_name(name)
    return f"{name}_script" if is_taken else name, (str(root),)


def _check_defined(code: UserCode, script: Script) -> None:
    nodes = (node for statement in script.loaded for node in ast.walk(statement.node))
    if any(isinstance(node, ast.alias) and node.name == "*" for node in nodes):
        return
    defined = dict.fromkeys(name for item in script.loaded for name in sorted(item.bound))
    if code.function not in defined:
        raise UsageError(f"{code.path}: {format_unknown_name('function', code.function, defined)}.")
