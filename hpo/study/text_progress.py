"""Progress as plain lines on standard error."""

import contextlib
import sys
import time

from hpo.formatting import format_params
from hpo.metrics import StudyMetric, format_scores
from hpo.store.records import Trial
from hpo.study.progress import ProgressReporter, RunStatus

_STATUS_INTERVAL_SECONDS = 10.0  # since the last line


class TextProgressReporter(ProgressReporter):
    def __init__(self) -> None:
        self._last_line_time = time.monotonic()

    def write_note(self, text: str) -> None:
        self._last_line_time = time.monotonic()
        with contextlib.suppress(OSError):  # a closed terminal or pipe must not end the run
            print(text, file=sys.stderr, flush=True)

    def on_trial_end(self, trial: Trial, metric: StudyMetric, is_leader: bool) -> None:
        line = f"trial {trial.number} {trial.state}"
        if trial.values:
            line += f" {metric} {format_scores(metric, trial.values)}"
        epochs = "" if metric == "value" else f"{trial.epochs_trained:.3g} epochs, "
        line += f" after {epochs}{trial.seconds:.1f} s"
        if is_leader:
            line += f", the new leader: {format_params(trial.params)}"
        if trial.reason and trial.ending != "pruned":
            line += f": {trial.reason}"
        self.write_note(line)

    def on_status(self, status: RunStatus) -> None:
        if time.monotonic() - self._last_line_time > _STATUS_INTERVAL_SECONDS:
            tasks = (
                f"worker {task.worker}: {task.label}" + f" at {task.done:.0%}" * bool(task.done)
                for task in status.tasks
            )
            self.write_note(f"{status.elapsed:.0f} s; {'; '.join(tasks) or 'waiting for workers'}")
