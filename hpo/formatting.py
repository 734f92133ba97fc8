"""Parameters, counts and flags as people read them."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from hpo.space.parameters import Value


def format_value(value: Value) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return value if isinstance(value, str) else json.dumps(value)


def to_json_value(value: Any) -> Any:
    """As a database returns it: arrays as lists, and other objects as their `repr`."""

    def convert(item: Any) -> Any:
        return item.tolist() if hasattr(item, "tolist") else repr(item)

    return json.loads(json.dumps(value, default=convert))


def format_params(params: Mapping[str, Value]) -> str:
    """In the form that `--try` takes."""
    return ", ".join(f"{name}={format_value(value)}" for name, value in params.items())


def format_count(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"


def format_quantity(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_study_flags(study: str, storage: str | None) -> str:
    """The flags that name a study in a command to paste. A server's URL may hold a password."""
    flags = f"--study {shlex.quote(study)}"
    if not storage:
        return flags
    secret = "://" in storage and re.search(r"//.*:.*@|\?", storage, re.DOTALL)
    return f"{flags} --storage {'URL' if secret else shlex.quote(storage)}"
