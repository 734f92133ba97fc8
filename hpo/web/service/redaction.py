"""Removal of server paths from responses."""

import json
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any


class Redactor:
    """Removes known directory prefixes from the paths in a text."""

    def __init__(self, public: Iterable[Path] = ()) -> None:
        """Paths inside the `public` directories stay relative to those directories."""
        self._public = set(public)
        self._directories: set[str] = set()
        package, prefixes = Path(__file__).parents[3], map(Path, (sys.prefix, sys.base_prefix))
        self.add_private_directories(
            [package, *prefixes, Path.cwd(), Path.home(), Path(tempfile.gettempdir())]
        )

    def add_private_directories(self, directories: Iterable[Path]) -> None:
        private = (
            directory for directory in directories if self._public.isdisjoint(directory.parents)
        )
        known = self._directories | {
            str(directory) for directory in private if directory.is_absolute() and directory.name
        }
        if known != self._directories:
            encodings = known | {json.dumps(directory)[1:-1] for directory in known}
            encodings |= {
                json.dumps(directory)[1:-1] for directory in encodings
            }  # JSON inside JSON
            longest_first = "|".join(map(re.escape, sorted(encodings, key=len, reverse=True)))
            self._directories, self._pattern = (
                known,
                re.compile(rf"(?<![\w./<])(?:{longest_first})(?:(/)|(?![\w-]|\.\w))"),
            )

    def redact_text(self, text: str) -> str:
        """A path inside a known directory becomes relative, and the directory itself `.`."""
        return self._pattern.sub(lambda match: "" if match[1] else ".", text)

    def redact_values(self, value: Any) -> Any:
        """Redact the strings in `value`, except the study's name, which identifies it."""
        redacted = self._redact_recursively(value)
        is_named = isinstance(value, dict) and "study" in value
        return redacted | {"study": value["study"]} if is_named else redacted

    def _redact_recursively(self, value: Any) -> Any:
        redact = self._redact_recursively
        if isinstance(value, dict):
            return {redact(key): redact(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [redact(item) for item in value]
        return self.redact_text(value) if isinstance(value, str) else value
