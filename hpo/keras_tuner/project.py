"""KerasTuner's own files in DIRECTORY/PROJECT_NAME, kept consistent through a kill."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

from keras_tuner.src import utils

from hpo.files import write_atomically

ENDED_STATUSES = ("COMPLETED", "FAILED")


@contextlib.contextmanager
def save_atomically() -> Iterator[None]:
    """KerasTuner overwrites its JSON files in place, and cannot reload half of one."""

    def save_json(path: str, content: Any) -> str:
        text = json.dumps(content)
        write_atomically(Path(path), text.encode())
        return text

    with mock.patch.object(utils, "save_json", save_json):
        yield


def repair_oracle(oracle: Any) -> None:
    """After a reload. A kill may fall between a trial's file and the oracle's, written next."""
    oracle.trials = {key: oracle.trials[key] for key in oracle.start_order if key in oracle.trials}
    queued = [trial for key, trial in oracle.trials.items() if key in oracle._retry_queue]
    for trial in queued:
        if trial.status in ENDED_STATUSES and trial.trial_id not in oracle.end_order:
            oracle.end_order.append(trial.trial_id)
            oracle.update_space(trial.hyperparameters)
            oracle._record_values(trial)
    oracle._retry_queue = [
        trial.trial_id for trial in reversed(queued) if trial.status not in ENDED_STATUSES
    ]


def requeue_running_trials(oracle: Any) -> None:
    """So that the next `search` on this oracle runs them first, as it would after a reload."""
    for trial in reversed(oracle.ongoing_trials.values()):
        if trial.trial_id not in (*oracle.end_order, *oracle._retry_queue):
            oracle._retry_queue.append(trial.trial_id)
    oracle.ongoing_trials.clear()


def read_trial_files(tuner: Any, trial_id: str) -> dict[str, bytes]:
    """By their paths within the project's directory, for a machine that does not share it."""
    paths = Path(tuner.get_trial_dir(trial_id)).rglob("*")
    root = tuner.project_dir
    return {
        path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.is_file()
    }


def write_trial_files(tuner: Any, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        write_atomically(Path(tuner.project_dir, name), content)
