"""A Parquet file, or a directory of its parts."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpo.data.limits import check_column_count, check_memory
from hpo.data.readers.chunks import list_chunk_bounds
from hpo.data.readers.database import FileQueries, build_text_sql, open_queries
from hpo.data.readers.image_files import walk_files
from hpo.data.readers.table_layout import TableRequest
from hpo.data.rules import RULES
from hpo.data.table import Table, parse_header
from hpo.errors import UsageError

PARQUET_SUFFIXES = (".parquet", ".pq")
_INTEGER = r"\w*INT(EGER)?|DECIMAL\(\d+,0\)"
_REAL = r"FLOAT|DOUBLE|DECIMAL\([\d,]+\)"


def list_parquet_parts(directory: Path) -> list[Path]:
    """In the order of their numbers, without hidden files or Spark's `_temporary`."""
    parts = [
        path
        for path in map(Path, walk_files(directory, follows_links=True))
        if path.suffix.lower() in PARQUET_SUFFIXES
        and not any(name.startswith("_") for name in path.relative_to(directory).parts)
    ]
    return sorted(parts, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), str(path)))


def read_parquet(request: TableRequest) -> Table:
    with _open_parquet(request.path) as (queries, source):
        return _read_columns(queries, source, request)


def read_parquet_chunks(request: TableRequest) -> Iterator[Table]:
    """DuckDB skips the row groups before an offset without reading them."""
    cell_count = estimate_parquet_size(request.path) / 50
    with _open_parquet(request.path) as (queries, source):
        [(row_count,)] = queries.fetch_rows(f"SELECT count(*) FROM {source}")
        for start, stop in list_chunk_bounds(row_count, cell_count):
            rows = f"(FROM {source} LIMIT {stop - start} OFFSET {start})"
            yield _read_columns(queries, rows, request)


def estimate_parquet_size(path: Path) -> float:
    """Roughly the bytes that `read_parquet` needs, from the files' metadata."""
    with _open_parquet(path) as (queries, _):
        sql = "SELECT sum(8 * num_values + total_uncompressed_size) FROM parquet_metadata($paths)"
        return float(queries.fetch_rows(sql)[0][0] or 0)


@contextlib.contextmanager
def _open_parquet(path: Path) -> Iterator[tuple[FileQueries, str]]:
    """The queries, and the SQL of the table."""
    import duckdb

    if not (parts := list_parquet_parts(path) if path.is_dir() else [path]):
        raise UsageError(f"{path} holds no Parquet files.")
    is_partitioned = "=" in str(parts[0].relative_to(path).parent)
    source = (
        f"read_parquet($paths, union_by_name={len(parts) > 1}, hive_partitioning={is_partitioned})"
    )
    try:
        with open_queries(parts) as queries:
            yield queries, source
    except (duckdb.Error, UnicodeError) as error:
        cause = " ".join(str(error).split("\n\n")[0].split())
        raise UsageError(f"Cannot read {path} as Parquet: {cause:.400}") from error


def _read_columns(queries: FileQueries, source: str, request: TableRequest) -> Table:
    path = request.path
    description = queries.fetch_rows(f"DESCRIBE FROM {source}")
    names = parse_header((row[0] for row in description), str(path))
    [(row_count,)] = queries.fetch_rows(f"SELECT count(*) FROM {source}")
    check_column_count(len(names), path)
    check_memory(8 * row_count * len(names), path)
    expressions, sizes = [], []
    for index, (name, (_, sql_type, *_)) in enumerate(zip(names, description, strict=True)):
        cell, is_text = f"#{index + 1}", request.is_text(name)
        if re.fullmatch(_INTEGER, sql_type):
            is_number = not is_text  # large codes stay distinct
        else:
            is_number = bool(re.fullmatch(_REAL, sql_type))
        is_list = re.fullmatch(rf"({_INTEGER}|{_REAL})\[\d*\]", sql_type)
        if is_number:
            expressions.append(f"coalesce({cell}::DOUBLE, 'NaN')")
        elif is_list and not is_text and RULES.get().interprets_cells:
            expressions.append(f"coalesce({cell}::DOUBLE[], [])")
            sizes.append(f"8 * len({cell})")
        else:
            expressions.append(build_text_sql(index))
            sizes.append(f"strlen({expressions[-1]})")
    if sizes:  # dictionary encoding stores a long cell once for any number of rows
        totals = [f"coalesce(sum({size}), 0)::DOUBLE" for size in sizes]
        check_memory(float(np.sum(queries.fetch_columns(totals, source))), path)
    columns = queries.fetch_columns(expressions, source)
    return Table(str(path), dict(zip(names, columns, strict=True)))
