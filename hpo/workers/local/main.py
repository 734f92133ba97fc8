"""The program that a local worker runs."""

import functools
import os
import shutil
import signal
import sys
from pathlib import Path

from hpo.ipc import ParentConnection
from hpo.workers.local.payload import read_payload
from hpo.workers.output import OutputCapture
from hpo.workers.worker import create_runtime, report_failure, serve_trials


def _clean_up(scratch_directory: str) -> None:
    """After the coordinator's death: its files, and the processes that a trial has started."""
    shutil.rmtree(scratch_directory, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)


def main(scratch_directory: str, output_file: str, slot: str) -> None:
    channel = ParentConnection(functools.partial(_clean_up, scratch_directory))
    try:
        runtime = create_runtime(channel.inbox.get(), int(slot))
        payload = read_payload(channel.inbox.get())
        with Path(output_file).open("a+b", buffering=0) as file:
            serve_trials(channel, runtime, payload, OutputCapture(file).take)
    except Exception as error:
        report_failure(channel.send, error)
    finally:
        os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
