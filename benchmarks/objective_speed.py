"""An ordinary objective under hpo and under `study.optimize`, each on a new SQLite file.

python -m benchmarks.objective_speed [--trials 2000] [--long-trials 20000] [--rounds 3]

Each time is that of a whole process, from its start to its exit.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.tables import format_median, format_table
from hpo.store.database import Store
from hpo.store.records import Trial

SCRIPT = """\
import sys
import optuna

def instant(trial):
    return sum(trial.suggest_float(f"x{{index}}", -1, 1) ** 2 for index in range(10))

def busy(trial):
    value = instant(trial)
    for _ in range({iterations}):
        value += 0.0
    return value

if __name__ == "__main__":
    name, sampler, trial_count, job_count = sys.argv[1:]
    sampler = optuna.samplers.TPESampler if sampler == "tpe" else optuna.samplers.RandomSampler
    study = optuna.create_study(storage="sqlite:///optuna.db", sampler=sampler(seed=0))
    study.optimize(globals()[name], int(trial_count), n_jobs=int(job_count))
"""
BUSY_SECONDS = 0.2
BUSY_TRIALS = 100
TPE_TRIALS = 500


def count_busy_iterations() -> int:
    """How many iterations of the script's loop take `BUSY_SECONDS` on one idle core."""
    start_time, value = time.process_time(), 0.0
    for _ in range(20_000_000):
        value += 0.0
    return round(20_000_000 * BUSY_SECONDS / (time.process_time() - start_time))


def time_process(script: str, *arguments: object) -> tuple[float, float, list[Trial]]:
    """Its start time, its seconds, and the trials that hpo stored."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "script.py").write_text(script)
        command, start_time = [sys.executable, *map(str, arguments)], time.time()
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        seconds = time.time() - start_time
        with Store(f"{directory}/hpo.db") as store:
            return start_time, seconds, store.open().read_trials() if store.list_names() else []


def run_hpo(script: str, name: str, sampler: str, count: int) -> tuple[float, float, list[Trial]]:
    flags = [f"--objective=script.py:{name}", f"--sampler={sampler}", f"--trials={count}"]
    return time_process(script, "-m", "hpo", "run", *flags, "--storage=hpo.db")


def compare(script: str, name: str, sampler: str, count: int, jobs: int, rounds: int) -> list[str]:
    own, peer = [], []
    for _ in range(rounds):
        own.append(count / run_hpo(script, name, sampler, count)[1])
        peer.append(count / time_process(script, "script.py", name, sampler, count, jobs)[1])
    ratio = statistics.median(own) / statistics.median(peer)
    label = f"{name}, {sampler}, {count:,} trials, `n_jobs={jobs}`"
    return [label, format_median(own, ".1f"), format_median(peer, ".1f"), f"{ratio:.2f}x"]


def measure_long_study(script: str, count: int) -> str:
    trials, window = run_hpo(script, "instant", "random", count)[2], count // 10
    rows = []
    for start in (0, count - window):
        first, last = trials[start].started, trials[start + window - 1].started
        milliseconds = 1000 * (last - first).total_seconds() / (window - 1)
        rows.append([f"{start:,} to {start + window:,}", f"{milliseconds:.1f} ms"])
    return format_table(["trials of one study", "per trial"], rows)


def measure_startup(script: str) -> str:
    runs = [run_hpo(script, "instant", "auto", 2) for _ in range(7)]
    delays = [trials[0].started.timestamp() - start_time for start_time, _, trials in runs]
    return f"From the command to the first trial: {format_median(delays, '.2f')} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--long-trials", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    script = SCRIPT.format(iterations=count_busy_iterations())
    cases = [
        ("instant", "random", options.trials, 1),
        ("instant", "tpe", min(TPE_TRIALS, options.trials), 1),
        ("busy", "random", min(BUSY_TRIALS, options.trials), 2),
    ]
    rows = [compare(script, *case, options.rounds) for case in cases]
    header = ["objective", "hpo, trials/s", "`study.optimize`, trials/s", "ratio"]
    print(format_table(header, rows), measure_startup(script), sep="\n\n", end="\n\n", flush=True)
    if options.long_trials:
        print(measure_long_study(script, options.long_trials))


if __name__ == "__main__":
    main()
