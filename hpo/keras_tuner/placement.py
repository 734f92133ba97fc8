"""Where a search's trials can run."""

import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import keras
import keras_tuner
import tensorflow as tf
from keras_tuner.src.distribute.utils import has_chief_oracle

from hpo.errors import UsageError
from hpo.keras_tuner.execution import SearchCall
from hpo.keras_tuner.launcher import RUNTIME_MODULE, create_local_pool, is_worker
from hpo.keras_tuner.options import WorkerOptions
from hpo.keras_tuner.oracles import is_built_in
from hpo.keras_tuner.state import StateSnapshot
from hpo.keras_tuner.transfer import capture_search, take_snapshot
from hpo.machine import get_available_memory
from hpo.workers.protocol import Pool, WorkerSpec
from hpo.workers.ray.pool import RayPool
from hpo.workers.resources import get_default_worker_count

# These hold a run in a global variable, or patch Keras.
_EXPERIMENT_TRACKERS = ("aim", "clearml", "comet_ml", "mlflow", "neptune", "wandb")
_FILE_CALLBACKS = (
    keras.callbacks.BackupAndRestore,
    keras.callbacks.CSVLogger,
    keras.callbacks.ModelCheckpoint,
)


@dataclass(frozen=True)
class Workers:
    pool: Pool
    description: str
    snapshot: StateSnapshot  # of the search as they got it


def find_reason_for_keras_tuner(tuner: Any) -> str | None:
    """Why KerasTuner's own loop has to run the search."""
    if has_chief_oracle():
        return "KERASTUNER_ORACLE_IP is set"
    if tuner.oracle.multi_worker:
        return "the distribution strategy spans several workers"
    return "the directory is not on a local disk" if "://" in str(tuner.directory) else None


def start_workers(call: SearchCall, options: WorkerOptions, stack: ExitStack) -> Workers | str:
    """The workers, which `stack` closes, or else why the calling process runs the trials."""
    address, max_workers = options.ray_address, _count_remaining_trials(call.tuner.oracle)
    count = options.count or get_default_worker_count()
    count = count if max_workers is None else min(count, max_workers)
    if count == 0 or (count == 1 and not address):
        if options.count == 1:
            return "workers is 1"
        return (
            "max_trials leaves one at most"
            if count == max_workers
            else "only one worker fits this machine"
        )
    snapshot = take_snapshot(call)
    reason = _find_reason_for_caller(call, snapshot, options.is_explicit)
    if reason is None:
        pool = stack.enter_context(closing(RayPool(address) if address else create_local_pool()))
        local_devices = "gpu" if tf.config.get_visible_devices("GPU") else "cpu"
        spec = WorkerSpec(
            f"{RUNTIME_MODULE}:TunerRuntime",
            "ray" if address else local_devices,
            detect_hangs=False,
            remove_temporary_files=bool(address),
        )
        pool.start(options.count if address else count, spec, max_workers)
        if (reason := _share_search(call, snapshot, pool)) is None:
            description = f"on the Ray cluster at {address}" if address else f"in {count} workers"
            return Workers(pool, description, snapshot)
    if address:
        raise UsageError(f"The trials cannot run on Ray, because {reason}.")
    return reason


def _count_remaining_trials(oracle: Any) -> int | None:
    new_count = oracle.remaining_trials()
    return None if new_count is None else max(0, int(new_count)) + len(oracle._retry_queue)


def _find_reason_for_caller(
    call: SearchCall, snapshot: StateSnapshot, is_explicit: bool
) -> str | None:
    """Why the trials have to run in the calling process, as far as is known before they do."""
    tuner, oracle_class = call.tuner, type(call.tuner.oracle)
    if is_worker():
        return "this process is a worker itself"
    if (backend := keras.backend.backend()) != "tensorflow":
        return f"the back end is {backend}"
    if oracle_class.update_trial is not keras_tuner.Oracle.update_trial:
        return f"{oracle_class.__name__} overrides update_trial"
    if is_explicit:
        return None
    if not is_built_in(tuner.oracle):
        return f"{oracle_class.__name__} may expect each trial to end before the next starts"
    if getattr(tuner, "distribution_strategy", None) is not None:
        return "the distribution strategy uses this process's devices"
    if tf.config.get_visible_devices("GPU"):
        return "this process holds the GPU's memory"
    if trackers := [name for name in _EXPERIMENT_TRACKERS if name in sys.modules]:
        return f"{trackers[0]} tracks only this process"
    for callback in keras.tree.flatten(call.kwargs.get("callbacks")):
        if isinstance(callback, _FILE_CALLBACKS):
            return f"every trial's {type(callback).__name__} writes to the same path"
    changed_name = snapshot.predict_change()
    return changed_name and f"the code changes {changed_name}"


def _share_search(call: SearchCall, snapshot: StateSnapshot, pool: Pool) -> str | None:
    """Returns why that is impossible, if it is."""
    payload = capture_search(call, snapshot)
    if payload.pickle_error:
        cause = payload.pickle_error.strip().partition("\n")[0]
        return f"the search cannot be sent to a worker ({cause:.200})"
    if sum(buffer.nbytes for buffer in payload.buffers) > get_available_memory() / 2:
        return "the memory does not hold another copy of the data"
    try:
        pool.share(payload)
    except OSError as error:
        return f"the data cannot be written to the temporary directory ({error.strerror})"
    return None
