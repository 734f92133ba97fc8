"""A `Runtime` whose jobs name its own methods. Its workers start without Optuna or TensorFlow."""

import ctypes
import os
import signal
import sys
import time

from hpo.errors import UsageError
from hpo.outcome import Outcome
from hpo.workers.protocol import Call


class ScriptedRuntime:
    gpu_count = 0

    def __init__(self, options, slot):
        self._options = options

    def load(self, payload):
        self._payload = payload

    def run_trial(self, trial, job):
        name, *arguments = job
        return Outcome("finished", other_values=(getattr(self, name)(trial, *arguments),))

    def release_memory(self):
        pass

    def describe_worker(self, trial):
        rows = self._payload["rows"]
        return {
            "pid": os.getpid(),
            "options": self._options,
            "sum": int(rows.sum()),
            "is_writable": rows.flags.writeable,
            "threads": os.environ.get("OMP_NUM_THREADS"),
            "directory": os.getcwd(),  # noqa: PTH109
        }

    def send_calls(self, trial, count):
        """Every tenth call is blocking. Returns the replies."""
        calls = (Call("echo", (index,), is_blocking=index % 10 == 0) for index in range(count))
        return [reply for call in calls if (reply := trial.forward(call)) is not None]

    def catch_error(self, trial):
        try:
            return trial.should_prune()
        except ValueError as error:
            return str(error)

    def echo_reply(self, trial):
        return trial.forward(Call("echo"))

    def report_forever(self, trial):
        while True:
            trial.report(0.0, 0)
            time.sleep(0.02)

    def print_lines(self, trial, text):
        print(f"{text} from Python")
        print(f"{text} as an error", file=sys.stderr)
        os.write(1, f"{text} from native code\n".encode())

    def crash(self, trial):
        print("before the crash")
        trial.report(1.0, 1)
        os.kill(os.getpid(), signal.SIGSEGV)

    def sleep_silently(self, trial):
        time.sleep(600)

    def hold_gil(self, trial):
        print("before the hang")
        trial.report(1.0, 1)
        ctypes.PyDLL(None).sleep(600)

    def raise_fatal_error(self, trial):
        raise UsageError("the payload is invalid")
