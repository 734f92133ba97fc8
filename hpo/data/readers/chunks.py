"""Dividing rows into chunks of bounded memory."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

_CHUNK_CELLS = 500_000
_MIN_LAST_ROWS = 8  # so that the last chunk has all rows of totals, and some above them


def split_into_chunks[T](rows: Iterable[T], get_size: Callable[[T], int]) -> Iterator[list[T]]:
    """`get_size` is a row's memory, in units of one short cell."""
    chunk: list[T] = []
    size = 0
    for row in rows:
        chunk.append(row)
        size += get_size(row)
        if size >= _CHUNK_CELLS and len(chunk) > _MIN_LAST_ROWS:
            yield chunk[:-_MIN_LAST_ROWS]
            chunk, size = chunk[-_MIN_LAST_ROWS:], 0
    if chunk:
        yield chunk


def list_chunk_bounds(row_count: int, size: float) -> list[tuple[int, int]]:
    """The start and stop of equal chunks. `size` is that of all rows, in the same units."""
    count = max(1, min(math.ceil(size / _CHUNK_CELLS), row_count // _MIN_LAST_ROWS))
    return list(itertools.pairwise(row_count * index // count for index in range(count + 1)))
