"""Constructs the components of a running service."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpo.errors import HpoError, UsageError
from hpo.machine import get_cpu_count
from hpo.settings.study import Settings
from hpo.store.database import Store, silence_optuna
from hpo.web.service.allowlist import read_allowlist
from hpo.web.service.catalog import Catalog
from hpo.web.service.events import EventLog
from hpo.web.service.queue import JobQueue
from hpo.web.service.redaction import Redactor
from hpo.web.service.runner import SERVER_LOCK_NAME, JobRunner
from hpo.web.service.uploads import UploadStore
from hpo.web.service.validation import RequestValidator
from hpo.workers.resources import get_default_worker_count


@dataclass(frozen=True)
class ServiceOptions:
    """The options of `hpo serve`."""

    settings: Settings  # only storage, models, ray and workers are used
    data_directory: Path | None
    builders: Sequence[str]
    objectives: Sequence[str]
    max_upload: int
    upload_quota: int


@dataclass(frozen=True)
class Service:
    store: Store
    queue: JobQueue
    uploads: UploadStore
    validator: RequestValidator
    catalog: Catalog
    event_log: EventLog
    runner: JobRunner
    redactor: Redactor
    closing: threading.Event = field(default_factory=threading.Event)


@contextlib.contextmanager
def open_service(options: ServiceOptions) -> Iterator[Service]:
    settings, allowlist = options.settings, read_allowlist(options.builders, options.objectives)
    with (
        Store(settings.storage, settings.models) as store,
        silence_optuna(),
        contextlib.ExitStack() as stack,
    ):
        try:
            stack.enter_context(store.lock_study(SERVER_LOCK_NAME))
        except HpoError as error:
            if isinstance(error, UsageError) or not store.is_running(SERVER_LOCK_NAME):
                raise
            raise HpoError(f"Another `hpo serve` is using {store.location}.") from None
        models_directory = Path(settings.models or store.location.models).resolve()
        uploads = UploadStore(
            models_directory, options.data_directory, options.max_upload, options.upload_quota
        )
        redactor = Redactor(uploads.roots)
        redactor.add_private_directories(
            [models_directory, *uploads.roots[1:], *allowlist.list_directories()]
        )
        queue, event_log = JobQueue(store.get_engine()), EventLog()
        catalog = stack.enter_context(contextlib.closing(Catalog(store, queue, redactor)))
        operator_settings = settings.model_dump(include={"storage", "models", "ray", "workers"})
        machine_limit = None if settings.ray else max(get_cpu_count(), get_default_worker_count())
        validator = RequestValidator(store, uploads, allowlist, settings.workers or machine_limit)
        runner = JobRunner(
            queue,
            store,
            event_log,
            operator_settings,
            uploads.data_roots,
            catalog.invalidate,
            validator.authorize_request,
        )
        with runner.run_in_background():
            yield Service(store, queue, uploads, validator, catalog, event_log, runner, redactor)
