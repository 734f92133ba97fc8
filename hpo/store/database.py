"""The studies in one storage."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import optuna
from optuna.storages import RDBStorage
from sqlalchemy import Engine, text

from hpo.documents import format_unknown_name
from hpo.errors import UsageError
from hpo.files import expand_path
from hpo.store.artifacts import ArtifactStore
from hpo.store.backend import Backend
from hpo.store.errors import NewerFormatError, UnreadableStudyError, retry_on_unavailable
from hpo.store.location import locate_storage
from hpo.store.ownership import get_owner_id
from hpo.store.postgres import PostgresBackend
from hpo.store.records import StudyRecord
from hpo.store.sqlite import SqliteBackend
from hpo.store.study import RECORD, StoredStudy, is_hpo_study

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_RENAME = text("UPDATE studies SET study_name = :new_name WHERE study_name = :name")


class Store:
    """Opening one creates nothing; `lock_study` and `get_engine` do."""

    def __init__(self, storage: str | None = None, models: str | None = None) -> None:
        self.location = locate_storage(storage)
        self._models = expand_path(models).resolve() if models else None
        backend_class = SqliteBackend if self.location.is_file else PostgresBackend
        self._backend: Backend = backend_class(self.location)
        self._storage = self._backend.connect()
        self._engine: Engine | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections. A study that is used again opens new ones."""
        if self._storage:
            self._storage.remove_session()
            self._storage.engine.dispose()
        if self._engine:
            self._engine.dispose()
        self._backend.close()

    def _connect(self) -> RDBStorage | None:
        self._storage = self._storage or self._backend.connect()  # it may have been created since
        return self._storage

    @property
    def storage(self) -> RDBStorage:
        if storage := self._connect():
            return storage
        raise self._create_empty_error()

    def _create_empty_error(self) -> UsageError:
        return UsageError(f"No studies in {self.location} yet. Start one with `hpo run`.")

    def get_engine(self) -> Engine:
        """For tables beside Optuna's. Creates the storage if necessary.

        It raises `StorageError` or `UsageError` in place of SQLAlchemy's, except IntegrityError.
        """
        if self._engine is None:
            self._backend.prepare()
            self._engine = self._backend.create_engine()
        return self._engine

    @retry_on_unavailable
    def list_names(self, include_foreign: bool = False) -> list[str]:
        """hpo's studies, the one last run first; then any of plain Optuna's, newest first."""
        studies = self.storage.get_all_studies() if self._connect() else []
        own = [study for study in studies if is_hpo_study(study.user_attrs)]
        own.sort(key=lambda study: _get_last_run(study.user_attrs[RECORD]), reverse=True)
        foreign = [study for study in reversed(studies) if not is_hpo_study(study.user_attrs)]
        return [study.study_name for study in own + foreign * include_foreign]

    @retry_on_unavailable
    def find(self, name: str, include_foreign: bool = False) -> StoredStudy | None:
        attributes = self._read_attributes(name)
        if attributes is None or not (include_foreign or is_hpo_study(attributes)):
            return None
        return StoredStudy(self._backend, self.storage, name, self._models)

    def _is_storable(self, name: str) -> bool:
        return not _SURROGATE.search(name) and (self.location.is_file or "\0" not in name)

    def _read_attributes(self, name: str) -> dict[str, Any] | None:
        if not self._is_storable(name) or not self._connect():
            return None
        try:
            return self.storage.get_study_user_attrs(self.storage.get_study_id_from_name(name))
        except KeyError:
            return None

    def open(self, name: str | None = None, include_foreign: bool = True) -> StoredStudy:
        """The study of that name, or the one last run. Plain Optuna's studies are for reading."""
        if name is not None and (study := self.find(name, include_foreign)):
            return study
        if name is not None and self.find(name, include_foreign=True):
            raise UsageError(f"The study {name!r} was not created by hpo, which only reads it.")
        if not (names := self.list_names(include_foreign)):
            raise self._create_empty_error()
        if name is None:
            return self.open(names[0])
        raise UsageError(f"{self.location}: {format_unknown_name('study', name, names)}.")

    @contextlib.contextmanager
    def lock_study(self, name: str) -> Iterator[None]:
        """Makes this process the only writer of a study, which need not exist yet."""
        if not self._is_storable(name):
            raise UsageError(f"A study cannot be called {name!r}: name it with --study.")
        self.close()  # earlier connections may be read-only
        self._backend.prepare()
        with self._backend.lock_study(name):
            yield

    @retry_on_unavailable
    def renew_lock(self, name: str) -> None:
        """For a long-held lock without a study: a restart of PostgreSQL releases every lock."""
        self._backend.renew_lock(name)

    def is_running(self, name: str) -> bool:
        return self._is_storable(name) and self._backend.is_locked(name)

    def create(self, name: str, record: StudyRecord) -> StoredStudy:
        root = self._models or self.location.models
        artifacts = ArtifactStore(root / record.directory, {})
        artifacts.create_directory()
        artifacts.remove_directory()  # so that a refusal or a kill before the record leaves none
        self._create(name, record.model_copy(update={"models": self.location.get_pointer(root)}))
        artifacts.write_owner(get_owner_id(self.location, artifacts.directory))
        return self.open(name)

    @retry_on_unavailable
    def _create(self, name: str, record: StudyRecord) -> None:
        with silence_optuna():
            study = optuna.create_study(
                storage=self.storage,
                study_name=name,
                directions=record.directions,
                sampler=optuna.samplers.RandomSampler(),
                load_if_exists=True,
            )
            # A run that is killed just here leaves an empty study without a record.
            is_used = study.trials or (study.user_attrs and not is_hpo_study(study.user_attrs))
            directions = tuple(direction.name.lower() for direction in study.directions)
            if is_used or directions != record.directions:
                raise UsageError(
                    f"The study {name!r} was not created by hpo: choose another name with "
                    "--study. --from starts from its best configs."
                )
            if record.metric != "value":
                study.set_metric_names([record.metric])
        study.set_user_attr(RECORD, record.model_dump(mode="json"))

    def rename(self, name: str, new_name: str) -> None:
        """Renames one of hpo's studies that is not running. Its ID, trials and models stay."""
        self.open(name, include_foreign=False)
        if self._read_attributes(new_name) is not None:
            raise UsageError(f"A study called {new_name!r} exists already.")
        # Optuna can only copy a study, which is not atomic and detaches its trials' notes.
        with self.lock_study(name), self.lock_study(new_name), self.get_engine().begin() as session:
            session.execute(_RENAME, {"name": name, "new_name": new_name})

    def delete(self, name: str, keep_artifacts: bool = False) -> Path | None:
        """Removes a study that is not running. Returns its directory if that stays."""
        self.find_deletable(name)
        with self.lock_study(name):
            return self.delete_locked(name, keep_artifacts)

    def delete_locked(self, name: str, keep_artifacts: bool = False) -> Path | None:
        """`delete`, for the holder of the study's lock."""
        study = self.find_deletable(name)
        removes_artifacts = study is not None and not keep_artifacts and study.owns_artifacts()
        with contextlib.suppress(KeyError):  # deleted by an attempt whose reply was lost
            retry_on_unavailable(optuna.delete_study)(study_name=name, storage=self.storage)
        if study and removes_artifacts:
            study.artifacts.remove_directory()
        return study.artifacts.directory if study and not removes_artifacts else None

    def find_deletable(self, name: str) -> StoredStudy | None:
        """The study, or None if its record is damaged. Raises unless hpo may delete it."""
        try:
            return self.open(name, include_foreign=False)
        except NewerFormatError:
            raise
        except UnreadableStudyError:
            return None


def _get_last_run(record: dict[str, Any]) -> float:
    timestamp = record.get("last_run")
    return timestamp if isinstance(timestamp, int | float) else 0


@contextlib.contextmanager
def silence_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
