"""Leaving the loss and the optimizer to a builder that calls `compile`.

The space is fixed before any worker runs the builder, so this goes by the names in its code.
"""

import contextlib
import marshal
import pickletools
from types import CodeType

from hpo.documents import list_built_in_files
from hpo.space.parameters import LOSS_PARAMETERS, OPTIMIZER_PARAMETERS
from hpo.space.reader import SPACES, load_space
from hpo.space.space import Space
from hpo.user_code.snapshot import UserCode

_CODE_TYPE_BYTES = (b"c", b"\xe3")  # of marshal, without and with its reference flag


def list_compiled_parameters(space: Space, builder: UserCode) -> list[str]:
    """The loss and optimizer parameters that `space` has only from a built-in space."""
    words = _collect_words(builder)
    if "compile" not in words:
        return []
    built_in = [load_space(name).cases for name in list_built_in_files(SPACES)]
    names: list[str] = []
    required: set[str] = set()  # by the condition of a parameter that stays
    for name, cases in reversed(list(space.cases.items())):
        is_inherited = any(cases == other.get(name) for other in built_in)
        is_compiled = name in (*LOSS_PARAMETERS, *OPTIMIZER_PARAMETERS)
        if is_compiled and is_inherited and name not in words | required:
            names.insert(0, name)
        else:
            required.update(key for case in cases for key in case.when)
    return names


def _collect_words(builder: UserCode) -> set[str]:
    """The names and strings in the builder, and in the user's code that it refers to."""
    definitions: dict[str, list[CodeType]] = {}
    for module in builder.modules:
        for code in _list_nested_code(compile(module.source, module.path, "exec")):
            definitions.setdefault(code.co_name, []).append(code)
    pickled = builder.pickled
    pending = definitions.pop(builder.function, []) if pickled is None else _list_code(pickled)
    words: set[str] = set()
    while pending:
        code = pending.pop()
        words.update(code.co_names, (item for item in code.co_consts if isinstance(item, str)))
        pending += _list_nested_code(code)
        for name in code.co_names:
            pending += definitions.pop(name, [])
    return words


def _list_nested_code(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _list_code(pickled: bytes) -> list[CodeType]:
    """The marshalled code in a pickle. Loading that would redefine the caller's classes."""
    codes = []
    for _, value, _ in pickletools.genops(pickled):
        if isinstance(value, bytes) and value.startswith(_CODE_TYPE_BYTES):
            with contextlib.suppress(EOFError, TypeError, ValueError):
                codes.append(marshal.loads(value))
    return codes
