"""`tuner.search`: choosing where the trials run, and running them there."""

import contextlib
import shlex
from dataclasses import dataclass
from pathlib import Path

from keras_tuner.engine.base_tuner import BaseTuner

from hpo.keras_tuner.execution import SearchCall, TrialExecution, may_win, serialize_model
from hpo.keras_tuner.options import WorkerOptions
from hpo.keras_tuner.placement import Workers, find_reason_for_keras_tuner, start_workers
from hpo.keras_tuner.project import requeue_running_trials, save_atomically
from hpo.keras_tuner.scheduling import Handover, WorkerScheduler
from hpo.keras_tuner.session import Attempt, FitCounter, SearchSession, write_note
from hpo.training.compiled import accelerate_fit

_CALLER = "caller"  # as a worker's name


def run_search(call: SearchCall, options: WorkerOptions) -> None:
    tuner = call.tuner
    if reason := find_reason_for_keras_tuner(tuner):
        write_note(f"KerasTuner schedules the trials, and no study is stored, because {reason}.")
        with accelerate_fit(FitCounter().on_fit):
            BaseTuner.search(tuner, *call.args, **call.kwargs)
        return
    if "verbose" in call.kwargs:
        tuner.oracle.verbose = call.kwargs["verbose"]
    tuner.on_search_begin()
    with contextlib.ExitStack() as stack, contextlib.ExitStack() as pool_stack:
        workers = start_workers(call, options, pool_stack)
        # Only now, so that Optuna is imported while the workers load.
        from hpo.keras_tuner.recording import get_storage_path, open_recorder

        session = SearchSession(tuner, stack.enter_context(open_recorder(tuner)))
        stack.enter_context(save_atomically())
        stack.callback(requeue_running_trials, tuner.oracle)
        has_earlier_trials = bool(tuner.oracle.trials)
        tuner.save()  # KerasTuner reloads a project only if it has this file
        if isinstance(workers, Workers):
            write_note(summary := f"Trials run {workers.description}.")
            handover = WorkerScheduler(session, workers, options).run()
        else:
            handover = Handover(workers)
        pool_stack.close()
        if handover:
            summary = f"Trials run in this process, one at a time, because {handover.reason}."
            write_note(summary)
            _run_in_caller(session, call, handover)
        if session.recorder.study.is_stop_requested():
            write_note("`hpo stop` has ended the search.")
        if has_earlier_trials:
            _restore_winner_model(session)
    tuner.on_search_end()
    storage = shlex.quote(str(get_storage_path(tuner)))
    write_note(f"{summary} {session.fits.describe()} Results: hpo report --storage {storage}")


def _run_in_caller(session: SearchSession, call: SearchCall, handover: Handover) -> None:
    """On the caller's own thread, since Keras keeps its scopes and settings by thread."""
    reason = f"it runs again in the calling process, because {handover.reason}"
    for attempt in handover.attempts:
        _run_attempt(call, session.restart_trial(attempt, reason, _CALLER))
    while not session.is_stop_requested():
        if new_attempt := session.start_trial(_CALLER):
            _run_attempt(call, new_attempt)
        elif session.is_oracle_stopped:
            return


@dataclass(frozen=True)
class _WritingListener:
    """A `TrialListener`. Nothing else writes to the study while a trial runs in this process."""

    attempt: Attempt

    def on_fit(self, reason: str | None) -> None:
        self.attempt.on_fit(reason)

    def on_epoch(self, step: int, score: float) -> bool:
        should_prune = self.attempt.on_epoch(step, score)
        self.attempt.session.recorder.writer.write_due(is_idle=True)
        return should_prune


def _run_attempt(call: SearchCall, attempt: Attempt) -> None:
    session, execution = attempt.session, TrialExecution(call, _WritingListener(attempt))
    execution.run(attempt.trial)
    is_leading = may_win(attempt.trial, call.tuner.oracle.objective, session.get_best_score())
    session.end_trial(attempt, execution.serialize_model() if is_leading else None)
    session.recorder.writer.flush()


def _restore_winner_model(session: SearchSession) -> None:
    """From KerasTuner's checkpoint, if the trial ended just before a kill or under KerasTuner."""
    from hpo.keras_tuner.recording import TRIAL_ID

    tuner, winner = session.tuner, session.recorder.find_winner_without_model()
    if winner is None or not hasattr(tuner, "_get_checkpoint_fname"):
        return
    trial = tuner.oracle.get_trial(winner.user_attrs[TRIAL_ID])
    if Path(tuner._get_checkpoint_fname(trial.trial_id)).exists():
        # The script may have changed its model since, and need not load this one.
        with contextlib.suppress(Exception):
            if model := serialize_model(tuner.load_model(trial)):
                session.recorder.writer.flush()
                session.recorder.save_model(winner, model)
