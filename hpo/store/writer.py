"""Writing a run's trials to the database, in batches and between the workers' messages.

Optuna stores a whole trial in one transaction, but each later change in a transaction of its own.
So a trial is first written when it has finished, or has run long enough to be worth showing.
"""

import contextlib
import copy
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from hpo.outcome import INTERRUPTED_REASON
from hpo.store.errors import retry_on_unavailable
from hpo.store.records import Trial
from hpo.store.study import StoredStudy
from hpo.store.translation import OUTPUT_ATTRIBUTE, build_attributes, convert_trial, is_hpo_trial

_WRITE_DELAY_SECONDS = 0.25  # for a running trial
_INTERLEAVING_LAG_SECONDS = 1.0  # beyond this, writes alternate with the workers' messages
# Beyond either of these, writing takes precedence over the workers.
_MAX_LAG_SECONDS = 10.0
_MAX_UNWRITTEN_STEPS = 200  # of one trial
_TRANSACTIONS_PER_WRITE = 12  # bounds how long one write keeps the workers waiting


@dataclass(eq=False)
class _Entry:
    trial: Trial
    output: str = ""
    due_time: float = math.inf
    is_creation_attempted: bool = False
    trial_id: int = -1
    stored: FrozenTrial | None = None


class TrialWriter:
    def __init__(
        self,
        study: StoredStudy,
        get_snapshot: Callable[[Trial], FrozenTrial],
        on_stored: Callable[[Trial], None],
    ) -> None:
        """`get_snapshot` has a trial's parameters and the attributes that are not hpo's own.

        `on_stored` is called once a finished trial is in the database.
        """
        self._study = study
        self._storage = study.storage
        self._get_snapshot = get_snapshot
        self._on_stored = on_stored
        self._entries: dict[Trial, _Entry] = {}
        self._uncreated: deque[_Entry] = deque()  # the order of creation decides the numbers
        self._changed: dict[_Entry, None] = {}  # created, in the order of their changes
        self._last_created = (-2, -1)  # its id and number

    def add(self, trial: Trial, is_long: bool) -> None:
        due_time = time.monotonic() + (0 if is_long else _WRITE_DELAY_SECONDS)
        self._entries[trial] = _Entry(trial, due_time=due_time)
        self._uncreated.append(self._entries[trial])

    def mark_changed(self, trial: Trial, output: str = "") -> None:
        entry = self._entries[trial]
        entry.output = output
        delay = 0.0 if trial.ending else _WRITE_DELAY_SECONDS
        stored_count = len(entry.stored.intermediate_values) if entry.stored else 0
        if len(trial.curve) - stored_count > _MAX_UNWRITTEN_STEPS:
            delay = -_MAX_LAG_SECONDS
        entry.due_time = min(entry.due_time, time.monotonic() + delay)
        if entry.stored:
            self._changed[entry] = None
        elif delay < 0:  # it cannot be created before the earlier ones
            for earlier in itertools.takewhile(lambda other: other is not entry, self._uncreated):
                earlier.due_time = min(earlier.due_time, entry.due_time)

    def get_wait_seconds(self) -> float:
        """Until the next write is due; negative if it is overdue."""
        entry = self._find_next_entry()
        return entry.due_time - time.monotonic() if entry else math.inf

    def write_due(self, is_idle: bool) -> None:
        """One write if the coordinator `is_idle` or it lags, and all that lag too far behind."""
        if self.get_wait_seconds() <= (0 if is_idle else -_INTERLEAVING_LAG_SECONDS):
            self._write_next()
        while self.get_wait_seconds() <= -_MAX_LAG_SECONDS:
            self._write_next()

    def flush(self, trial: Trial | None = None) -> None:
        """Writes everything, or `trial` and what its number depends on."""
        if trial is None:
            while self._uncreated or self._changed:
                self._write_next()
            return
        entry = self._entries.get(trial)
        while entry and entry.stored is None:
            self._write(self._uncreated[0])
        while entry and entry in self._changed:
            self._write(entry)

    def _find_next_entry(self) -> _Entry | None:
        entries = [*itertools.islice(self._uncreated, 1), *self._changed]
        return min(entries, key=lambda entry: entry.due_time, default=None)

    def _write_next(self) -> None:
        if entry := self._find_next_entry():
            self._write(entry)

    def _write(self, entry: _Entry) -> None:
        target = self._build_frozen_trial(entry)
        if entry.stored is None:
            self._create(entry, target)
            self._uncreated.popleft()
        elif self._update(entry, entry.stored, target):
            del self._changed[entry]
        else:
            return
        entry.due_time = math.inf
        if entry.trial.ending:
            del self._entries[entry.trial]
            reader, target.number = self._study.reader, entry.trial.number
            reader.add(target)
            # The cache is rewritten whole, so the interval grows with it.
            reader.save(self._study.artifacts.directory, max(100, reader.cached_count // 20))
            self._on_stored(entry.trial)

    def _build_frozen_trial(self, entry: _Entry) -> FrozenTrial:
        trial = entry.trial
        frozen = copy.copy(self._get_snapshot(trial))
        frozen.user_attrs = frozen.user_attrs | build_attributes(trial)
        if entry.output:
            frozen.user_attrs[OUTPUT_ATTRIBUTE] = entry.output
        frozen.params, frozen.system_attrs = dict(frozen.params), dict(frozen.system_attrs)
        frozen.intermediate_values = dict(trial.curve)
        frozen.state, frozen.values = TrialState[trial.state], list(trial.values) or None
        frozen.datetime_start, frozen.datetime_complete = trial.started, trial.ended
        return frozen

    @retry_on_unavailable
    def _create(self, entry: _Entry, target: FrozenTrial) -> None:
        self._study.verify_lock()
        with _translate_missing_study(self._study):
            trial_id = self._find_created(entry) if entry.is_creation_attempted else None
            entry.is_creation_attempted = True
            if trial_id is None:
                trial_id = self._storage.create_new_trial(self._study.id, target)
            last_id, last_number = self._last_created
            # Other Optuna code may add trials to the study, but only under ids of their own.
            is_next = trial_id == last_id + 1
            number = (
                last_number + 1 if is_next else self._storage.get_trial_number_from_id(trial_id)
            )
        self._last_created = entry.trial_id, entry.trial.number = trial_id, number
        entry.stored = target

    def _find_created(self, entry: _Entry) -> int | None:
        """The trial's id, if an attempt has committed whose reply was lost."""
        number = self._study.count_trials() - 1
        last = self._study.reader.load(number)
        if last and last.datetime_start == entry.trial.started:
            return self._storage.get_trial_id_from_study_id_trial_number(self._study.id, number)
        return None

    @retry_on_unavailable
    def _update(self, entry: _Entry, stored: FrozenTrial, target: FrozenTrial) -> bool:
        """Returns whether the stored trial has caught up."""
        self._study.verify_lock()
        with _translate_missing_study(self._study):
            transactions = _write_changes(self._study, entry.trial_id, stored, target)
            count = sum(1 for _ in itertools.islice(transactions, _TRANSACTIONS_PER_WRITE))
            return count < _TRANSACTIONS_PER_WRITE
        return True


def _write_changes(
    study: StoredStudy, trial_id: int, stored: FrozenTrial, target: FrozenTrial
) -> Iterator[None]:
    """Makes `stored` equal `target` in the database and in memory, yielding after each change."""
    storage = study.storage
    for name, value in target.params.items():
        if name not in stored.params:
            distribution = target.distributions[name]
            storage.set_trial_param(
                trial_id, name, distribution.to_internal_repr(value), distribution
            )
            stored.params[name] = value
            yield
    for step in sorted(target.intermediate_values.keys() - stored.intermediate_values.keys()):
        storage.set_trial_intermediate_value(trial_id, step, target.intermediate_values[step])
        stored.intermediate_values[step] = target.intermediate_values[step]
        yield
    for old, new, write in (
        (stored.user_attrs, target.user_attrs, storage.set_trial_user_attr),
        (stored.system_attrs, target.system_attrs, storage.set_trial_system_attr),
    ):
        for key, value in new.items():
            if key not in old or (old[key] is not value and old[key] != value):
                write(trial_id, key, value)
                old[key] = value
                yield
    if target.state.is_finished():
        storage.set_trial_state_values(trial_id, target.state, target.values)


@contextlib.contextmanager
def _translate_missing_study(study: StoredStudy) -> Iterator[None]:
    try:
        yield
    except UpdateFinishedTrialError:
        pass  # finished by an attempt whose reply was lost, or by other Optuna code
    except KeyError:
        raise study.create_deleted_error() from None


@retry_on_unavailable
def end_running_trials(study: StoredStudy) -> None:
    """Marks the trials that a killed run left running as interrupted."""
    study.verify_lock()
    storage, kind = study.storage, study.record.kind
    with _translate_missing_study(study):
        for stored in storage.get_all_trials(study.id, False, (TrialState.RUNNING,)):
            if is_hpo_trial(stored, kind):
                trial, target = convert_trial(stored, kind), copy.deepcopy(stored)
                trial.ending, trial.reason = "interrupted", INTERRUPTED_REASON
                target.user_attrs |= build_attributes(trial)
                target.state, target.datetime_complete = TrialState.FAIL, datetime.now()
                trial_id = storage.get_trial_id_from_study_id_trial_number(study.id, stored.number)
                list(_write_changes(study, trial_id, stored, target))
