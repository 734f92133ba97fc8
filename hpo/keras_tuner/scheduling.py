"""Running a search's trials on a pool of workers."""

import contextlib
import logging
import pickle
import random
import re
import sys
import time
import zlib
from dataclasses import dataclass, field
from typing import Any

import keras_tuner

from hpo.errors import HpoError
from hpo.keras_tuner.messages import TrialJob, TrialResult
from hpo.keras_tuner.options import WorkerOptions
from hpo.keras_tuner.placement import Workers
from hpo.keras_tuner.project import read_trial_files, write_trial_files
from hpo.keras_tuner.session import Attempt, SearchSession, write_note
from hpo.keras_tuner.state import find_added_attribute
from hpo.outcome import Outcome
from hpo.user_code.ownership import is_user_function
from hpo.workers.dispatcher import Task, TaskDispatcher
from hpo.workers.protocol import Call, TrialRequest

_HOOKS = ("pre_create_trial", "on_trial_begin", "on_trial_end")
_TICK_SECONDS = 0.1
_TRIALS_PER_UNDECLARED_TRIAL = 4
_OVERWRITTEN_LINE = re.compile(r"^.*\r(?!\n)", re.MULTILINE)  # of a progress bar


@dataclass(frozen=True)
class Handover:
    """Why the search continues in the calling process, and the trials to run there first."""

    reason: str
    attempts: list[Attempt] = field(default_factory=list)


@dataclass
class _RunningTrial:
    attempt: Attempt
    is_declared: bool = False
    result: TrialResult | None = None


