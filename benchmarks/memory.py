"""Memory over all processes of one long study.

    python -m benchmarks.memory [--trials 1000] [--workers 2]

It searches the built-in `mlp` space on small digits with very short trials, so that new layer
shapes, which are what makes a worker grow, come as fast as they can. Exits with 1 if the peak in
the last 100 trials is over 10% above that in the first 100, or a worker has passed 1.2 GB.
"""

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
import psutil

from hpo.data.load import MNIST
from hpo.documents import list_built_in_files
from hpo.space.reader import SPACES
from hpo.workers.resources import WORKER_BYTES

WINDOW = 100


def write_inputs(directory: Path) -> None:
    with np.load(MNIST) as mnist:
        np.savez(
            directory / "digits.npz", x=mnist["x_train"][:1500, ::2, ::2], y=mnist["y_train"][:1500]
        )
    space = list_built_in_files(SPACES)["mlp"].read_text().split("\nstart:")[0]
    (directory / "short.yaml").write_text(f"{space}\n  epochs: 0.5\n")


def get_resident_bytes(process: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        return process.memory_info().rss
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    samples: list[tuple[int, int, int]] = []  # as each trial ends: all, coordinator, largest worker
    started: set[int] = set()
    print(
        "| trials | all processes, peak | mean | coordinator | largest worker | workers started |"
    )
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        write_inputs(Path(directory))
        command = [sys.executable, "-m", "hpo", "run", "--space=short.yaml", "--data=digits.npz"]
        command += [
            f"--trials={options.trials}",
            f"--workers={options.workers}",
            "--storage=hpo.db",
        ]
        with psutil.Popen(
            command, cwd=directory, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as run:
            for line in run.stderr:
                if not re.match(r"trial \d+ (COMPLETE|PRUNED)", line):
                    continue
                children = run.children()
                started.update(child.pid for child in children)
                own, workers = (
                    get_resident_bytes(run),
                    [get_resident_bytes(child) for child in children],
                )
                samples.append((own + sum(workers), own, max(workers, default=0)))
                if len(samples) % WINDOW == 0 or len(samples) == options.trials:
                    total, owns, largest = zip(*samples[-WINDOW:], strict=True)
                    sizes = (max(total), mean(total), max(owns), max(largest))
                    cells = " | ".join(f"{size / 1e6:,.0f} MB" for size in sizes)
                    print(f"| to {len(samples):,} | {cells} | {len(started)} |", flush=True)
        if run.returncode:
            sys.exit(f"The run failed: {line}")
    growth = max(samples[-WINDOW:])[0] / max(samples[:WINDOW])[0] - 1
    print(f"\nPeak resident memory, last {WINDOW} trials against the first: {growth:+.1%}")
    sys.exit(growth > 0.1 or max(sample[2] for sample in samples) > WORKER_BYTES)


if __name__ == "__main__":
    main()
