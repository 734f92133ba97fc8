"""The same KerasTuner script under both imports, from the start of its process to the exit.

python -m benchmarks.keras_tuner_speed [--rows dense_random cnn] [--seeds 1 2 3] [--tuners hpo]

The scripts are in benchmarks/keras_tuner_scripts/. Each takes a seed and the path of MNIST.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.tables import format_table
from hpo.data.load import MNIST

SCRIPTS = Path(__file__).with_name("keras_tuner_scripts")
ROWS = ("dense_random", "dense_hyperband", "cnn", "lstm", "embedding", "own_fit")
IMPORTS = {"keras_tuner": "import keras_tuner as kt", "hpo": "import hpo.keras_tuner as kt"}


class Run(NamedTuple):
    seconds: float
    accuracy: float
    note: str  # hpo's last line, which names the path that it took


def run_script(row: str, tuner: str, seed: int) -> Run:
    script = (SCRIPTS / f"{row}.py").read_text().replace(IMPORTS["keras_tuner"], IMPORTS[tuner])
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "script.py").write_text(script)
        command = [sys.executable, "script.py", str(seed), str(MNIST)]
        start_time = time.monotonic()
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        seconds = time.monotonic() - start_time
    if process.returncode:
        sys.exit(f"{row} failed under {tuner}:\n{process.stderr}")
    note = "".join(re.findall(r"^hpo: (.*) Results:", process.stderr, re.MULTILINE))
    return Run(seconds, float(process.stdout.split()[-1]), note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--tuners", nargs="+", choices=IMPORTS, default=list(IMPORTS))
    options = parser.parse_args()
    table = []
    for row in options.rows:
        runs: dict[str, list[Run]] = {tuner: [] for tuner in options.tuners}
        for seed in options.seeds:
            for tuner in options.tuners:
                runs[tuner].append(run := run_script(row, tuner, seed))
                result = f"{run.seconds:.1f} s, test accuracy {run.accuracy:.2%}. {run.note}"
                print(f"{row}, seed {seed}, {tuner}: {result}", flush=True)
        seconds = [statistics.fmean(run.seconds for run in own) for own in runs.values()]
        scores = [statistics.fmean(run.accuracy for run in own) for own in runs.values()]
        cells = [f"{mean:.1f} s, {score:.2%}" for mean, score in zip(seconds, scores, strict=True)]
        table.append([row, *cells, f"{seconds[0] / seconds[-1]:.2f}x"])
    print(format_table(["script", *options.tuners, "speed-up"], table))


if __name__ == "__main__":
    main()
