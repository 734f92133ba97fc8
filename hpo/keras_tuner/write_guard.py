"""Noticing which files a trial overwrites: two trials at once must not share one."""

import builtins
import functools
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py


class WriteGuard:
    """For a worker: it wraps `open` and `h5py.File` for the rest of the process."""

    def __init__(self) -> None:
        self.on_write: Callable[[Path], None] | None = None  # before the file is opened
        open_file, initialize_h5_file = io.open, h5py.File.__init__

        @functools.wraps(open_file)
        def open_guarded(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
            self._check_file(file, mode)
            return open_file(file, mode, *args, **kwargs)

        def initialize_guarded(
            this: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any
        ) -> None:
            self._check_file(name, mode)
            initialize_h5_file(this, name, mode, *args, **kwargs)

        builtins.open = io.open = open_guarded
        h5py.File.__init__ = initialize_guarded

    def _check_file(self, file: Any, mode: str) -> None:
        is_overwriting = "w" in str(mode) or ("r" in str(mode) and "+" in mode)
        if self.on_write and is_overwriting and isinstance(file, str | os.PathLike):
            path = Path(file).absolute()
            if path.is_file() or not path.exists():  # and not a device or a directory
                self.on_write(path)