class WorkerScheduler:
    """A `TaskListener`."""

    def __init__(self, session: SearchSession, workers: Workers, options: WorkerOptions) -> None:
        self._session = session
        self._dispatcher = TaskDispatcher(workers.pool, time.monotonic())
        self._is_remote = options.ray_address is not None
        self._allow_changes = options.is_explicit
        # These hooks run here, and the workers would not see what they change.
        hooks = (getattr(session.tuner, name) for name in _HOOKS)
        has_hooks = any(is_user_function(getattr(hook, "__func__", hook)) for hook in hooks)
        self._hook_snapshot = workers.snapshot if has_hooks else None
        self._running: dict[Task, _RunningTrial] = {}
        self._waiting: list[Attempt] = []  # started, and without a worker
        self._lost_ids: set[str] = set()
        self._file_owners: dict[str, str] = {}  # trial ids by path
        self._caller_reason: str | None = None
        self._is_stalled = self._has_noted_change = False
        # A script that seeds Python's generator, as `set_random_seed` does, seeds its trials.
        self._seed = zlib.crc32(repr(random.getstate()).encode())

    def run(self) -> Handover | None:
        session, writer = self._session, self._session.recorder.writer
        while not (self._caller_reason or session.is_stop_requested()):
            self._start_trials()
            if self._is_stalled and session.is_oracle_stopped and not self._running:
                return None
            had_events = self._process_events(min(_TICK_SECONDS, writer.get_wait_seconds()))
            writer.write_due(is_idle=not had_events)
        if self._caller_reason is None:
            return None
        attempts = [*self._waiting, *(running.attempt for running in self._running.values())]
        return Handover(self._caller_reason, sorted(attempts, key=lambda item: item.record.number))

    def _process_events(self, timeout: float) -> bool:
        try:
            return self._dispatcher.process_events(max(0.0, timeout))
        except HpoError as error:
            if self._is_remote or self._dispatcher.startup_seconds:
                raise
            text = str(error).rstrip(".")  # no worker has started
            self._caller_reason = text[0].lower() + text[1:]
            return True

    def _start_trials(self) -> None:
        while self._dispatcher.idle_workers and not self._caller_reason:
            if not self._waiting:
                if self._must_wait():
                    return
                attempt = self._session.start_trial(self._dispatcher.idle_workers[0])
                self._is_stalled = attempt is None
                if attempt is None:
                    return
                self._waiting.append(attempt)
                snapshot = self._hook_snapshot
                if snapshot and (
                    name := snapshot.find_change() or find_added_attribute(attempt.trial)
                ):
                    self._handle_change(f"a hook of the tuner changes {name}")
            if not self._caller_reason:
                self._assign_attempt(self._waiting.pop(0))

    def _must_wait(self) -> bool:
        """Building a model may add hyperparameters, which the next trial is to sample."""
        undeclared_count = sum(not running.is_declared for running in self._running.values())
        is_undeclared = undeclared_count > len(self._running) // _TRIALS_PER_UNDECLARED_TRIAL
        return is_undeclared or (self._is_stalled and bool(self._running))

    def _assign_attempt(self, attempt: Attempt) -> None:
        session, trial, record = self._session, attempt.trial, attempt.record
        parent_id = trial.hyperparameters.values.get("tuner/trial_id")  # Hyperband continues it
        seed_text = (
            f"{self._seed}/{trial.trial_id}/{session.tuner.oracle._run_times[trial.trial_id]}"
        )
        job = TrialJob(
            trial_state=trial.get_state(),
            seed=zlib.crc32(seed_text.encode()) >> 1,
            best_score=session.get_best_score(),
            may_be_pruned=session.may_prune,
            files=read_trial_files(session.tuner, parent_id)
            if self._is_remote and parent_id
            else {},
        )
        task = Task(TrialRequest(record.number, job), self)
        self._running[task] = _RunningTrial(attempt)
        self._dispatcher.assign(task)
        record.worker = task.worker

    def on_trial_call(self, task: Task, call: Call) -> Any:
        running = self._running[task]
        match call.name:
            case "declare":
                self._add_hyperparameters(running.attempt.trial, *call.args)
                running.is_declared, self._is_stalled = True, False
            case "fit":
                running.attempt.on_fit(*call.args)
            case "epoch":
                return running.attempt.on_epoch(*call.args)
            case "change":
                self._handle_change(f"a trial changes {call.args[0]}")
            case "claim":
                trial_id = running.attempt.trial.trial_id
                if self._file_owners.setdefault(call.args[0], trial_id) != trial_id:
                    self._handle_change(f"several trials overwrite {call.args[0]}")
                return self._caller_reason
            case "end":
                running.result = pickle.loads(call.args[0])
        return None

    def _add_hyperparameters(self, trial: Any, config: dict[str, Any]) -> None:
        oracle = self._session.tuner.oracle
        trial.hyperparameters = keras_tuner.HyperParameters.from_config(config)
        with contextlib.suppress(RuntimeError):  # `end_trial` raises it, under allow_new_entries
            oracle.update_space(trial.hyperparameters)
        oracle._record_values(trial)

    def on_trial_progress(self, task: Task) -> Outcome | None:
        return None

    def should_save_model(self, task: Task, validation: float | None) -> bool:
        return False  # the job has told the worker

    def on_trial_end(self, task: Task, outcome: Outcome) -> None:
        running, self._is_stalled = self._running.pop(task), False
        attempt, result = running.attempt, running.result
        if result is None:
            self._handle_loss(attempt, outcome)
            return
        if result.changed_name:
            self._handle_change(f"a trial changes {result.changed_name}")
        self._caller_reason = self._caller_reason or result.caller_reason
        if self._caller_reason:
            self._waiting.append(attempt)
            return
        output = _replay_output(result, outcome.output)
        if result.error:
            raise result.error.restore()
        write_trial_files(self._session.tuner, result.files)
        attempt.trial.set_state(result.trial_state)
        self._session.end_trial(attempt, result.model, output)

    def _handle_change(self, description: str) -> None:
        if not self._allow_changes:
            self._caller_reason = self._caller_reason or description
        elif not self._has_noted_change:
            self._has_noted_change = True
            write_note(f"Warning: {description}. Only workers=1 has KerasTuner's result then.")

    def _handle_loss(self, attempt: Attempt, outcome: Outcome) -> None:
        """A trial that loses its worker runs once more, and then counts as an error."""
        session, trial = self._session, attempt.trial
        write_note(f"Trial {trial.trial_id} did not finish: {outcome.reason}.")
        if outcome.ending == "interrupted" or trial.trial_id not in self._lost_ids:
            if outcome.ending != "interrupted":
                self._lost_ids.add(trial.trial_id)
            self._waiting.append(session.restart_trial(attempt, outcome.reason, "", outcome.output))
        else:
            trial.status, trial.message = "INVALID", outcome.reason
            session.end_trial(attempt, None, outcome.output)


def _replay_output(result: TrialResult, native_output: str) -> str:
    """Prints and logs what the trial did, in one piece. Returns the printed text."""
    stdout, stderr = _OVERWRITTEN_LINE.sub("", result.stdout), result.stderr + native_output
    print(stdout, end="", flush=True)
    print(stderr, end="", file=sys.stderr, flush=True)
    for record in result.log_records:
        logging.getLogger(record.name).handle(record)
    return re.sub(r"\x1b\[[0-9;]*m", "", stdout + stderr)
