"""Creates a study in each storage given, and kills the Nth creation at its Nth change."""

import itertools
import os
import signal
import sys

import sqlalchemy

from hpo.store.database import Store
from hpo.store.records import StudyRecord


def create(storage, record, fatal):
    commits, changes = itertools.count(), []

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "before_cursor_execute")
    def note(connection, cursor, statement, *_):
        if statement.split()[0] in ("CREATE", "INSERT") and connection.engine.url.database:
            changes.append(statement)

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "commit")
    def die(_):
        if changes and next(commits) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        changes.clear()

    with Store(storage) as store, store.lock_study("s"):
        store.create("s", record)


if __name__ == "__main__":
    import alembic.migration  # noqa: F401  (once, and not in each child)

    record = StudyRecord.model_validate_json(sys.argv[1])
    for fatal, storage in enumerate(sys.argv[2:]):
        if not os.fork():
            create(storage, record, fatal)
            os._exit(0)
        print(code := os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        if code == 0:
            break
