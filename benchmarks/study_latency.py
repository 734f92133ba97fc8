"""The latency of each interface to a stored study, by the study's size.

    python -m benchmarks.study_latency

The trials are synthetic, on the built-in space mlp, so they have no model files.
"""

import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.interface_latency import time_command, time_process
from benchmarks.tables import format_seconds_table
from tests.support.bulk import create_large_study
from tests.support.server import Server

SIZES = {"10 trials": (1, 10), "200": (1, 200), "5,000": (1, 5000), "50 studies of 200": (50, 200)}
COMMANDS = (
    *("trials", "best", "export --out best.yaml", "export --out trials.csv"),
    *("export --out train.py", "report", "stop"),
)
STUDY = "/v1/studies/large"
DASHBOARD_CACHE_SECONDS = 10
ROUTES = ("/v1/studies", f"{STUDY}/trials", f"{STUDY}/best", f"{STUDY}/report")


def measure_seconds(action: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    action()
    return time.perf_counter() - start_time


def measure_http_routes(directory: Path) -> dict[str, float]:
    start_time = time.perf_counter()
    with Server(directory) as server:

        def fetch_route(route: str) -> None:
            server.http.get(route).raise_for_status()

        fetch_route("/v1/studies")
        times = {"`hpo serve`, until its first answer": time.perf_counter() - start_time}
        for route in ROUTES:
            times[f"`GET {route.replace(STUDY, '...')}`"] = measure_seconds(
                functools.partial(fetch_route, route)
            )
        times["the dashboard's list of studies"] = measure_seconds(
            lambda: fetch_route("/api/studies")
        )
        times["the dashboard's data for a study"] = measure_seconds(
            lambda: fetch_route("/api/studies/1")
        )
        time.sleep(DASHBOARD_CACHE_SECONDS)
        times["an open dashboard's refresh"] = measure_seconds(
            lambda: fetch_route("/api/studies/1?after=5000")
        )
    return times


def measure_storage(directory: Path, studies: int, trials: int) -> dict[str, float]:
    for name in ["large", *map(str, range(studies - 1))]:
        create_large_study(directory / "studies" / "hpo.db", trials, name)
    times = {"`hpo studies`, without `.trials.jsonl`": time_command(directory, "studies")}
    times["`hpo studies`"] = time_command(directory, "studies")
    times |= {
        f"`hpo {command}`": time_command(directory, f"{command} --study large")
        for command in COMMANDS
    }
    times["`hpo.load()`"] = time_process(directory, "-c", "import hpo; hpo.load('large')")
    times |= measure_http_routes(directory)
    times["`hpo run`, one more trial"] = time_command(
        directory, f"run --study large --trials {trials + 1}"
    )
    times["`hpo delete`"] = time_command(directory, "delete --study large --yes")
    return times


def main() -> None:
    columns = {}
    for name, size in SIZES.items():
        with tempfile.TemporaryDirectory() as directory:
            columns[name] = measure_storage(Path(directory), *size)
    print(format_seconds_table(columns))


if __name__ == "__main__":
    main()
