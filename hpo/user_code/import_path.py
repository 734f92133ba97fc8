"""The directories that a module adds to `sys.path`, evaluated without running it."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from hpo.user_code.names import find_import_aliases, get_qualified_name

_IDENTITIES = ("str", "os.fspath", "os.path.abspath", "os.path.realpath", "os.path.normpath")


def find_added_directories(tree: ast.Module, path: str) -> Iterator[tuple[str, bool]]:
    """Each directory, and whether it is inserted rather than appended.

    Evaluates constants, `__file__`, variables, and `os.path` and `pathlib` operations on those.
    """
    aliases = find_import_aliases(tree)
    variables: dict[str, Path | None] = {"__file__": Path(path)}

    def evaluate(node: ast.expr) -> Path | None:
        match node:
            case ast.Constant(value=str(text)):
                return Path(text)
            case ast.Name(id=name):
                return variables.get(name)
            case ast.Attribute(value=owner, attr="parent"):
                return get_ancestor(owner, 1)
            case ast.Subscript(
                value=ast.Attribute(value=owner, attr="parents"), slice=ast.Constant(int(index))
            ):
                return get_ancestor(owner, index + 1)
            case ast.BinOp(op=ast.Div()):
                return join_paths([node.left, node.right])
            case ast.Call(func=ast.Attribute(owner, "resolve" | "absolute" | "as_posix"), args=[]):
                return evaluate(owner)
            case ast.Call(func=callee, args=[first, *rest]):
                name = get_qualified_name(callee, aliases)
                if name == "os.path.dirname":
                    return get_ancestor(first, 1)
                if name in (*_IDENTITIES, "os.path.join", "pathlib.Path"):
                    return join_paths([first, *rest])
        return None

    def get_ancestor(node: ast.expr, level_count: int) -> Path | None:
        directory = evaluate(node)
        return directory and directory.joinpath(*[os.pardir] * level_count)

    def join_paths(nodes: list[ast.expr]) -> Path | None:
        parts = [part for node in nodes if (part := evaluate(node))]
        return Path(*parts) if len(parts) == len(nodes) else None

    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                variables[name] = evaluate(value)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and node.args:
            owner, _, method = get_qualified_name(node.func, aliases).rpartition(".")
            if owner == "sys.path" and (directory := evaluate(node.args[-1])):
                # A relative path is meant for the working directory, or else for the file's.
                paths = [
                    os.path.normpath(base / directory) for base in (Path.cwd(), Path(path).parent)
                ]
                yield next(filter(os.path.isdir, paths), paths[0]), method == "insert"
