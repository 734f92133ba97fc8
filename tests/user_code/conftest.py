import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


class Project:
    """A user's directory."""

    def __init__(self, directory):
        self.directory = directory

    def write_files(self, files):
        for name, source in files.items():
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / name).write_text(textwrap.dedent(source))

    def edit_file(self, name, old, new):
        source = (self.directory / name).read_text()
        assert old in source
        (self.directory / name).write_text(source.replace(old, new))

    def run_python(self, *arguments, stdin=None, cwd=None, **environment):
        process = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd or self.directory,
            env=os.environ | {"PYTHONPATH": str(REPOSITORY)} | environment,
            input=stdin,
            capture_output=True,
            timeout=120,
        )
        assert process.returncode == 0, process.stderr.decode()
        return process.stdout.decode().strip()

    def run_worker(self, pickled_code, statements="print(function(None))"):
        """Loads a pickled `UserCode` in a process that has another working directory."""
        program = (
            "import pickle, sys\n"
            "from hpo.user_code.loading import load_function\n"
            "function = load_function(pickle.load(sys.stdin.buffer))\n"
        ) + textwrap.dedent(statements)
        return self.run_python(
            "-P", "-c", program, "--worker-flag", stdin=pickled_code, cwd=self.directory.parent
        )


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return Project(tmp_path / "project")
