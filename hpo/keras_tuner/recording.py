"""A search as an hpo study. The oracle decides what runs; the study is the record of it."""

import contextlib
import io
import itertools
import math
import re
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from keras_tuner.engine import hyperparameters
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    check_distribution_compatibility,
)
from optuna.trial import FrozenTrial, TrialState, create_trial

from hpo.formatting import to_json_value
from hpo.keras_tuner.project import ENDED_STATUSES
from hpo.metrics import Direction
from hpo.outcome import INTERRUPTED_REASON, Ending, ModelArtifact
from hpo.search.ranking import rank_trials
from hpo.settings.data import NOT_A_FILE
from hpo.settings.study import Settings
from hpo.store.artifacts import get_model_name
from hpo.store.database import Store, silence_optuna
from hpo.store.records import StudyRecord, Trial
from hpo.store.study import StoredStudy, create_directory_name
from hpo.store.translation import is_reserved_attribute
from hpo.store.writer import TrialWriter, end_running_trials
from hpo.study.post_search import KEPT_MODEL_COUNT
from hpo.study.resuming import get_versions, merge_records
from hpo.workers.output import read_output

TRIAL_ID = "trial_id"  # the user attribute that holds KerasTuner's


@contextlib.contextmanager
def open_recorder(tuner: Any) -> Iterator[StudyRecorder]:
    """Locks the project's study, and brings it up to date with the oracle."""
    name = str(tuner.project_name)
    with Store(str(get_storage_path(tuner))) as store, store.lock_study(name):
        recorder = StudyRecorder(_open_study(store, name, tuner.oracle), tuner.oracle)
        try:
            recorder.import_ended_trials()
            yield recorder
        finally:
            recorder.close()


def get_storage_path(tuner: Any) -> Path:
    return Path(tuner.project_dir, "hpo.db").absolute()


def _open_study(store: Store, name: str, oracle: Any) -> StoredStudy:
    direction: Direction = "maximize" if oracle.objective.direction == "max" else "minimize"
    settings = Settings(study=name, objective=NOT_A_FILE, direction=(direction,))
    record = StudyRecord(
        kind="function",
        directory=create_directory_name(name),
        directions=(direction,),
        settings=settings.dump_given(),
        versions=get_versions("keras-tuner"),
        last_run=time.time(),
    )
    if study := store.find(name):
        trial_ids = {
            trial.user_attrs[TRIAL_ID] for trial in study.read_trials() if trial.is_counted
        }
        if study.record.directions == record.directions and trial_ids <= oracle.trials.keys():
            study.save_record(merge_records(record, study.record))
            study.request_stop(False)
            end_running_trials(study)
            return study
        store.delete_locked(name)  # it records another search than the oracle's
    study = store.create(name, record)
    with silence_optuna():
        study.optuna.set_metric_names([oracle.objective.name])
    return study


