"""Sizes past which data is refused before it is read."""

from hpo.errors import UsageError
from hpo.machine import get_total_memory

MAX_IMAGE_PIXELS = 80_000_000
MAX_COLUMNS = 20_000
MAX_CLASSES = 10_000


def get_memory_limit() -> float:
    """Data may take a third of the memory, since it is copied on its way to the workers."""
    return get_total_memory() / 3


def check_memory(byte_count: float, origin: object, hint: str = "Use fewer rows.") -> None:
    if byte_count > (limit := get_memory_limit()):
        raise UsageError(
            f"{origin} would take {byte_count / 1e9:,.1f} GB, and data may take a third of the "
            f"memory ({limit / 1e9:,.1f} GB). {hint}"
        )


def check_column_count(column_count: int, origin: object) -> None:
    if column_count > MAX_COLUMNS:
        raise UsageError(f"{origin}: a table may have at most {MAX_COLUMNS:,} columns.")
