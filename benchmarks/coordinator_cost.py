"""What a trial costs the coordinator, in a short study and in a long one.

    python -m benchmarks.coordinator_cost [--trials 5000] [--timed 50]

The search and the SQLite storage are real, on the space `mlp`; training is a synthetic curve that
takes no time.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import fmean
from unittest import mock

from benchmarks.tables import format_table
from hpo.search.declared.search import SpaceSearch
from tests.support.bulk import create_large_study
from tests.support.simulation import SimulatedPool, simulate_study


class TimedPool(SimulatedPool):
    """Records when each trial begins, so that loading the study is not counted."""

    def __init__(self) -> None:
        super().__init__()
        self.start_times: list[tuple[float, float]] = []

    def send(self, worker: str, message: object) -> None:
        super().send(worker, message)
        if len(self.jobs) > len(self.start_times):
            self.start_times.append((time.perf_counter(), time.process_time()))


def measure_cost_after(stored: int, timed: int) -> list[str]:
    pool, propose, proposal_seconds = TimedPool(), SpaceSearch.propose, []

    def time_proposal(*arguments: object) -> object:
        start_time = time.perf_counter()
        proposal = propose(*arguments)
        proposal_seconds.append(time.perf_counter() - start_time)
        return proposal

    with tempfile.TemporaryDirectory() as directory:
        storage = Path(directory, "hpo.db")
        create_large_study(storage, stored)
        with mock.patch.object(SpaceSearch, "propose", time_proposal):
            simulate_study(pool, study="large", storage=storage, trials=stored + timed)
    spans = (
        last - first for first, last in zip(pool.start_times[0], pool.start_times[-1], strict=True)
    )
    costs = (f"{1000 * span / (len(pool.start_times) - 1):.1f} ms" for span in spans)
    return [
        f"{stored:,} to {stored + timed:,}",
        *costs,
        f"{1000 * fmean(proposal_seconds[1:]):.1f} ms",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000, help="size of the long study")
    parser.add_argument("--timed", type=int, default=50, help="trials to time")
    options = parser.parse_args()
    rows = (measure_cost_after(stored, options.timed) for stored in (100, options.trials))
    print(
        format_table(["trials", "wall clock per trial", "CPU per trial", "choosing a config"], rows)
    )


if __name__ == "__main__":
    main()
