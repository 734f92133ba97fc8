"""One local worker, as its pool sees it."""

import os
import signal
from collections.abc import Callable, Mapping
from pathlib import Path

import psutil

from hpo.ipc import ChildProcess
from hpo.workers.output import read_output
from hpo.workers.protocol import Event, Lost, WorkerSpec
from hpo.workers.resources import get_worker_environment

MAIN_MODULE = "hpo.workers.local.main"


class WorkerProcess:
    """It is pinned to no core."""

    def __init__(
        self,
        spec: WorkerSpec,
        slot: int,
        thread_count: int,
        scratch_directory: Path,
        on_event: Callable[[Event | None], None],
        start_child: Callable[..., ChildProcess] = ChildProcess,
        gpu_variables: Mapping[str, str] | None = None,
    ) -> None:
        """`on_event` gets each event, in another thread, and None after the last."""
        self.slot = slot  # its index in the pool, which decides its GPU
        path = scratch_directory / f"output-{slot}"
        self._output = path.open("a+b", buffering=0)
        self._output.truncate(0)
        variables = get_worker_environment(thread_count) | dict(gpu_variables or {})
        if spec.remove_temporary_files:  # a worker is killed without notice, and cannot do that
            variables["TMPDIR"] = str(scratch_directory)
        arguments = (str(scratch_directory), str(path), str(slot))
        self._child = start_child(
            MAIN_MODULE, arguments, os.environ | variables, on_event, self._output
        )
        self.send, self.kill = self._child.send, self._child.kill
        self.send(spec)

    @property
    def has_exited(self) -> bool:
        return self._child.process.poll() is not None

    def get_cpu_seconds(self) -> float:
        # On Windows, a virtual environment's Python only launches the real one.
        process = psutil.Process(self._child.process.pid)
        return sum(sum(member.cpu_times()[:2]) for member in (process, *process.children()))

    def close(self) -> Lost:
        """Kills it if it is still running, and describes its end."""
        exit_code = self._child.close()
        with self._output:
            return Lost(f"its worker {_describe_exit(exit_code)}", output=read_output(self._output))


def _describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with code {exit_code}"
    if exit_code == -9:
        return "was killed by signal 9, as happens when memory runs out"
    return f"was killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
