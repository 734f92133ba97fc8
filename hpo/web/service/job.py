"""The subprocess that runs one queued study, so that it does not slow the server's reads.

It receives one task from the server, and sends its progress as (kind, content) messages.
"""

import signal
import time
from collections.abc import Callable
from typing import Any

from hpo.data.readers.image_table import IMAGE_ROOT
from hpo.errors import HpoError, UsageError
from hpo.formatting import format_quantity
from hpo.ipc import ParentConnection
from hpo.metrics import StudyMetric
from hpo.runner import RunRequest, run_study
from hpo.settings.study import Settings
from hpo.store.records import Trial
from hpo.study.progress import ProgressReporter, RunStatus

_STATUS_INTERVAL_SECONDS = 0.25
MAX_TRIAL_EVENTS_PER_SECOND = 10


class EventReporter(ProgressReporter):
    """Sends events at a bounded rate, however quickly trials end."""

    def __init__(self, send: Callable[[tuple[str, dict[str, Any]]], None]) -> None:
        self._send = send
        self._last_status_time = self._window_start_time = 0.0
        self._sent_count = self._omitted_count = 0  # of trials, in the current second
        self._omitted_leader: tuple[Trial, StudyMetric] | None = None

    def write_note(self, text: str) -> None:
        self._send(("note", {"text": text}))

    def on_trial_end(self, trial: Trial, metric: StudyMetric, is_leader: bool) -> None:
        self._advance_window()
        if self._sent_count < MAX_TRIAL_EVENTS_PER_SECOND:
            self._sent_count += 1
            self._send_trial(trial, metric, is_leader)
        else:
            self._omitted_count += 1
            self._omitted_leader = (trial, metric) if is_leader else self._omitted_leader

    def flush_omitted_trials(self) -> None:
        """Send the best omitted leader, and a note with the count of the other omitted trials."""
        if self._omitted_leader:
            self._send_trial(*self._omitted_leader, is_leader=True)
        if count := self._omitted_count - bool(self._omitted_leader):
            self.write_note(f"{format_quantity(count, 'more trial')} ended.")
        self._omitted_count, self._omitted_leader = 0, None

    def on_status(self, status: RunStatus) -> None:
        self._advance_window()
        if time.monotonic() - self._last_status_time < _STATUS_INTERVAL_SECONDS:
            return
        self._last_status_time = time.monotonic()
        tasks = [
            {"worker": task.worker, "label": task.label, "done": task.done, "score": task.score}
            for task in status.tasks
        ]
        leaders = [_summarize_trial(trial) for trial in status.leaders]
        self._send(("status", vars(status) | {"tasks": tasks, "leaders": leaders}))

    def _advance_window(self) -> None:
        if time.monotonic() - self._window_start_time >= 1:
            self.flush_omitted_trials()
            self._window_start_time, self._sent_count = time.monotonic(), 0

    def _send_trial(self, trial: Trial, metric: StudyMetric, is_leader: bool) -> None:
        content = {"trial": _summarize_trial(trial), "metric": metric, "leads": is_leader}
        self._send(("trial", content))


def _summarize_trial(trial: Trial) -> dict[str, Any]:
    # It imports Optuna, which is deferred until the workers have started.
    from hpo.report.summary import summarize_trial

    return summarize_trial(trial)


def _handle_sigterm(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal must not abort the cleanup
    raise KeyboardInterrupt


def _run_job(request: RunRequest) -> dict[str, Any]:
    result = run_study(request)
    if result.interrupt:
        raise result.interrupt
    if not result.is_stopped and request.settings.trials != 0:
        from hpo.study.winner import require_winner

        require_winner(result.study, result.trials)
    return {"state": "stopped" if result.is_stopped else "done", "reason": result.reason}


def main() -> None:
    # If the server dies, this process and its workers exit, and the next server resumes the study.
    server = ParentConnection()
    values, space, elapsed_seconds, data_roots = server.inbox.get()
    reporter = EventReporter(server.send)
    start_time = time.monotonic() - time.process_time() - elapsed_seconds
    IMAGE_ROOT.set(data_roots.get_image_root)
    try:
        signal.signal(signal.SIGTERM, _handle_sigterm)
        settings = Settings.model_validate(values)
        outcome = _run_job(RunRequest(settings, reporter, start_time, space))
    except (HpoError, OSError) as error:
        bad_input = isinstance(error, UsageError)
        outcome = {"state": "failed", "reason": str(error), "bad_input": bad_input}
    except KeyboardInterrupt:
        return  # the server sent the signal and records the outcome
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        reporter.flush_omitted_trials()
    server.send(("end", outcome))


if __name__ == "__main__":
    main()
