"""What is particular to PostgreSQL: advisory locks, and a server that may restart."""

import contextlib
import hashlib
from collections.abc import Iterator

import sqlalchemy
from optuna.storages import RDBStorage
from sqlalchemy import Connection, text
from sqlalchemy.exc import ArgumentError

from hpo.errors import HpoError, UsageError, require_extra
from hpo.store.backend import Backend, create_locked_error, describe_process
from hpo.store.errors import StorageError, UnavailableError, retry_on_unavailable
from hpo.store.location import Location

# Without these, a connection to a machine that has vanished would hang for hours.
_TIMEOUTS = {"connect_timeout": "10", "keepalives_idle": "30", "tcp_user_timeout": "60000"}
# SQLSTATE: a lost connection, a deadlock, too many clients, a lock's timeout, a shutdown.
_TRANSIENT_STATES = ("08", "40", "53300", "55P03", "57P")
# A character outside the database's encoding; a text too long, which SQL_ASCII counts in bytes.
_ENCODING_STATES = ("22P05", "22001")
_OWNER = text("""
    SELECT coalesce(application_name, '') FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = :key
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
""")


class PostgresBackend(Backend):
    def __init__(self, location: Location) -> None:
        require_extra("postgres", "psycopg")
        super().__init__(location)
        # The default is the database's encoding, and under SQL_ASCII psycopg returns bytes.
        session = {"application_name": describe_process(), "client_encoding": "UTF8"}
        query = {**_TIMEOUTS, **location.url.query, **session}
        self._url = location.url.set(drivername="postgresql+psycopg", query=query)
        self._has_connected = False  # until then, a failure means a wrong URL and is not retried
        self._lock_connections: dict[str, Connection] = {}
        try:
            self._engine = self.create_engine().execution_options(isolation_level="AUTOCOMMIT")
        except ArgumentError as error:
            raise self._create_usage_error(error) from error

    @retry_on_unavailable
    def connect(self) -> RDBStorage | None:
        with self._engine.connect() as connection:
            schema = self._read_schema_revision(connection)
        self._has_connected = True
        return self._open_storage(self._url, schema, pool_pre_ping=True) if schema else None

    @retry_on_unavailable
    def prepare(self) -> None:
        with self._open_session() as connection:  # two runs may meet on an empty database
            connection.execute(text("SELECT pg_advisory_lock(:key)"), {"key": _get_lock_key("")})
            if connection.scalar(text("SHOW transaction_read_only")) == "on":
                raise self._create_usage_error("it is read-only")
            if self._read_schema_revision(connection) is None:
                self._open_storage(self._url, None).engine.dispose()

    def create_engine(self) -> sqlalchemy.Engine:
        return self._instrument_engine(sqlalchemy.create_engine(self._url, pool_pre_ping=True))

    def close(self) -> None:
        self._engine.dispose()

    def _translate_error(self, error: BaseException) -> HpoError:
        import psycopg

        reason, state = _get_first_line(error), getattr(error, "sqlstate", None)
        if state in _ENCODING_STATES:
            return UsageError(
                f"The database cannot store a name: {reason}. "
                "Choose another name, or create the database with ENCODING 'UTF8'."
            )
        if not self._has_connected or state == "42501":  # a missing privilege
            return self._create_usage_error(reason)
        if (
            state.startswith(_TRANSIENT_STATES)
            if state
            else isinstance(error, psycopg.OperationalError)
        ):
            return UnavailableError(f"Cannot reach {self.location}: {reason}.")
        return StorageError(f"{self.location} failed: {reason}.")

    @contextlib.contextmanager
    def _open_session(self) -> Iterator[Connection]:
        connection = self._engine.connect()
        try:
            yield connection
        finally:
            _close_session(connection)

    @contextlib.contextmanager
    def lock_study(self, study: str) -> Iterator[None]:
        self._lock_connections[study] = retry_on_unavailable(self._acquire_lock)(study)
        try:
            yield
        finally:
            _close_session(self._lock_connections.pop(study))

    def _acquire_lock(self, study: str) -> Connection:
        connection, key = self._engine.connect(), {"key": _get_lock_key(study)}
        try:
            # If this machine vanishes, the server frees the study within about a minute.
            connection.exec_driver_sql(
                "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10;"
                "SET tcp_keepalives_count = 3"
            )
            for _ in range(10):  # the server takes a moment to notice that a run was killed
                if connection.scalar(text("SELECT pg_try_advisory_lock(:key)"), key):
                    return connection
                connection.exec_driver_sql("SELECT pg_sleep(0.05)")
            raise create_locked_error(study, connection.scalar(_OWNER, key))
        except BaseException:
            _close_session(connection)
            raise

    def renew_lock(self, study: str) -> bool:
        if (connection := self._lock_connections.get(study)) is None:
            return False
        if not connection.closed:
            with contextlib.suppress(UnavailableError):
                connection.exec_driver_sql("SELECT 1")
                return False
            _close_session(connection)
        self._lock_connections[study] = self._acquire_lock(study)
        return True

    @retry_on_unavailable
    def is_locked(self, study: str) -> bool:
        with self._engine.connect() as connection:
            return connection.scalar(_OWNER, {"key": _get_lock_key(study)}) is not None


def _get_lock_key(study: str) -> int:
    return int.from_bytes(hashlib.sha256(f"hpo:{study}".encode()).digest()[:8]) >> 1


def _close_session(connection: Connection) -> None:
    """Ends the session and so its locks, which `close` would take back into the pool."""
    if connection.closed:
        return
    if not connection.invalidated:
        with contextlib.suppress(StorageError):  # frees them before, not soon after, we return
            connection.exec_driver_sql("SELECT pg_advisory_unlock_all()")
    connection.invalidate()
    connection.close()


def _get_first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
