"""The code that the operator has listed. A request can run no other."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpo.errors import UsageError
from hpo.settings.study import read_settings
from hpo.user_code.files import read_builder, read_function_reference, resolve_model_reference
from hpo.user_code.snapshot import UserCode


@dataclass(frozen=True)
class CodeAllowlist:
    """Maps the names that requests use (FILE.py:FUNCTION) to references with absolute paths."""

    builders: dict[str, str]
    objectives: dict[str, str]

    def list_directories(self) -> list[Path]:
        return [Path(path).parent for path in (*self.builders.values(), *self.objectives.values())]

    def read_builder_fingerprints(self) -> dict[str, str]:
        return _read_fingerprints(self.builders, read_builder)

    def read_objective_fingerprints(self) -> dict[str, str]:
        return _read_fingerprints(self.objectives, read_function_reference)


def read_allowlist(builders: Sequence[str], objectives: Sequence[str]) -> CodeAllowlist:
    """Verify that each reference names a function, without running any of its code."""
    models = (resolve_model_reference(reference, Path(), "--builder") for reference in builders)
    functions = (str(read_settings({"objective": name}).objective) for name in objectives)
    return CodeAllowlist(
        _index_by_name(filter(read_builder, models), "--builder"),
        _index_by_name(filter(read_function_reference, functions), "--objective"),
    )


def _index_by_name(references: Iterable[str], flag: str) -> dict[str, str]:
    index: dict[str, str] = {}
    for reference in references:
        if index.setdefault(name := Path(reference).name, reference) != reference:
            raise UsageError(f"{flag}: two are called {name}. Rename one's file.")
    return index


def _read_fingerprints(
    references: dict[str, str], read_code: Callable[[str], UserCode | None]
) -> dict[str, str]:
    return {
        name: code.fingerprint for name, path in references.items() if (code := read_code(path))
    }
