"""The payload as a file that all local workers map, so that its arrays are in memory once."""

import mmap
import pickle
from pathlib import Path
from typing import Any

_ALIGNMENT = 64  # TensorFlow adopts only aligned memory


def write_payload(directory: Path, payload: Any) -> None:
    buffers: list[pickle.PickleBuffer] = []
    content = pickle.dumps(payload, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
    spans = []
    with (directory / "buffers").open("wb") as file:
        for buffer in buffers:
            start = file.tell()
            spans.append(slice(start, start + file.write(buffer.raw())))
            file.write(bytes(-file.tell() % _ALIGNMENT))
        file.write(b"\0")  # an empty file cannot be mapped
    (directory / "payload.pickle").write_bytes(pickle.dumps((content, spans)))


def read_payload(directory: Path) -> Any:
    content, spans = pickle.loads((directory / "payload.pickle").read_bytes())
    with (directory / "buffers").open("rb") as file:
        # Copy-on-write, because TensorFlow adopts only writable memory.
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return pickle.loads(content, buffers=[memory[span] for span in spans])
