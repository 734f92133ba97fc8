"""Summarizes data in a subprocess, so that loading it can neither slow nor crash the server."""

import contextlib
import queue
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpo.data.load import list_columns
from hpo.data.readers.image_table import IMAGE_ROOT
from hpo.data.summary import DatasetSummary, summarize_dataset
from hpo.errors import HpoError
from hpo.ipc import ParentConnection
from hpo.settings.data import BUILT_IN_DATA, DataSource
from hpo.web.service.data_roots import DataRoots
from hpo.web.service.processes import spawn_process

_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class DataInspection:
    """It has neither `summary` nor `error` for a table whose label is not chosen yet."""

    columns: tuple[str, ...] = ()
    summary: DatasetSummary | None = None
    error: str | None = None


def inspect_data(source: DataSource, data_roots: DataRoots) -> DataInspection:
    child, inbox = spawn_process("hpo.web.service.inspection")
    fields: dict[str, Any] = {}
    with contextlib.closing(child):
        child.send((source, data_roots))
        try:
            while (message := inbox.get(timeout=_TIMEOUT_SECONDS)) and message[0] != "end":
                fields[message[0]] = message[1]
        except queue.Empty:
            fields["error"] = f"Reading the data took more than {_TIMEOUT_SECONDS} s."
        else:
            if message is None:
                fields["error"] = "The process that read the data crashed; see the server's log."
    return DataInspection(**fields)


def main() -> None:
    server = ParentConnection()
    source, data_roots = server.inbox.get()
    IMAGE_ROOT.set(data_roots.get_image_root)
    try:
        is_built_in = source.data in BUILT_IN_DATA
        columns = () if is_built_in else tuple(list_columns(Path(source.data), source))
        server.send(("columns", columns))
        if source.label or not columns:
            server.send(("summary", summarize_dataset(source)))
    except (HpoError, OSError) as error:
        server.send(("error", str(error)))
    server.send(("end", None))


if __name__ == "__main__":
    main()
