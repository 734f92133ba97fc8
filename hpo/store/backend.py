"""What SQLite and PostgreSQL have in common: Optuna's tables, and errors that a user can read."""

import abc
import contextlib
import os
import socket
from collections.abc import Iterator
from typing import Any

import sqlalchemy
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage
from sqlalchemy.engine import Engine, ExceptionContext
from sqlalchemy.exc import DBAPIError, IntegrityError

from hpo.errors import HpoError, UsageError
from hpo.store.location import Location

_OPTUNA_TABLES = {"studies", "trials", "version_info"}


class Backend(abc.ABC):
    def __init__(self, location: Location) -> None:
        self.location = location

    @abc.abstractmethod
    def connect(self) -> RDBStorage | None:
        """Optuna's storage if there is one. Changes nothing, and refuses anything else."""

    @abc.abstractmethod
    def prepare(self) -> None:
        """Makes the storage ready for writing. Safe beside other processes, and against a kill."""

    @abc.abstractmethod
    def create_engine(self) -> Engine: ...

    @abc.abstractmethod
    def lock_study(self, study: str) -> contextlib.AbstractContextManager[None]:
        """The right to write to a study, which ends with the process."""

    @abc.abstractmethod
    def is_locked(self, study: str) -> bool: ...

    def renew_lock(self, study: str) -> bool:
        """Acquires a lock again if it was lost, and returns whether it was."""
        return False

    def close(self) -> None:  # noqa: B027
        """Ends the backend's own connections."""

    @abc.abstractmethod
    def _translate_error(self, error: BaseException) -> HpoError:
        """The driver's error, for the user."""

    def _instrument_engine(self, engine: Engine) -> Engine:
        """Whoever uses `engine` gets hpo's errors, which Optuna lets through as they are."""

        def translate(context: ExceptionContext) -> None:
            error = context.sqlalchemy_exception
            expected = context.is_pre_ping or isinstance(error, IntegrityError)
            if isinstance(error, DBAPIError) and not expected:
                raise self._translate_error(context.original_exception)

        sqlalchemy.event.listen(engine, "handle_error", translate)
        return engine

    def _create_usage_error(self, reason: object) -> UsageError:
        return UsageError(f"Cannot use {self.location} as storage: {str(reason).rstrip('.')}.")

    def _read_schema_revision(self, connection: sqlalchemy.Connection) -> str | None:
        """The revision of Optuna's tables, once they are all there."""
        tables = set(sqlalchemy.inspect(connection).get_table_names())
        # A server's database may be shared, as long as the names do not clash.
        conflicts = (
            tables if self.location.is_file else tables & {*_OPTUNA_TABLES, "alembic_version"}
        )
        if conflicts and not tables >= _OPTUNA_TABLES:
            raise self._create_usage_error("it holds another program's tables")
        if "alembic_version" not in tables:
            return None
        revision: str | None = connection.exec_driver_sql("SELECT * FROM alembic_version").scalar()
        return revision

    def _open_storage(
        self, url: sqlalchemy.URL, schema: str | None, **engine_options: Any
    ) -> RDBStorage:
        """Without a `schema`, creates what is missing of the tables."""
        template = url.render_as_string(hide_password=False).replace("{", "{{").replace("}", "}}")
        with self._translate_optuna_errors():
            storage = RDBStorage(template, engine_options, skip_table_creation=schema is not None)
        # Inserts a trial's rows together at the commit, and does not reload them afterwards.
        storage.scoped_session.remove()
        storage.scoped_session.configure(autoflush=False, expire_on_commit=False)
        self._instrument_engine(storage.engine)
        return storage

    @contextlib.contextmanager
    def _translate_optuna_errors(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, StorageInternalError) as error:
            cause = error if isinstance(error, DBAPIError) else error.__cause__
            raise self._translate_error(getattr(cause, "orig", error)) from error
        except RuntimeError as error:  # the tables of another version of Optuna
            raise self._create_usage_error(error) from error


def describe_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def create_locked_error(study: str, owner: str | None) -> HpoError:
    return HpoError(f"The study {study!r} is being run by {owner or 'another process'}.")
