"""Test accuracy of the validation-best model against the wall clock, for hpo and its peers.

python -m benchmarks.search [--fresh] [--seeds 0 1] [--only 'mnist/hpo *'] [--seconds N]
                            [--data FILE [--label COLUMN]]

Curves are kept in search_curves.json, and only the missing ones are run.
`--data` adds classification data of your own.
"""

import argparse
import fnmatch
import itertools
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.search_results import CURVES, Curve, format_tables, plot_curves
from hpo.machine import get_cpu_count
from hpo.store.database import Store

Source = dict[str, str]  # the flags that name the data

PEERS = ("optuna", "optuna-per-core", "keras-tuner")
# Each contender's name is DATA/PEER or DATA/hpo SPACE [FLAG], with the seconds it gets.
CONTENDERS = {
    "mnist/hpo mlp": 300,
    "mnist/hpo mlp --cold": 30,
    "mnist/hpo cnn": 120,
    **{f"mnist/{peer}": 300 for peer in PEERS},
    "fashion-mnist/hpo mlp": 30,
    "fashion-mnist/hpo mlp --cold": 30,
    **{f"fashion-mnist/{peer}": 300 for peer in PEERS},
}
ON_OWN_DATA = {"hpo mlp": 30, "hpo mlp --cold": 30, **dict.fromkeys(PEERS, 300)}


def run_hpo(flags: list[str], source: Source, seed: int, seconds: float, directory: Path) -> Curve:
    storage = str(directory / "hpo.db")
    given = source | {"seed": seed, "time": seconds, "storage": storage}
    settings = [f"--{name}={value}" for name, value in given.items()]
    start_time = time.time()
    command = [sys.executable, "-m", "hpo", "run", "--space", *flags, *settings]
    subprocess.run(command, check=True, capture_output=True)
    with Store(storage) as store:
        tested = [trial for trial in store.open().read_trials() if trial.test is not None]
    return [
        (trial.ended.timestamp() - start_time, trial.validation, trial.test) for trial in tested
    ]


def run_peer(peer: str, source: Source, seed: int, seconds: float, directory: Path) -> Curve:
    count = get_cpu_count() if peer == "optuna-per-core" else 1
    command = [sys.executable, "-m", "benchmarks.peers", peer, json.dumps(source)]
    start_time = time.time()
    with (directory / "output").open("w") as output:
        processes = [
            subprocess.Popen(
                [*command, str(own_seed), str(directory)], stdout=output, stderr=output
            )
            for own_seed in range(seed * count, (seed + 1) * count)
        ]
    try:
        while time.time() < start_time + seconds:
            if any(process.poll() is not None for process in processes):
                raise RuntimeError(f"{peer} stopped early:\n{(directory / 'output').read_text()}")
            time.sleep(0.5)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    lines = (line for log in directory.glob("*.jsonl") for line in log.read_text().splitlines())
    return [
        (timestamp - start_time, validation, test)
        for timestamp, validation, test in map(json.loads, lines)
    ]


def select_improvements(points: Curve) -> Curve:
    """The points at which the best validation score rose."""
    best, kept = -math.inf, []
    for seconds, validation, test in sorted(points):
        if round(validation, 4) > best:
            best = round(validation, 4)
            kept.append((round(seconds, 1), best, round(test, 4)))
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true", help="also rerun the stored curves")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2, 3, 4])
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns of contenders' names")
    parser.add_argument("--seconds", type=float, help="in place of each contender's own time")
    parser.add_argument("--data", type=Path, help="further data to compare on")
    parser.add_argument("--label", help="the column to predict, if --data is a table")
    options = parser.parse_args()
    contenders, sources = dict(CONTENDERS), {}
    if options.data:
        label = {"label": options.label} if options.label else {}
        sources[options.data.name] = {"data": str(options.data.resolve()), "folds": "1"} | label
        contenders |= {
            f"{options.data.name}/{name}": seconds for name, seconds in ON_OWN_DATA.items()
        }
    runs = json.loads(CURVES.read_text()) if CURVES.exists() else {}
    chosen = [
        name for name in contenders if any(fnmatch.fnmatch(name, only) for only in options.only)
    ]
    for seed, name in itertools.product(options.seeds, chosen):
        seconds = options.seconds or contenders[name]
        if not options.fresh and runs.get(name, {}).get(str(seed), {}).get("seconds", 0) >= seconds:
            continue
        data, (tool, *flags) = name.partition("/")[0], name.partition("/")[2].split()
        with tempfile.TemporaryDirectory() as directory:
            run, contender = (run_hpo, flags) if tool == "hpo" else (run_peer, tool)
            source = sources.get(data, {"data": data})
            curve = select_improvements(run(contender, source, seed, seconds, Path(directory)))
        print(name, "seed", seed, curve[-1:], file=sys.stderr, flush=True)
        runs.setdefault(name, {})[str(seed)] = {"seconds": seconds, "curve": curve}
        CURVES.write_text(json.dumps(runs, sort_keys=True).replace('}, "', '},\n"') + "\n")
    ordered = {name: list(runs[name].values()) for name in contenders | runs if name in runs}
    print(format_tables(ordered))
    plot_curves(ordered)


if __name__ == "__main__":
    main()
