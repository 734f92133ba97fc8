"""The fingerprints that hpo 0.3.0 stored for builder files, under Python 3.11 to 3.13."""

import ast
import hashlib

_LENGTH = 16


def is_format_1_fingerprint(stored: str) -> bool:
    return len(stored) == _LENGTH


def compute_format_1_fingerprints(source: str, function: str) -> set[str]:
    """One for each way in which those Python versions unparse `source`."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if (
            isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            and ast.get_docstring(node) is not None
        ):
            del node.body[0]
    texts = [ast.unparse(tree), _unparse_reusing_quotes(tree)]
    return {hashlib.sha256(f"{function}\n{text}".encode()).hexdigest()[:_LENGTH] for text in texts}


def _unparse_reusing_quotes(tree: ast.Module) -> str:
    """As Python 3.12.0 to 3.13.1, where the fields of an f-string do not affect its quotes."""
    fields = [node for node in ast.walk(tree) if isinstance(node, ast.FormattedValue)]
    expressions = {}
    for index, field in enumerate(reversed(fields)):  # nested fields first
        placeholder = f"__hpo_field_{index}__"
        expressions[placeholder] = ast.unparse(ast.FormattedValue(field.value, -1))[1:-1]
        field.value = ast.Name(placeholder)
    text = ast.unparse(tree)
    for placeholder, expression in reversed(expressions.items()):
        text = text.replace(placeholder, expression)
    return text
