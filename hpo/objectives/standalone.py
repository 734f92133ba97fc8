"""Training one config outside any study, on the same path as a trial."""

import contextlib
import time
from dataclasses import dataclass

from hpo.data.load import load_dataset
from hpo.data.progress import load_with_progress
from hpo.errors import HpoError, InfeasibleConfigError, UsageError
from hpo.machine import get_cpu_count
from hpo.objectives.adaptation import adapt_layout, choose_metric
from hpo.objectives.backend_choice import choose_backend
from hpo.objectives.keras_runtime import KerasJob, KerasPayload, describe_dataset
from hpo.objectives.specs import get_keras_worker_spec
from hpo.outcome import ModelArtifact
from hpo.study.progress import ProgressReporter, RunStatus
from hpo.training.config import Config
from hpo.training.cost import estimate_cost
from hpo.training.kernels import choose_kernels
from hpo.user_code.files import read_builder
from hpo.workers.batch import Batch, BatchJob
from hpo.workers.dispatcher import TaskDispatcher
from hpo.workers.local.pool import LocalPool

# A further thread pays off for about this much of a step; smaller steps run faster on one.
_STEP_SECONDS_PER_THREAD = 1.2e-3


@dataclass(frozen=True)
class StandaloneResult:
    config: Config  # with its metric and kernels filled in
    validation: float | None
    artifact: ModelArtifact
    seconds: float


def train_config(config: Config, reporter: ProgressReporter) -> StandaloneResult:
    start_time = time.monotonic()
    builder = read_builder(config.model)
    if builder and config.builder and not builder.matches(config.builder):
        reporter.write_note(
            "The builder's code has changed since the config was tuned: scores will differ."
        )
    with contextlib.closing(LocalPool()) as pool:
        previous = config.kernels.backend if config.kernels else None
        backend, notes = choose_backend(config.model, None, previous)
        if backend != previous:
            config = config.model_copy(update={"kernels": None})
        kernels = config.kernels or choose_kernels(config.model, backend=backend)
        pool.start(1, get_keras_worker_spec(kernels))
        data = load_with_progress(
            lambda: load_dataset(config.data, config.fingerprint), reporter.write_note
        )
        metric = choose_metric(config.metric, data.schema)
        if config.metric == "value":
            reporter.write_note(f"The study's metric was a Python function: scores are {metric}.")
        data = adapt_layout(data, config.model, config.training.shift > 0)
        try:
            cost = estimate_cost(config.training, data.metadata)
        except InfeasibleConfigError as error:
            raise UsageError(f"The config does not fit this data: {error}.") from error
        if config.kernels is None:
            threads = max(1, min(get_cpu_count(), int(cost.step / _STEP_SECONDS_PER_THREAD)))
            kernels = choose_kernels(config.model, data.schema.kind == "image", threads, backend)
            pool.start(1, get_keras_worker_spec(kernels))
        for note in describe_dataset(data) + notes:
            reporter.write_note(note)
        if config.fingerprint not in (None, data.fingerprint):
            reporter.write_note(
                "This is not the data that the config was tuned on: scores will differ."
            )
        config = config.model_copy(update={"metric": metric, "kernels": kernels})
        pool.share(KerasPayload(data, builder))
        dispatcher = TaskDispatcher(pool, start_time)

        def report_status() -> bool:
            tasks = list(dispatcher.tasks.values())
            done = tasks[0].done if tasks else 0.0
            reporter.on_status(RunStatus(metric, time.monotonic() - start_time, done, 0, [], tasks))
            return True

        job = BatchJob(KerasJob(config), "training", cost.step, save_model=True)
        [(_, outcome)] = Batch(dispatcher, [job]).run(report_status)
    if outcome.output:
        reporter.write_note(outcome.output.rstrip())
    if outcome.artifact is None:
        raise HpoError(f"Training failed: {outcome.reason}")
    return StandaloneResult(
        config, outcome.validation, outcome.artifact, time.monotonic() - start_time
    )
