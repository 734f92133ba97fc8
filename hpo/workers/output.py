"""What a trial prints, also from native code, captured in a file that survives a crash."""

import os
import sys
from typing import IO

_HEAD_BYTES = 4_000
_TAIL_BYTES = 16_000


def read_output(file: IO[bytes]) -> str:
    """The file's text, or the start and the end of a long one."""
    size = file.seek(0, os.SEEK_END)
    if not size:
        return ""
    file.seek(0)
    content = file.read(_HEAD_BYTES)
    if (omitted := size - _HEAD_BYTES - _TAIL_BYTES) > 0:
        content += f"\n[{omitted:,} bytes omitted]\n".encode()
        file.seek(omitted, os.SEEK_CUR)
    return (content + file.read(_TAIL_BYTES)).decode(errors="backslashreplace")


class OutputCapture:
    """Reads and empties the file, opened for appending, that holds this process's output."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def take(self) -> str:
        for stream in (sys.stdout, sys.stderr):
            if not stream.closed:
                stream.flush()
        if output := read_output(self._file):
            self._file.truncate(0)
        return output
