"""How many workers one coordinator keeps busy on 10 s trials.

    python -m benchmarks.ray_scale [--workers 128 256] [--kinds mlp objective] [--window 20]

Real: the coordinator, the search, the SQLite store and model files, RayPool, its driver process,
the workers' loop and mailboxes, and a Ray cluster on loopback that carries the same actor calls as
in a real run.

Stand-ins: training is a sleep of 10 s in all. For `mlp` it is cut at the config's checkpoints and
at each heartbeat, with synthetic scores and a model of 1 MB. `objective` is an ordinary one with
10 parameters, 5 reports and the random sampler. The workers are threads in two actors, where a
real run has an actor and a process for each. So there are two connections instead of one for each
worker, and no network delay; on the other hand, the workers share the coordinator's cores.

Busy is the training time that the workers reported for the window, over workers x window. All else
counts against it: waiting for a trial, waiting for a reply, and waking late from a sleep.
"""

import argparse
import itertools
import math
import os
import secrets
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.ray_stand_ins import HOST_COUNT, TRIAL_SECONDS
from hpo.runner import RunRequest, run_study
from hpo.settings.study import read_settings
from hpo.workers.protocol import Call, Finished, Progress, Ready, Scored
from hpo.workers.ray.loopback import LoopbackCluster
from hpo.workers.ray.pool import RayPool

REPORT_COUNT = 5
OBJECTIVE = f"""\
import time, optuna

def objective(trial):
    loss = sum(trial.suggest_float(f"x{{index}}", -1, 1) ** 2 for index in range(10))
    for step in range(1, {REPORT_COUNT + 1}):
        time.sleep({TRIAL_SECONDS / REPORT_COUNT})
        trial.report(loss + 1 / step, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss
"""
WARM_UP_SECONDS = 2.2 * TRIAL_SECONDS  # for trials that began together to spread out
TAIL_SECONDS = 4.0  # for the reports about the end of the window


class MeasuredPool(RayPool):
    """Adds up the training that workers report for a window, and then ends the run."""

    def __init__(self, address, kind, worker_count, window_seconds):
        super().__init__(address, "benchmarks.ray_stand_ins")
        self._kind, self._starting_count, self._window_seconds = kind, worker_count, window_seconds
        self._start_time = self._end_time = math.inf
        self._done = {}
        self.clocks = []  # at the window's start and end
        self.busy_seconds = self.message_count = self.trial_count = 0

    def poll(self, timeout):
        events, now = super().poll(timeout), time.monotonic()
        if len(self.clocks) < (now > self._start_time) + (now > self._end_time):
            driver_seconds = sum(psutil.Process(self.driver.process.pid).cpu_times()[:2])
            self.clocks.append((now, time.process_time(), driver_seconds))
        for worker, event in events:
            self._record_event(worker, event, now)
        if now > self._end_time + TAIL_SECONDS:
            raise KeyboardInterrupt
        return events

    def _record_event(self, worker, event, now):
        previous = done = self._done.get(worker, 0.0)
        match event:
            case Ready():
                self._starting_count -= 1
                if not self._starting_count:
                    self._start_time = now + WARM_UP_SECONDS
                    self._end_time = self._start_time + self._window_seconds
            case Progress():
                done = event.done
            case Scored():
                done = 1.0
            case Call(name="report") if self._kind == "objective":
                done = event.args[1] / REPORT_COUNT
            case Finished():
                done = 0.0
        self._done[worker] = done
        sleep_start = now - (done - previous) * TRIAL_SECONDS
        self.busy_seconds += max(0, min(now, self._end_time) - max(sleep_start, self._start_time))
        if len(self.clocks) == 1:
            self.message_count += 1
            self.trial_count += isinstance(event, Finished)


def measure(address, kind, worker_count, window_seconds, pruner):
    with tempfile.TemporaryDirectory() as directory:
        flags = {"trials": 10**6, "workers": worker_count, "pruner": pruner, "ray": address}
        flags["storage"] = f"{directory}/hpo.db"
        if kind == "objective":
            Path(directory, "sleep.py").write_text(OBJECTIVE)
            flags |= {"objective": f"{directory}/sleep.py:objective", "sampler": "random"}
        else:
            flags["space"] = kind
        pool = MeasuredPool(address, kind, worker_count, window_seconds)
        result = run_study(RunRequest(read_settings(flags)), pool)
    if len(pool.clocks) < 2:
        raise SystemExit(f"The run ended before the window did: {result.reason}.")
    wall, coordinator, driver = (end - start for start, end in zip(*pool.clocks, strict=True))
    trial_count = max(1, pool.trial_count)
    return (
        f"| {kind} | {worker_count} | {pool.busy_seconds / window_seconds / worker_count:.1%} "
        f"| {pool.trial_count / wall:.1f} | {pool.message_count / wall:.0f} "
        f"| {coordinator / wall:.0%} ({1000 * coordinator / trial_count:.1f}) "
        f"| {driver / wall:.0%} ({1000 * driver / trial_count:.1f}) |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    kinds = ["mlp", "objective"]
    parser.add_argument("--workers", type=int, nargs="+", default=[128, 256])
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--window", type=float, default=20, help="seconds to measure for")
    parser.add_argument("--pruner", default="none", help="with `auto`, many trials end early")
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[1])  # for the stand-ins
    os.environ["RAY_AUTH_TOKEN"] = token = secrets.token_hex()
    print(
        "| kind | workers | busy | trials/s | messages/s "
        "| coordinator, of a core (ms/trial) | driver, of a core (ms/trial) |"
    )
    print("|---|---:|---:|---:|---:|---:|---:|")
    with LoopbackCluster(token, cpus=HOST_COUNT) as cluster:
        for kind, count in itertools.product(options.kinds, options.workers):
            print(measure(cluster.address, kind, count, options.window, options.pruner), flush=True)


if __name__ == "__main__":
    main()
