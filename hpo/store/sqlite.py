"""What is particular to SQLite: the file, its journal and its locks."""

import contextlib
import hashlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy
from filelock import FileLock, Timeout
from optuna.storages import RDBStorage
from sqlalchemy.pool import ConnectionPoolEntry

from hpo.errors import HpoError
from hpo.store.backend import Backend, create_locked_error, describe_process
from hpo.store.errors import StorageError, UnavailableError, retry_on_unavailable
from hpo.store.location import Location

# SQLite ignores Ctrl-C while it waits for a lock, so `retry_on_unavailable` does the long waits.
_BUSY_SECONDS = 0.4
_INDEX_CREATION_ERRORS = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR)


class _LocklessConnection(sqlite3.Connection):
    """Reads without locks. It would not notice a writer, so it serves one transaction only."""


class SqliteBackend(Backend):
    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._file = location.file
        self._lock_directory = self._file.with_name(f".{self._file.name}.locks")

    @retry_on_unavailable
    def connect(self) -> RDBStorage | None:
        schema = self._read_stored_revision()
        return (
            self._open_storage(self.location.url, schema, creator=self._connect_file)
            if schema
            else None
        )

    def _read_stored_revision(self) -> str | None:
        if not self._file.exists():
            return None
        if self._file.stat().st_size == 1:  # which SQLite would take for empty, and overwrite
            raise self._create_usage_error("file is not a database")
        engine = sqlalchemy.create_engine(
            "sqlite://", creator=self._connect_file, poolclass=sqlalchemy.NullPool
        )
        with self._instrument_engine(engine).connect() as connection:
            return self._read_schema_revision(connection)

    @retry_on_unavailable
    def prepare(self) -> None:
        if self._file.exists() and not os.access(self._file, os.W_OK):
            raise self._create_usage_error("it is read-only")
        try:
            self._lock_directory.mkdir(parents=True, exist_ok=True)
            with FileLock(
                self._lock_directory / "setup.lock"
            ):  # two runs may meet on an empty database
                self._create_tables()
        except OSError as error:
            raise self._create_usage_error(error.strerror) from error
        except sqlite3.Error as error:
            raise self._translate_error(error) from error

    def _create_tables(self) -> None:
        schema = self._read_stored_revision()
        with contextlib.closing(sqlite3.connect(self._file, timeout=_BUSY_SECONDS)) as file:
            if not file.execute("SELECT * FROM sqlite_master").fetchall():
                # Optuna commits table by table; a copy arrives whole or not at all.
                blank = RDBStorage("sqlite://", skip_compatibility_check=True)
                with blank.engine.connect() as source:
                    source.connection.backup(file, progress=_raise_if_locked)
                blank.engine.dispose()
            elif schema is None:  # other Optuna code began it
                self._open_storage(
                    self.location.url, None, creator=self._connect_file
                ).engine.dispose()
            # Write-ahead logging keeps readers and the writer from blocking each other.
            file.execute("PRAGMA journal_mode=WAL")

    def create_engine(self) -> sqlalchemy.Engine:
        engine = sqlalchemy.create_engine(self.location.url, creator=lambda: self._connect_file(60))
        return self._instrument_engine(engine)

    def _connect_file(self, timeout: float = _BUSY_SECONDS) -> sqlite3.Connection:
        log = self._file.with_name(f"{self._file.name}-wal")
        # Reading a read-only file in the usual way leaves read-only files that block later runs.
        if os.access(self._file, os.W_OK) or log.exists():
            try:
                # With a write-ahead log, NORMAL survives any crash, and a power cut whole.
                return self._open_connection("mode=rw", "synchronous=NORMAL", timeout)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in _INDEX_CREATION_ERRORS:
                    raise
        # A full or read-only disk has no space for the log's shared index. Nobody can be writing
        # then, so it is safe to read without locks, with that index in memory.
        if log.exists() and log.stat().st_size:
            unlocked = "win32-none" if os.name == "nt" else "unix-none"
            return self._open_connection(
                f"mode=ro&vfs={unlocked}", "locking_mode=EXCLUSIVE", timeout
            )
        return self._open_connection("mode=ro&immutable=1", "query_only=ON", timeout)

    def _open_connection(self, options: str, pragma: str, timeout: float) -> sqlite3.Connection:
        uri = f"{self._file.as_uri()}?{options}"
        kind = sqlite3.Connection if options == "mode=rw" else _LocklessConnection
        connection = sqlite3.connect(
            uri, timeout=timeout, check_same_thread=False, factory=kind, uri=True
        )
        try:
            connection.execute(f"PRAGMA {pragma}")
            connection.execute("PRAGMA schema_version").fetchall()  # the first real read
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _instrument_engine(self, engine: sqlalchemy.Engine) -> sqlalchemy.Engine:
        sqlalchemy.event.listen(engine, "checkin", _close_if_lockless)
        return super()._instrument_engine(engine)

    def _translate_error(self, error: BaseException) -> HpoError:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return UnavailableError(f"Another program has locked {self._file}.")
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR | sqlite3.SQLITE_READONLY:
                return StorageError(
                    f"Cannot write to {self._file}: {error}. "
                    "Is the disk full or read-only? What was stored before is safe."
                )
        return self._create_usage_error(error)

    @contextlib.contextmanager
    def lock_study(self, study: str) -> Iterator[None]:
        lock, owner = (
            FileLock(self._get_lock_file(study)),
            self._get_lock_file(study).with_suffix(".owner"),
        )
        try:
            lock.acquire(timeout=0.5)  # outlasts a probe by `is_locked`
        except Timeout:
            raise create_locked_error(
                study, owner.read_text("utf-8") if owner.exists() else None
            ) from None
        try:
            with contextlib.suppress(OSError):  # optional, and impossible on a full disk
                owner.write_text(describe_process(), "utf-8")
            yield
        finally:
            lock.release()

    def is_locked(self, study: str) -> bool:
        if not self._get_lock_file(study).exists():
            return False
        try:
            with FileLock(self._get_lock_file(study)).acquire(timeout=0.03, poll_interval=0.005):
                return False  # the short wait distinguishes a run from another probe
        except OSError as error:  # on a read-only disk nothing can be running
            return isinstance(error, Timeout)

    def _get_lock_file(self, study: str) -> Path:
        return self._lock_directory / f"{hashlib.sha256(study.encode()).hexdigest()[:24]}.lock"


def _close_if_lockless(connection: object, entry: ConnectionPoolEntry) -> None:
    if isinstance(connection, _LocklessConnection):
        entry.close()


def _raise_if_locked(status: int, remaining: int, total: int) -> None:
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise UnavailableError("Another program has locked the database.")
