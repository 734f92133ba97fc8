"""How much of this machine the process may use."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

# Linux keeps a container's limits in control groups. Elsewhere these files are missing.
_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def get_cpu_count() -> int:
    """Within the process's affinity and its container's quota."""
    import joblib  # only now: workers import this module, and must start quickly

    return int(joblib.cpu_count())


def get_total_memory() -> int:
    return min([psutil.virtual_memory().total, *(limit for _, limit, _ in _read_memory_limits())])


def get_available_memory() -> int:
    remainders = (
        limit - used + _read_cache_bytes(group) for group, limit, used in _read_memory_limits()
    )
    return max(0, min([psutil.virtual_memory().available, *remainders]))


def _read_memory_limits() -> Iterator[tuple[Path, int, int]]:
    """Each control group that has one, with its limit and its use."""
    for group in _list_groups():
        sizes = _read_words(group, "memory.max", "memory.current")
        sizes = sizes or _read_words(group, "memory.limit_in_bytes", "memory.usage_in_bytes")
        if sizes and sizes[0].isdigit():
            yield group, int(sizes[0]), int(sizes[1])


def _read_cache_bytes(group: Path) -> int:
    """They count as used, but are evicted when memory is needed."""
    words = _read_words(group, "memory.stat")
    stat = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    keys = ("active_file", "inactive_file")
    return sum(stat.get(f"total_{key}", stat.get(key, 0)) for key in keys)


def _list_groups() -> Iterator[Path]:
    """This process's control group and all above it, in version 1 or 2: any may set a limit."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own = PurePosixPath(name).relative_to("/")
            root = _GROUPS / "memory" if controllers else _GROUPS
            yield from (root / group for group in (own, *own.parents))


def _read_words(group: Path, *files: str) -> list[str]:
    try:
        return [word for file in files for word in (group / file).read_text().split()]
    except OSError:
        return []
