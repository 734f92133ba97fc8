"""Finding the source that a function in memory was compiled from."""

import ast
import contextlib
import functools
import inspect
import warnings
from types import CodeType, FunctionType

from hpo.user_code.bytecode import digest_bytecode, walk_code
from hpo.user_code.syntax import digest_syntax

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def digest_definition(function: FunctionType) -> str:
    """From the source if that still compiles to `function`, otherwise from the bytecode.

    There is no source after `exec`, and a file may have been edited since its import.
    """
    code = function.__code__
    bytecode_digest = digest_bytecode(code)
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        tree, candidates = _compile_source("".join(inspect.findsource(function)[0]))
        for candidate in candidates:
            if (
                candidate.co_qualname == code.co_qualname
                and digest_bytecode(candidate) == bytecode_digest
                and (node := _find_node(tree, candidate))
            ):
                return digest_syntax(node)
    return bytecode_digest


@functools.lru_cache(maxsize=16)
def _compile_source(source: str) -> tuple[ast.Module, list[CodeType]]:
    """Compiles `source` whole, and statement by statement as a notebook does."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
        units = [tree, *(ast.Module([statement], []) for statement in tree.body)]
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        modules = [compile(unit, "<source>", "exec", flags, dont_inherit=True) for unit in units]
    return tree, [code for module in modules for code in walk_code(module)]


def _find_node(tree: ast.Module, code: CodeType) -> ast.AST | None:
    lambdas = []
    for node in ast.walk(tree):
        if isinstance(node, _DEFINITIONS) and node.name == code.co_name:
            if min(item.lineno for item in [node, *node.decorator_list]) == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            lambdas.append(node)
    # One line may hold several lambdas. `ast.walk` yields the innermost last.
    starts = {(line, column) for line, _, column, end in code.co_positions() if column or end}
    return next((node for node in reversed(lambdas) if _contains(node.body, starts)), None)


def _contains(node: ast.expr, positions: set[tuple[int | None, int | None]]) -> bool:
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return bool(positions) and all(start <= position < end for position in positions)
