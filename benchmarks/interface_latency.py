"""How long each way to train and predict takes, on small and large data.

python -m benchmarks.interface_latency
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.tables import format_seconds_table, format_table
from hpo.store.database import Store
from tests.support.command import Command
from tests.support.server import Server

# Synthetic data that a network can learn: the space, the rows, and the shape of one.
DATA = {
    "150 rows x 4": ("mlp", 150, (4,)),
    "1,000,000 rows x 50": ("mlp", 1_000_000, (50,)),
    "2,000 grey images, 8x8": ("cnn", 2000, (8, 8)),
    "5,000 colour images, 64x64": ("cnn", 5000, (64, 64, 3)),
}
COMMANDS = (
    *("export --out best.keras", "export --out best.savedmodel", "export --out best.yaml"),
    *("train best.yaml", "report", "predict best.keras new.npy"),
)
PYTHON = (
    "import hpo, numpy; d = numpy.load('data.npz');"
    "hpo.run({!r}, (d['x'], d['y']), trials=1, study='python')"
)


def time_process(directory: Path, *arguments: str) -> float:
    start_time = time.perf_counter()
    argv, env = [sys.executable, *arguments], Command(directory).env  # without HPO_STORAGE
    subprocess.run(argv, cwd=directory, env=env, check=True, capture_output=True)
    return time.perf_counter() - start_time


def time_command(directory: Path, command: str) -> float:
    return time_process(directory, "-m", "hpo", *command.split())


def time_first_trial(directory: Path, flags: str) -> tuple[float, float]:
    """Seconds until the first trial starts, and until the run has exited."""
    start_time = time.time()
    whole = time_command(directory, f"run {flags}")
    with Store(str(directory / "studies" / "hpo.db")) as store:
        return store.open().read_trials()[0].started.timestamp() - start_time, whole


def measure_startup(directory: Path) -> str:
    measures = {
        "`import tensorflow` alone": lambda _: time_process(directory, "-c", "import tensorflow"),
        "`hpo run --space mlp`, until the first trial starts": lambda _: time_first_trial(
            Path(tempfile.mkdtemp(dir=directory)), "--space mlp --trials 2"
        )[0],
        "`hpo --version`": lambda _: time_command(directory, "--version"),
        "`hpo spaces mlp`": lambda _: time_command(directory, "spaces mlp"),
    }
    rows = (
        [name, f"{statistics.median(map(measure, range(3))):.2f}"]
        for name, measure in measures.items()
    )
    return format_table(["", "seconds"], rows)


def time_http_run(directory: Path, space: str) -> float:
    """From the upload of the data to the download of the model."""
    with Server(directory) as server:
        start_time = time.perf_counter()
        upload = server.http.put("/v1/data/data.npz", content=(directory / "data.npz").read_bytes())
        server.submit(study="http", space=space, trials=1, **upload.raise_for_status().json())
        server.wait_for_end("http")
        server.http.get("/v1/studies/http/model").raise_for_status()
        return time.perf_counter() - start_time


def measure_commands(name: str, directory: Path) -> dict[str, float]:
    space, count, shape = DATA[name]
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=count)
    x = rng.integers(200, size=(count, *shape), dtype=np.uint8)
    x += (rng.integers(20, size=(3, *shape), dtype=np.uint8))[y]
    np.savez(directory / "data.npz", x=x if len(shape) > 1 else x.astype(np.float32), y=y)
    np.save(directory / "new.npy", x[:1000])
    started, whole = time_first_trial(directory, f"--space {space} --data data.npz --trials 1")
    times = {"`hpo run`, until the first trial starts": started, "`hpo run --trials 1`": whole}
    times |= {f"`hpo {command}`": time_command(directory, command) for command in COMMANDS}
    times["`hpo.run(trials=1)`"] = time_process(directory, "-c", PYTHON.format(space))
    times["HTTP: upload, one trial, download"] = time_http_run(directory, space)
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print(measure_startup(Path(scratch)), end="\n\n")
        columns = {
            name: measure_commands(name, Path(tempfile.mkdtemp(dir=scratch))) for name in DATA
        }
        print(format_seconds_table(columns))


if __name__ == "__main__":
    main()
