"""A search's trials, as a worker runs them."""

import contextlib
import functools
import gc
import logging.handlers
import os
import queue
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import keras
import tensorflow as tf
import threadpoolctl
from keras_tuner.engine.trial import Trial

from hpo.errors import HpoError
from hpo.keras_tuner.execution import SearchCall, TrialExecution, may_win
from hpo.keras_tuner.messages import RemoteError, TrialJob, TrialResult, is_scalar
from hpo.keras_tuner.project import read_trial_files, write_trial_files
from hpo.keras_tuner.state import StateSnapshot, find_added_attribute
from hpo.keras_tuner.transfer import list_loggers, take_snapshot
from hpo.keras_tuner.worker_oracle import CallerRequiredError
from hpo.keras_tuner.write_guard import WriteGuard
from hpo.outcome import Outcome
from hpo.training.runtime import assign_gpu
from hpo.user_code.loading import load_function
from hpo.user_code.snapshot import UserCode
from hpo.workers.protocol import Call
from hpo.workers.proxy import TrialCancelledError, TrialProxy

# A trial that has not called `fit` declares its hyperparameters after one of these delays.
_DECLARATION_SECONDS = 1.0
_WARM_DECLARATION_SECONDS = 0.1  # once a trial in this worker has ended without that call


class TunerRuntime:
    """A `Runtime`."""

    gpu_count = 0
    _call: SearchCall
    _snapshot: StateSnapshot

    def __init__(self, devices: Literal["cpu", "gpu", "ray"], slot: int) -> None:
        self._is_remote = devices == "ray"  # which has assigned the devices already
        self._declaration_seconds = _DECLARATION_SECONDS
        self._write_guard = WriteGuard()
        self._log_records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
        # A forked worker loaded its libraries before it had these variables.
        thread_count = int(os.environ["TF_NUM_INTRAOP_THREADS"])
        tf.config.threading.set_intra_op_parallelism_threads(thread_count)
        tf.config.threading.set_inter_op_parallelism_threads(thread_count)
        threadpoolctl.threadpool_limits(thread_count)
        if devices == "gpu":
            assign_gpu(tf.config, slot)
        elif devices == "cpu":  # the script may have hidden its GPUs
            tf.config.set_visible_devices([], "GPU")
        tf.constant(0)  # sets up the devices, whose notices are no trial's output

    def load(self, payload: UserCode) -> None:
        sys.argv = list(payload.argv)
        try:
            self._call = load_function(payload)()
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).strip().partition('\n')[0]:.200}"
            raise HpoError(f"A worker cannot load the search ({cause})") from None
        if self._is_remote:
            self._call.tuner.directory = tempfile.mkdtemp()
        for logger in list_loggers():  # the calling process has the script's handlers
            logger.handlers, logger.propagate = [], True
        logging.root.addHandler(logging.handlers.QueueHandler(self._log_records))
        self._snapshot = take_snapshot(self._call)
        gc.freeze()

    def run_trial(self, trial: TrialProxy, job: TrialJob) -> Outcome:
        result = TrialResult()
        try:
            with _capture_stream(result, "stdout"), _capture_stream(result, "stderr"):
                self._execute_job(trial, job, result)
        except TrialCancelledError:
            raise
        except CallerRequiredError as error:
            result.caller_reason = str(error)
        except BaseException as error:
            result.error = RemoteError.capture(error)
        result.changed_name = result.changed_name or self._snapshot.find_change()
        for _ in range(self._log_records.qsize()):
            result.log_records.append(_convert_record(self._log_records.get()))
        trial.forward(Call("end", (result.serialize(),), is_blocking=False))
        return Outcome("finished")

    def _execute_job(self, proxy: TrialProxy, job: TrialJob, result: TrialResult) -> None:
        tuner, trial = self._call.tuner, Trial.from_state(job.trial_state)
        tuner.oracle.start_trial(trial)
        write_trial_files(tuner, job.files)
        keras.utils.set_random_seed(job.seed)
        reporter = _Reporter(
            proxy, trial, job.may_be_pruned, self._declaration_seconds, self._snapshot
        )
        execution = TrialExecution(self._call, reporter)
        own_directory = Path(tuner.get_trial_dir(trial.trial_id)).absolute()
        self._write_guard.on_write = functools.partial(_claim_file, proxy, own_directory)
        try:
            execution.run(trial)
        finally:
            self._write_guard.on_write = None
            reporter.close()
        is_warm = trial.status == "COMPLETED" and not reporter.has_fit
        self._declaration_seconds = _WARM_DECLARATION_SECONDS if is_warm else _DECLARATION_SECONDS
        result.trial_state = trial.get_state()
        if may_win(trial, tuner.oracle.objective, job.best_score):
            result.model = execution.serialize_model()
        result.changed_name = find_added_attribute(trial)
        if self._is_remote:
            result.files = read_trial_files(tuner, trial.trial_id)
            shutil.rmtree(tuner.project_dir)

    def release_memory(self) -> None:
        pass  # KerasTuner collects garbage before each model


def _claim_file(proxy: TrialProxy, own_directory: Path, path: Path) -> None:
    if not path.is_relative_to(own_directory) and (
        reason := proxy.forward(Call("claim", (str(path),)))
    ):
        raise CallerRequiredError(reason)


@contextlib.contextmanager
def _capture_stream(result: TrialResult, name: Literal["stdout", "stderr"]) -> Iterator[None]:
    """In a real file, since code may ask a stream for its `buffer` or its `fileno`."""
    redirect = contextlib.redirect_stdout if name == "stdout" else contextlib.redirect_stderr
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", errors="replace") as file:
        try:
            with redirect(file):
                yield
        finally:
            file.seek(0)
            setattr(result, name, file.read())


def _convert_record(record: logging.LogRecord) -> logging.LogRecord:
    """`extra` may hold objects that the calling process cannot unpickle."""
    fields: dict[str, Any] = {
        name: value if is_scalar(value) else str(value) for name, value in vars(record).items()
    }
    return logging.makeLogRecord(fields)


class _Reporter:
    """A `TrialListener`. It declares the trial's hyperparameters as soon as it starts to train."""

    def __init__(
        self,
        proxy: TrialProxy,
        trial: Any,
        may_be_pruned: bool,
        delay: float,
        snapshot: StateSnapshot,
    ) -> None:
        self._snapshot = snapshot
        self.has_fit = False
        self._proxy = proxy
        self._trial = trial
        self._may_be_pruned = may_be_pruned
        self._timer = threading.Timer(delay, self._declare_space)
        self._timer.start()

    def on_fit(self, reason: str | None) -> None:
        self.has_fit = True
        self._timer.cancel()
        self._declare_space()
        if name := self._snapshot.find_change():  # now, so that no training is wasted
            self._proxy.forward(Call("change", (name,), is_blocking=False))
        self._proxy.forward(Call("fit", (reason,), is_blocking=False))

    def on_epoch(self, step: int, score: float) -> bool:
        call = Call("epoch", (step, score), is_blocking=self._may_be_pruned)
        return bool(self._proxy.forward(call))

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()

    def _declare_space(self) -> None:
        config = self._trial.hyperparameters.get_config()
        self._proxy.forward(Call("declare", (config,), is_blocking=False))
