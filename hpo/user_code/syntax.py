"""Digests of syntax trees, independent of comments, docstrings, layout and Python version."""

import ast
import hashlib
from collections.abc import Iterable

FINGERPRINT_LENGTH = 24
_IGNORED_FIELDS = ("ctx", "kind", "type_comment", "type_ignores")


def compute_digest(parts: Iterable[str]) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:FINGERPRINT_LENGTH]


def digest_syntax(tree: ast.AST) -> str:
    """Omits empty fields, so that a field which a later Python adds changes nothing."""
    tokens: list[str] = []
    pending: list[object] = [tree]
    while pending:
        match node := pending.pop():
            case ast.Constant(value=int(number)) if number.bit_length() > 64:
                tokens.append(f"Constant {number:#x}")  # `repr` limits the number of digits
            case ast.Constant(value=constant):
                tokens.append(f"Constant {constant!a}")
            case ast.AST():
                fields = {
                    name: value
                    for name, field in sorted(ast.iter_fields(node))
                    if name not in _IGNORED_FIELDS and (value := _remove_no_ops(field))
                }
                tokens.append(" ".join([type(node).__name__, *fields]))
                pending += fields.values()
            case list():
                tokens.append(f"list {len(node)}")
                pending += node
            case _:
                tokens.append(ascii(node))
    return compute_digest(tokens)


def _remove_no_ops(field: object) -> object:
    return [item for item in field if not _is_no_op(item)] if isinstance(field, list) else field


def _is_no_op(node: object) -> bool:
    match node:
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
    return False
