"""A real PostgreSQL server on loopback. Import both fixtures into a conftest.py to use them."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PASSWORD = "s3cret-of-the-tests"


class Server:
    def __init__(self, programs, directory):
        self._programs, self._directory = programs, directory
        self._data = directory / "data"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (directory / "password").write_text(PASSWORD)
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            for path in (directory, directory / "password"):
                shutil.chown(path, self._user)
        login = ("--username=hpo", "--pwfile=password", "--auth=password")
        self._run("initdb", self._data, *login, "--encoding=UTF8", "--no-locale", "--no-sync")

    def _run(self, program, *args):
        argv = [self._programs / program, *args]
        subprocess.run(
            argv, user=self._user, cwd=self._directory, check=True, stdout=subprocess.PIPE
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off -c shared_buffers=16MB"
        self._run("pg_ctl", "start", "-D", self._data, "-l", "log", "-o", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-D", self._data, "-m", mode)

    def url(self, database):
        return f"postgresql://hpo:{PASSWORD}@127.0.0.1:{self.port}/{database}"


def execute(url, statements):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statements)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg", reason="needs the extra `postgres`")
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not installed:
        pytest.skip("needs a PostgreSQL server: apt-get install postgresql")
    with tempfile.TemporaryDirectory() as directory:  # pytest's own are closed to other users
        server = Server(installed[-1].parent, Path(directory))
        server.start()
        yield server
        server.stop("immediate")


@pytest.fixture
def postgres_url(postgres_server, request):
    """The URL of an empty database. An indirect parameter is its encoding."""
    encoding = getattr(request, "param", "UTF8")
    name, admin = f"test_{secrets.token_hex(4)}", postgres_server.url("postgres")
    execute(admin, f"CREATE DATABASE {name} ENCODING {encoding} TEMPLATE template0")
    yield postgres_server.url(name)
    execute(admin, f"DROP DATABASE {name} WITH (FORCE)")
