"""Running `hpo` as a user does."""

import json
import os
import subprocess
import sys
import time

TIMEOUT_SECONDS = 120  # seconds; only a hang should ever reach it


class Command:
    def __init__(self, directory):
        self.directory = directory
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("HPO_")}

    def start(self, *args, **options):
        piped = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [sys.executable, "-m", "hpo", *map(str, args)]
        return subprocess.Popen(
            argv, cwd=self.directory, env=self.env, text=True, **piped | options
        )

    def __call__(self, *args, code=0):
        """Runs to the end, and checks the exit code and that no traceback was shown."""
        with self.start(*args) as process:
            try:
                stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
            finally:
                process.kill()
        assert process.returncode == code, stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(args, code, stdout, stderr)

    def json(self, *args):
        return json.loads(self(*args, "--json").stdout)


def wait_until(condition):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition did not hold before the timeout"
        time.sleep(0.05)
    return value


def run_without_hpo(directory, code):
    """What `code` prints where little more than Keras is installed."""
    hidden = ("hpo", "IPython", "jax", "matplotlib", "pandas", "scipy", "sklearn")
    blocked = f"import runpy, sys; sys.modules.update(dict.fromkeys({hidden}))\n{code}"
    # Collecting TensorFlow's objects, as it loads and at the exit, would take a third of the time.
    quick = f"import gc; gc.disable()\n{blocked}\ngc.freeze()"
    done = subprocess.run(
        [sys.executable, "-c", quick],
        cwd=directory,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
