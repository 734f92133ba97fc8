"""A user's function with the sources that it needs, in a form that can be sent to a worker."""

from dataclasses import dataclass, field
from typing import Any

from hpo.user_code.format_1 import compute_format_1_fingerprints, is_format_1_fingerprint


@dataclass(frozen=True)
class ModuleSource:
    """A local module as it was when the run began."""

    name: str
    path: str  # empty for a namespace package
    source: str = field(repr=False)
    package_path: tuple[str, ...] | None = None  # `__path__`, if the module is a package
    skipped_statements: frozenset[int] = frozenset()  # indexes of top-level statements


@dataclass(frozen=True)
class UserCode:
    """An objective or a builder. No later edit to the user's files changes it."""

    path: str
    function: str
    source: str = field(repr=False)  # of the file; empty for a callable in memory
    fingerprint: str  # changes with the code, and not with comments, docstrings or layout
    modules: tuple[ModuleSource, ...] = ()  # for a file, the first is the file itself
    import_path: tuple[str, ...] = ()  # where the modules outside the snapshot are found
    pickled: bytes | None = field(default=None, repr=False)  # a callable in memory
    buffers: tuple[Any, ...] = field(default=(), repr=False, compare=False)  # of that pickle
    pickle_error: str | None = None  # why a callable in memory could not be serialized
    argv: tuple[str, ...] = ()  # `sys.argv` while a module loads; by default, only `path`

    def matches(self, stored_fingerprint: str) -> bool:
        """Whether a study that stores `stored_fingerprint` ran this code."""
        if self.source and is_format_1_fingerprint(stored_fingerprint):
            return stored_fingerprint in compute_format_1_fingerprints(self.source, self.function)
        return stored_fingerprint == self.fingerprint
