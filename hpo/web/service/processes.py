"""The server's child processes, which send it (kind, content) messages."""

import os
from queue import SimpleQueue
from typing import Any

from hpo.ipc import ChildProcess

type Inbox = SimpleQueue[tuple[str, Any] | None]  # None follows the last message


def spawn_process(module: str) -> tuple[ChildProcess, Inbox]:
    inbox: Inbox = SimpleQueue()
    environment = {key: value for key, value in os.environ.items() if key != "HPO_TOKEN"}
    return ChildProcess(module, (), environment, inbox.put), inbox