class StudyRecorder:
    """Each attempt at one of KerasTuner's trials is a trial of the study."""

    def __init__(self, study: StoredStudy, oracle: Any) -> None:
        self.study = study
        self.writer = TrialWriter(study, self._get_snapshot, lambda trial: None)
        self._oracle = oracle
        self._trials = study.read_trials()
        self._next_number = study.count_trials()
        self._distributions: dict[str, BaseDistribution] = {}  # the last under each name
        for frozen in study.read_optuna_trials():
            self._distributions |= frozen.distributions
        self._last_attempts = {trial.user_attrs.get(TRIAL_ID): trial for trial in self._trials}
        self._snapshots: dict[Trial, FrozenTrial] = {}

    def import_ended_trials(self) -> None:
        """Those that ended just before a kill, or under KerasTuner itself."""
        for trial_id, source in self._oracle.trials.items():
            last = self._last_attempts.get(trial_id)
            if source.status in ENDED_STATUSES and (not last or last.ending == "interrupted"):
                self.end_trial(self.start_trial(source, worker=""), source)

    def start_trial(self, source: Any, worker: str) -> Trial:
        last = self._last_attempts.get(source.trial_id)
        trial = Trial(self._next_number, {}, "sampler", worker, started=datetime.now())
        trial.retry_of = last.number if last else None
        self._next_number += 1
        self._last_attempts[source.trial_id] = trial
        self._trials.append(trial)
        self._describe_trial(trial, source)
        self.writer.add(trial, is_long=False)
        return trial

    def add_epoch(self, trial: Trial, source: Any, step: int, score: float) -> None:
        if step == 1:  # by now it has declared its hyperparameters
            self._describe_trial(trial, source)
        trial.curve[source.hyperparameters.values.get("tuner/initial_epoch", 0) + step] = score
        self.writer.mark_changed(trial)

    def end_trial(
        self, trial: Trial, source: Any, model: bytes | None = None, output: str = ""
    ) -> None:
        """`source` has been through the oracle's `end_trial`."""
        if model:  # before the trial is complete, so that a winner always has its model
            self.writer.flush(trial)
            self.save_model(trial, model)
        self._describe_trial(trial, source)
        ending: Ending = "error"
        reason = ""
        if source.status == "COMPLETED":
            is_pruned = source.trial_id in getattr(self._oracle, "pruned_ids", ())
            ending, trial.validation = "pruned" if is_pruned else "finished", float(source.score)
        elif source.score is not None and math.isnan(source.score):
            reason = "the objective is NaN"
        else:
            reason = _find_error_line(source.message or "")
            output = output or source.message or ""
        self._finish_trial(trial, ending, reason, output)
        if model:
            leaders = rank_trials(self.study.record.directions, self._trials)[:KEPT_MODEL_COUNT]
            self.study.keep_only_models(leader.number for leader in leaders)

    def interrupt_trial(
        self, trial: Trial, reason: str = INTERRUPTED_REASON, output: str = ""
    ) -> None:
        self._finish_trial(trial, "interrupted", reason, output)

    def save_model(self, trial: Trial, model: bytes) -> None:
        self.study.save_model(trial.number, ModelArtifact(model, b"", None, None))

    def find_winner_without_model(self) -> Trial | None:
        leaders = rank_trials(self.study.record.directions, self._trials)
        has_model = not leaders or self.study.artifacts.find(get_model_name(leaders[0].number))
        return None if has_model else leaders[0]

    def close(self) -> None:
        for trial in self._trials:
            if trial.ending is None:
                self.interrupt_trial(trial)
        self.writer.flush()
        self.study.reader.save(self.study.artifacts.directory)

    def _finish_trial(self, trial: Trial, ending: Ending, reason: str, output: str) -> None:
        trial.ending, trial.reason, trial.ended = ending, reason, datetime.now()
        trial.seconds = round((trial.ended - (trial.started or trial.ended)).total_seconds(), 3)
        self.writer.mark_changed(trial, read_output(io.BytesIO(output.encode(errors="replace"))))

    def _get_snapshot(self, trial: Trial) -> FrozenTrial:
        return self._snapshots[trial]

    def _describe_trial(self, trial: Trial, source: Any) -> None:
        chosen, params, distributions = source.hyperparameters, {}, {}
        for hp in chosen.space:
            if hp.name in chosen.values and chosen.is_active(hp):
                value = to_json_value(chosen.values[hp.name])
                distribution = _create_distribution(hp, value)
                name = self._register_distribution(hp.name, distribution)
                params[name], distributions[name] = value, distribution
        names = {hp.name for hp in chosen.space}
        attributes = {name: value for name, value in chosen.values.items() if name not in names}
        for name in source.metrics.metrics:
            if not is_reserved_attribute(name):
                attributes[name] = source.metrics.get_history(name)[-1].value[-1]
        trial.params = params
        trial.user_attrs = to_json_value(attributes | {TRIAL_ID: source.trial_id})
        self._snapshots[trial] = create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions=distributions,
            user_attrs=trial.user_attrs,
        )

    def _register_distribution(self, name: str, distribution: BaseDistribution) -> str:
        """Optuna allows a name one set of choices, so another set gets a numbered name."""
        for candidate in itertools.chain([name], (f"{name}#{n}" for n in itertools.count(2))):
            with contextlib.suppress(ValueError):
                known = self._distributions.setdefault(candidate, distribution)
                check_distribution_compatibility(known, distribution)
                break
        return candidate


def _create_distribution(hp: Any, value: Any) -> BaseDistribution:
    """It includes `value`, since a default need not lie in the range or on a step."""
    if not isinstance(hp, hyperparameters.Int | hyperparameters.Float):
        choices = to_json_value(list(hp.values))
        return CategoricalDistribution(choices if value in choices else [*choices, value])
    low, high = min(hp.min_value, value), max(hp.max_value, value)
    is_integer = isinstance(hp, hyperparameters.Int) and isinstance(value, int)
    distribution_class = IntDistribution if is_integer else FloatDistribution
    return distribution_class(low, high, log=hp.sampling == "log" and low > 0)


def _find_error_line(message: str) -> str:
    """In a traceback, the first line of the last exception's text."""
    last_traceback = message.rpartition("Traceback (most recent call last):\n")[2]
    match = re.search(r"^\S.*", last_traceback, re.MULTILINE)
    return match[0][:1000] if match else ""
