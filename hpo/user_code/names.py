"""The module-level names that a top-level statement binds, reads and mutates."""

import ast
import contextlib
import symtable
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_MUTATORS = ("append", "extend", "insert", "add", "update", "setdefault", "set_params", "fit")


@dataclass(frozen=True)
class Statement:
    node: ast.stmt
    bound: frozenset[str]
    read: frozenset[str]  # when the statement runs
    referenced: frozenset[str]  # then, or when a function that it defines is called


def analyze_statement(node: ast.stmt) -> Statement:
    bound: set[str] = set()
    referenced: set[str] = set()
    table = symtable.symtable(ast.unparse(node), "<statement>", "exec")
    for symbol in table.get_symbols():
        if symbol.is_assigned() or symbol.is_imported():
            bound.add(symbol.get_name())
        if symbol.is_referenced():
            referenced.add(symbol.get_name())
    scopes = table.get_children()
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        referenced |= {
            symbol.get_name()
            for symbol in scope.get_symbols()
            if symbol.is_referenced() and (symbol.is_global() or isinstance(scope, symtable.Class))
        }
    executed = list(walk_executed(node))
    for child in executed:
        match child:
            case ast.AugAssign(target=ast.Name(id=name)) | ast.Name(id=name, ctx=ast.Del()):
                referenced.add(name)
            case ast.comprehension(target=target):  # inlined in the table of the module
                bound -= find_names(target)
                referenced -= find_names(target)
    read = referenced & {child.id for child in executed if isinstance(child, ast.Name)}
    return Statement(node, frozenset(bound), frozenset(read), frozenset(referenced))


def walk_executed(node: ast.AST) -> Iterator[ast.AST]:
    """`ast.walk` without the bodies of functions and without annotations."""
    yield node
    for name, field in ast.iter_fields(node):
        deferred = name == "body" and isinstance(node, FUNCTION_NODES)
        if not deferred and name not in ("annotation", "returns"):
            for child in field if isinstance(field, list) else [field]:
                if isinstance(child, ast.AST):
                    yield from walk_executed(child)


def find_names(node: ast.AST) -> set[str]:
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}


def get_root_name(node: ast.expr) -> str:
    """`a` for `a.b[0].c()`. Empty if the expression does not begin with a name."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def find_mutated_names(node: ast.stmt) -> set[str]:
    """The names of objects that `node` assigns into or calls a mutating method of."""
    names = set()
    for child in walk_executed(node):
        match child:
            case (
                ast.Attribute(value=owner, ctx=ast.Store())
                | ast.Subscript(value=owner, ctx=ast.Store())
            ):
                names.add(get_root_name(owner))
            case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _MUTATORS:
                names.add(get_root_name(owner))
    return names


def find_reachable_names(roots: Iterable[str], statements: Iterable[Statement]) -> set[str]:
    """`roots`, and the names that the statements which bind them reference, transitively."""
    references: dict[str, set[str]] = {}
    for statement in statements:
        for name in statement.bound:
            references.setdefault(name, set()).update(statement.referenced)
    reachable, pending = set(), set(roots)
    while pending:
        reachable.add(name := pending.pop())
        pending |= references.get(name, set()) - reachable
    return reachable


def find_import_aliases(tree: ast.AST) -> dict[str, str]:
    """Maps each name that an import binds to its qualified name."""
    aliases = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                aliases[alias.asname or package] = alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            for alias in node.names:
                aliases[alias.asname or alias.name] = f"{module}.{alias.name}"
    return aliases


def get_qualified_name(node: ast.expr, aliases: Mapping[str, str]) -> str:
    """`optuna.create_study` for `op.create_study`. Empty unless `node` is a dotted name."""
    match node:
        case ast.Name(id=name):
            return aliases.get(name, name)
        case ast.Attribute(value=owner, attr=name) if prefix := get_qualified_name(owner, aliases):
            return f"{prefix}.{name}"
    return ""


def parse_source(source: str) -> ast.Module | None:
    """None if `source` does not compile, which the import of its module reports."""
    with contextlib.suppress(SyntaxError, ValueError):
        compile(source, "<module>", "exec", dont_inherit=True)
        return ast.parse(source)
    return None
