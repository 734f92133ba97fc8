"""Separating the definitions in a script from the statements that run and report its search."""

import ast
import builtins
from dataclasses import dataclass

from hpo.user_code.names import (
    Statement,
    analyze_statement,
    find_import_aliases,
    find_mutated_names,
    find_reachable_names,
)
from hpo.user_code.searches import SearchDetector, SearchEffect

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_REFLECTION_NAMES = {"globals", "locals", "vars", "eval", "exec", "modules", "__globals__"}


@dataclass(frozen=True)
class Script:
    skipped_indexes: frozenset[int]  # of top-level statements; `__name__` disables a main block
    loaded: list[Statement]
    skipped: list[Statement]  # including main blocks


def split_script(
    tree: ast.Module, detector: SearchDetector, function: str = "", is_entry: bool = True
) -> Script:
    """Decides which top-level statements of `tree` run when `function` is loaded from it.

    An imported module (not `is_entry`) that only opens a study keeps it for its importers.
    """
    main_blocks: list[ast.stmt] = []
    indexes: dict[Statement, int] = {}
    for index, node in enumerate(tree.body):
        nodes = [node]
        if isinstance(node, ast.If) and _is_main_test(node.test):
            main_blocks += node.body
            nodes = node.orelse
        indexes |= {analyze_statement(child): index for child in nodes}
    statements = list(indexes)
    effects = {statement: detector.get_effect([statement.node]) for statement in statements}
    searches = [item for item in statements if effects[item] is SearchEffect.RUNS_SEARCH]
    skipped: set[Statement] = set()
    if searches or is_entry:
        skipped = _find_dependents(statements, {item for item in statements if effects[item]}, tree)
    if searches and function:
        skipped |= _find_epilogue(statements, statements.index(searches[-1]), function)
    skipped_indexes = frozenset(indexes[statement] for statement in skipped)
    return Script(
        skipped_indexes,
        [item for item in statements if indexes[item] not in skipped_indexes],
        [item for item in statements if indexes[item] in skipped_indexes]
        + [analyze_statement(node) for node in main_blocks],
    )


def _is_main_test(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        return _is_main_test(test.values[0])
    return ast.unparse(test) in ("__name__ == '__main__'", "'__main__' == __name__")


def _find_dependents(
    statements: list[Statement], sources: set[Statement], tree: ast.Module
) -> set[Statement]:
    """`sources`, and the statements that read what those bind or mutate, transitively."""
    imported = find_import_aliases(tree).keys()
    definitions = [item for item in statements if isinstance(item.node, _DEFINITIONS)]
    functions = [item for item in definitions if not isinstance(item.node, ast.ClassDef)]
    dependents: set[Statement] = set()
    unavailable: set[str] = set()
    for statement in statements:
        read = set(statement.read)
        if unavailable:
            read |= find_reachable_names(_find_called_names(statement), functions)
        if statement in sources or read & unavailable:
            dependents.add(statement)
            unavailable |= (statement.bound | find_mutated_names(statement.node)) - imported
        else:
            unavailable -= statement.bound
    return dependents


def _find_called_names(statement: Statement) -> set[str]:
    calls = (node.func for node in ast.walk(statement.node) if isinstance(node, ast.Call))
    return {callee.id for callee in calls if isinstance(callee, ast.Name)} & statement.read


def _find_epilogue(statements: list[Statement], search_index: int, function: str) -> set[Statement]:
    """The statements after the last search, except those that define what `function` needs.

    Under `python FILE.py` they run after the last trial: they may delete or replace its data.
    """
    before, after = statements[:search_index], statements[search_index + 1 :]
    defined = {name for statement in before for name in statement.bound}
    if function not in defined:
        return set()
    additions = [statement for statement in after if statement.bound - defined]
    required = find_reachable_names([function], before + additions) - defined
    return {statement for statement in after if not statement.bound & required}


def find_unavailable_names(script: Script, function: str) -> dict[str, int]:
    """The names that `function` needs and only a skipped statement binds, with its line number."""
    available = set(vars(builtins))
    for statement in script.loaded:
        available |= statement.bound
        for node in ast.walk(statement.node):
            if isinstance(node, ast.Global):
                available.update(node.names)
            elif isinstance(node, ast.alias) and node.name == "*":
                return {}
    # A class may have methods that only the skipped statements call.
    statements = [item for item in script.loaded if not isinstance(item.node, ast.ClassDef)]
    missing = find_reachable_names([function], statements) - available
    return {
        name: statement.node.lineno
        for statement in reversed(script.skipped)
        for name in sorted(statement.bound & missing)
    }


def remove_search_settings(script: Script, function: str) -> list[Statement]:
    """The loaded statements without the constants and functions that only skipped ones use.

    `N_TRIALS = 50` and `def main()` are edited in order to resume.
    """
    for statement in script.loaded:
        for node in ast.walk(statement.node):
            if getattr(node, "id", getattr(node, "attr", None)) in _REFLECTION_NAMES:
                return script.loaded
    passive = [statement for statement in script.loaded if _is_passive(statement.node)]
    used_by_search = find_reachable_names(
        (name for statement in script.skipped for name in statement.referenced), passive
    )
    candidates = {statement for statement in passive if statement.bound <= used_by_search}
    roots = {function}.union(*(item.referenced for item in script.loaded if item not in candidates))
    required = find_reachable_names(roots, candidates)
    return [item for item in script.loaded if item not in candidates or item.bound & required]


def _is_passive(node: ast.stmt) -> bool:
    """Whether `node` has no effect other than binding a name."""
    match node:
        case ast.FunctionDef(decorator_list=[], args=ast.arguments() as evaluated):
            pass
        case (
            ast.Assign(targets=[ast.Name()], value=evaluated)
            | ast.AnnAssign(target=ast.Name(), value=ast.expr() as evaluated)
        ):
            pass
        case _:
            return False
    return not any(isinstance(child, ast.Call | ast.NamedExpr) for child in ast.walk(evaluated))
