"""One call of `search`: the life of its trials, wherever they run."""

import itertools
import sys
import time
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from unittest import mock

from keras_tuner.src.engine.metrics_tracking import MetricsTracker

from hpo.keras_tuner.auto_oracle import AutoSearchOracle

if TYPE_CHECKING:
    from hpo.keras_tuner.recording import StudyRecorder
    from hpo.store.records import Trial

_STOP_CHECK_SECONDS = 0.5


def write_note(text: str) -> None:
    print(f"hpo: {text}", file=sys.stderr, flush=True)


class FitCounter(Counter[str | None]):
    """How often each loop has run, by the reason that `accelerate_fit` gave."""

    def on_fit(self, reason: str | None) -> None:
        if reason not in self:
            write_note(f"Training with {_describe_loop(reason)}.")
        self[reason] += 1

    def describe(self) -> str:
        parts = (f"{count} with {_describe_loop(reason)}" for reason, count in self.items())
        return f"Calls of fit: {'; '.join(parts) or 'none'}."


def _describe_loop(reason: str | None) -> str:
    return "the fused loop" if reason is None else f"Keras' own loop, because of {reason}"


@dataclass(eq=False)
class Attempt:
    """A `TrialListener`. A retry is another attempt at the same trial."""

    session: SearchSession
    trial: Any  # KerasTuner's
    record: Trial  # the study's

    def on_fit(self, reason: str | None) -> None:
        self.session.fits.on_fit(reason)

    def on_epoch(self, step: int, score: float) -> bool:
        session = self.session
        session.recorder.add_epoch(self.record, self.trial, step, score)
        if not session.may_prune:
            return False
        return bool(session.tuner.oracle.report_epoch(self.trial.trial_id, step, score))


class SearchSession:
    def __init__(self, tuner: Any, recorder: StudyRecorder) -> None:
        self.tuner = tuner
        self.recorder = recorder
        self.fits = FitCounter()
        self.may_prune = isinstance(tuner.oracle, AutoSearchOracle)
        self.is_oracle_stopped = False  # at the last request for a trial
        self._stop_check_time = 0.0

    def get_best_score(self) -> float | None:
        """Not by `get_best_trials`, which fails on a trial that is complete and not yet scored."""
        oracle = self.tuner.oracle
        completed = (trial for trial in oracle.trials.values() if trial.status == "COMPLETED")
        scores = [float(trial.score) for trial in completed if trial.score is not None]
        return (max if oracle.objective.direction == "max" else min)(scores, default=None)

    def is_stop_requested(self) -> bool:
        """By `hpo stop`."""
        if time.monotonic() - self._stop_check_time < _STOP_CHECK_SECONDS:
            return False
        if self.recorder.study.is_stop_requested():
            return True
        self._stop_check_time = time.monotonic()
        return False

    def start_trial(self, worker: str) -> Attempt | None:
        """None if the oracle has no trial for now."""
        tuner, ongoing = self.tuner, self.tuner.oracle.ongoing_trials
        numbered_ids = (f"{tuner.tuner_id}-{number}" for number in itertools.count(1))
        tuner_id = next(
            key for key in itertools.chain([tuner.tuner_id], numbered_ids) if key not in ongoing
        )
        tuner.pre_create_trial()
        trial = tuner.oracle.create_trial(tuner_id)
        self.is_oracle_stopped = trial.status == "STOPPED"
        if trial.status in ("STOPPED", "IDLE"):
            return None
        trial.metrics, trial.score = MetricsTracker(), None  # an earlier attempt's would count
        tuner.on_trial_begin(trial)
        return Attempt(self, trial, self.recorder.start_trial(trial, worker))

    def restart_trial(
        self, attempt: Attempt, reason: str, worker: str, output: str = ""
    ) -> Attempt:
        """For an attempt that the oracle is not to count."""
        self.recorder.interrupt_trial(attempt.record, reason, output)
        return Attempt(self, attempt.trial, self.recorder.start_trial(attempt.trial, worker))

    def end_trial(self, attempt: Attempt, model: bytes | None, output: str = "") -> None:
        oracle = self.tuner.oracle
        # The oracle counts failures in the order of their ends, and failures end soonest.
        with mock.patch.object(oracle, "max_consecutive_failed_trials", -1):
            self.tuner.on_trial_end(attempt.trial)
        self.recorder.end_trial(attempt.record, attempt.trial, model, output)
        self._check_failures(attempt.trial)

    def _check_failures(self, trial: Any) -> None:
        oracle = self.tuner.oracle
        limit = oracle.max_consecutive_failed_trials
        if trial.status != "FAILED" or not limit:
            return
        runs = itertools.groupby(oracle.trials.values(), lambda other: other.status == "FAILED")
        failures = next(run for _, group in runs if trial in (run := list(group)))
        if len(failures) >= limit:
            raise RuntimeError(
                f"Number of consecutive failures exceeded the limit of {limit}.\n"
                + (failures[-1].message or "")
            )
