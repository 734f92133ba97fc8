"""Loading time and peak memory as the data grows. Each load runs in a fresh process.

python -m benchmarks.data_scale [--only csv] [--rows 100000] [--scale 0.1] [--directory DIRECTORY]
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

COLUMN_COUNT = 50
WIDE_COLUMN_COUNT = 19_000


def write_table(path: Path, rows: int) -> None:
    import duckdb

    numbers = ", ".join(
        f"(random() * 100)::DECIMAL(7, 4) AS x{index}" for index in range(COLUMN_COUNT - 1)
    )
    query = f"SELECT {numbers}, 'city ' || i % 5 AS city, i % 3 AS label FROM range({rows}) t(i)"
    duckdb.execute("SET enable_progress_bar = false")
    table = duckdb.sql(query)
    (table.write_csv if path.suffix == ".csv" else table.write_parquet)(str(path))


def write_wide_table(path: Path, rows: int) -> None:
    import numpy as np

    values = np.random.default_rng(0).uniform(0, 10, (rows, WIDE_COLUMN_COUNT))
    header = ",".join([*(f"x{index}" for index in range(WIDE_COLUMN_COUNT)), "label"])
    table = np.column_stack([values, np.arange(rows) % 2])
    np.savetxt(path, table, "%.3g", ",", header=header, comments="")


def write_images(directory: Path, count: int) -> None:
    import numpy as np
    from PIL import Image

    for label in range(10):
        (directory / str(label)).mkdir(parents=True)
        rng = np.random.default_rng(label)
        for number in range(count // 10):
            pixels = rng.integers(256, size=(32, 32, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(directory / str(label) / f"{number}.png", compress_level=1)


def measure_load(path: Path) -> tuple[float, float, float, float]:
    """Seconds, CPU seconds, the process's peak MB, and the MB of the result."""
    from hpo.data.load import load_dataset
    from hpo.settings.data import DataSource

    start_time, cpu_time = time.perf_counter(), time.process_time()
    data = load_dataset(DataSource(data=str(path), label="label" if path.suffix else None))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
    return (
        time.perf_counter() - start_time,
        time.process_time() - cpu_time,
        peak / 1e6,
        data.x.nbytes / 1e6,
    )


def run_in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


# By name: the title, the path's suffix, the writer and the row counts.
CASES: dict[str, tuple[str, str, Callable[[Path, int], None], tuple[int, ...]]] = {
    "csv": (f"CSV, {COLUMN_COUNT} columns", ".csv", write_table, (10**5, 10**6, 10**7)),
    "parquet": (f"Parquet, {COLUMN_COUNT} columns", ".parquet", write_table, (10**5, 10**6, 10**7)),
    "wide": (f"CSV, {WIDE_COLUMN_COUNT:,} columns", ".csv", write_wide_table, (60, 600)),
    "images": ("PNG files, 32x32x3", "", write_images, (5_000, 50_000, 500_000)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES, action="append", help="can be repeated")
    parser.add_argument("--rows", type=int, help="one row count, in place of the usual ones")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every row count")
    parser.add_argument("--directory", type=Path, help="keeps the generated data for the next run")
    arguments = parser.parse_args()
    print("| data | rows | seconds | CPU seconds | µs a row | peak MB | MB kept |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in arguments.only or CASES:
        title, suffix, write, sizes = CASES[name]
        for size in [arguments.rows] if arguments.rows else sizes:
            rows = max(20, round(size * arguments.scale))
            with tempfile.TemporaryDirectory() as temporary_directory:
                path = Path(arguments.directory or temporary_directory, f"{name}-{rows}{suffix}")
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    run_in_new_process(write, path, rows)
                seconds, cpu_time, peak, dataset_size = run_in_new_process(measure_load, path)
            cells = f"{seconds:.1f} | {cpu_time:.1f} | {seconds / rows * 1e6:,.1f} | {peak:,.0f}"
            print(f"| {title} | {rows:,} | {cells} | {dataset_size:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
