"""Reading a study's trials quickly.

Optuna builds dozens of objects for each trial that it loads. But a finished trial never changes,
so those are cached, in memory and in the study's directory. The database alone is authoritative:
a cache that is missing, damaged or from another state of the database is rebuilt.
"""

import contextlib
import dataclasses
import json
from pathlib import Path

from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial
from pydantic import ConfigDict, TypeAdapter, ValidationError

from hpo.files import write_atomically
from hpo.store.records import Trial
from hpo.store.translation import convert_trial, is_hpo_trial

CACHE_FILE = ".trials.jsonl"
_HEADER = json.dumps([field.name for field in dataclasses.fields(Trial)]).encode()
_LINE: TypeAdapter[Trial | None] = TypeAdapter(
    Trial | None, config=ConfigDict(ser_json_inf_nan="constants")
)
_SINGLE_LOAD_COST = 5  # relative to a trial's share of loading them all


class TrialReader:
    def __init__(self, storage: RDBStorage, study_id: int, kind: str) -> None:
        self._storage = storage
        self._study_id = study_id
        self._kind = kind
        self._lines: list[bytes] = []  # by number, up to the first unfinished trial
        self._later_lines: dict[int, bytes] = {}  # of finished trials beyond that one
        self._saved_count = 0

    @property
    def cached_count(self) -> int:
        return len(self._lines)

    def read(self, directory: Path) -> list[Trial]:
        if not self._lines:
            self._lines = _read_cache(directory)
            self._saved_count = len(self._lines)
        trials, count = self._parse_cached_trials(), len(self._lines)
        uncached: list[FrozenTrial] = []
        if trials and not self.load(count + count // _SINGLE_LOAD_COST):
            while frozen := self.load(count + len(uncached)):
                uncached.append(frozen)
        else:
            trials, self._lines, self._saved_count = [], [], 0
            uncached = self._storage.get_all_trials(self._study_id, deepcopy=False)
        trials += filter(None, map(self.add, uncached))
        self.save(directory)
        return trials

    def add(self, frozen: FrozenTrial) -> Trial | None:
        """Takes a trial as it is in the database, and returns it unless other code added it."""
        trial = convert_trial(frozen, self._kind) if is_hpo_trial(frozen, self._kind) else None
        if frozen.state.is_finished():
            with contextlib.suppress(ValueError):  # text that is not Unicode stays uncached
                self._later_lines[frozen.number] = _LINE.dump_json(trial, warnings=False)
            while line := self._later_lines.pop(len(self._lines), None):
                self._lines.append(line)
        return trial

    def save(self, directory: Path, min_new_count: int = 20) -> None:
        if len(self._lines) - self._saved_count >= min_new_count and directory.is_dir():
            self._saved_count = len(self._lines)
            with contextlib.suppress(OSError):  # a full or read-only disk costs only time
                write_atomically(directory / CACHE_FILE, b"\n".join([_HEADER, *self._lines]))

    def load(self, number: int) -> FrozenTrial | None:
        try:
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(self._study_id, number)
        except KeyError:
            return None
        return self._storage.get_trial(trial_id)

    def _parse_cached_trials(self) -> list[Trial]:
        """Nothing, unless the database still has the last of them."""
        try:
            entries = [_LINE.validate_json(line) for line in self._lines]
        except ValidationError:
            return []
        if not entries or (last := entries[-1]) is None:
            return []
        stored = self.load(len(entries) - 1)
        if not (stored and stored.state.is_finished() and stored.datetime_start == last.started):
            return []
        return list(filter(None, entries))


def _read_cache(directory: Path) -> list[bytes]:
    try:
        header, *lines = (directory / CACHE_FILE).read_bytes().split(b"\n")
    except OSError:
        return []
    return lines if header == _HEADER else []
