"""One copy of the payload on each node, as files that its workers map.

TensorFlow copies a read-only array, so workers cannot share the one in Ray's object store. Each
actor has hard links to the same files, which the system frees with the last of them.
"""

import contextlib
import copy
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from hpo.workers.local.payload import write_payload


def link_or_write_payload(scratch_directory: Path, prefix: str, fetch: Callable[[], Any]) -> Path:
    """Returns the payload's directory, inside `scratch_directory`.

    The other workers of the run have sibling directories whose names start with `prefix`.
    """
    staging, lock_path = scratch_directory / "staging", scratch_directory.with_name(f"{prefix}lock")
    with FileLock(lock_path):
        try:
            sources = scratch_directory.parent.glob(f"{prefix}*/payload")
            if not any(_link_files(source, staging) for source in sources):
                staging.mkdir()
                write_payload(staging, copy.deepcopy(fetch()))  # the copy's arrays are writable
            return staging.rename(scratch_directory / "payload")
        finally:
            lock_path.unlink(missing_ok=True)


def _link_files(source: Path, target: Path) -> bool:
    """Fails if the worker that owns `source` is being stopped."""
    target.mkdir()
    with contextlib.suppress(OSError):
        for name in ("buffers", "payload.pickle"):
            (target / name).hardlink_to(source / name)
        return True
    shutil.rmtree(target)
    return False
