"""Pickled messages between a process and its child, over the child's standard input and output."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, cast


def _read_messages(pipe: IO[bytes], on_message: Callable[[Any], None]) -> None:
    """Returns when the other process has closed the pipe, which it does by exiting."""
    with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            on_message(pickle.load(pipe))


def _write_message(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


class ChildProcess:
    """Runs `module` in a fresh interpreter, so the caller needs no `__main__` guard."""

    def __init__(
        self,
        module: str,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        on_message: Callable[[Any], None],
        stderr: IO[bytes] | None = None,
    ) -> None:
        """`on_message` gets each message, in another thread, and None after the last."""
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=environment,
            start_new_session=True,  # the parent alone handles Ctrl-C
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the same on Windows
        )
        self._input = cast(IO[bytes], self.process.stdin)
        threading.Thread(target=self._listen, args=(on_message,), daemon=True).start()

    def send(self, message: Any) -> None:
        """A dead child raises nothing here: it is reported through `on_message`."""
        with contextlib.suppress(OSError):
            _write_message(self._input, message)

    def kill(self) -> None:
        """Also kills the processes that the child has started."""
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()

    def close(self) -> int:
        """Kills the child if it is still running, and returns its exit code."""
        self.kill()
        exit_code = self.process.wait()
        # Only now: a running child interprets a closed pipe as its parent's death.
        with contextlib.suppress(OSError):
            self._input.close()
        return exit_code

    def _listen(self, on_message: Callable[[Any], None]) -> None:
        try:
            _read_messages(cast(IO[bytes], self.process.stdout), on_message)
        finally:
            on_message(None)


class ParentConnection:
    """The child's end. Its standard output then goes to standard error, and its input is empty."""

    def __init__(self, on_parent_exit: Callable[[], None] = lambda: None) -> None:
        """When the parent dies, this process calls `on_parent_exit` and exits at once."""
        self._on_parent_exit = on_parent_exit
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: Any) -> None:
        try:
            _write_message(self._output, message)
        except OSError:
            self._exit()

    def _listen(self) -> None:
        try:
            _read_messages(self._input, self.inbox.put)
        finally:
            self._exit()

    def _exit(self) -> None:
        try:
            self._on_parent_exit()
        finally:
            os._exit(1)
