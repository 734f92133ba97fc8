"""A timed search of a large synthetic table: its score, its duration and its peak memory.

python -m benchmarks.tabular_scale [--rows 1000000] [--seconds 60] [--directory DIRECTORY]

The table has 45 numbers and 5 columns of 5 to 20,000 categories. Memory is the proportional set
size of all processes together, so it needs Linux.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import psutil

_CATEGORY_COUNTS = (5, 10, 30, 100, 20_000)


def write_table(path: Path, row_count: int) -> None:
    """The label's log-odds depend on three numbers and on the column with the most categories."""
    columns = [f"(random() * 2 - 1)::DECIMAL(5, 4) AS x{index}" for index in range(45)]
    columns += [f"'c' || floor(random() * {count})::INT AS c{count}" for count in _CATEGORY_COUNTS]
    logit = "4 * x0 * x1 + sin(6 * x2) + 2 * (hash(c20000) % 2) - 1"
    duckdb.execute("SET enable_progress_bar = false")
    duckdb.sql(
        f"SELECT *, random() < 1 / (1 + exp(-({logit}))) AS label "
        f"FROM (SELECT {', '.join(columns)} FROM range({row_count}))"
    ).write_csv(str(path))


def measure_memory(process: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        return sum(member.memory_full_info().pss for member in [process, *process.children(True)])
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--directory", type=Path, help="keeps the table for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(args.directory or directory, f"table-{args.rows}.csv").resolve()
        if not path.exists():
            write_table(path, args.rows)
        command = [sys.executable, "-m", "hpo", "run", f"--data={path}", "--label=label"]
        command += ["--metric=log_loss", f"--time={args.seconds}"]
        start_time, peak = time.monotonic(), 0
        with subprocess.Popen(command, cwd=directory) as run:
            process = psutil.Process(run.pid)
            while run.poll() is None:
                peak = max(peak, measure_memory(process))
                time.sleep(0.5)
        print(f"{time.monotonic() - start_time:.1f} s, at most {peak / 1e9:.2f} GB")
    sys.exit(run.returncode)


if __name__ == "__main__":
    main()
