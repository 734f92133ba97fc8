"""A short search against scikit-learn's defaults, on the same test rows of three small tables.

python -m benchmarks.small_data [--time 30s] [NAME ...]

The baselines are scaled, and fitted to all rows but the test rows. A difference is hpo's score less
the baseline's, with its 95% range from resampling the test rows in pairs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hpo.data.load import load_dataset
from hpo.settings.data import DataSource

NAMES = ("breast_cancer", "digits", "diabetes")


def run_command(directory: str, *args: str) -> Any:
    command = [sys.executable, "-m", "hpo", *args, "--json"]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def compare(name: str, budget: list[str], directory: str) -> str:
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    np.savez(path := Path(directory, f"{name}.npz"), x=x, y=y)
    data = load_dataset(DataSource(data=str(path)))
    test, train = data.test, data.refit_fold().train
    regression = data.schema.task == "regression"

    best = run_command(directory, "run", "--space", "mlp", "--data", str(path), *budget)
    trials = sum(
        trial["state"] in ("COMPLETE", "PRUNED") for trial in run_command(directory, "trials")
    )
    np.save(rows := Path(directory, "test.npy"), x[test])
    ours = np.array(
        [row["label"] for row in run_command(directory, "predict", best["model"], str(rows))]
    )

    def compute_score(predicted: Any, sample: Any = slice(None)) -> Any:
        errors = (predicted - y[test])[sample]
        return np.sqrt(np.mean(errors**2, -1)) if regression else 100 * np.mean(errors == 0, -1)

    samples = np.random.default_rng(0).integers(len(test), size=(2000, len(test)))
    cells = [
        name,
        "RMSE" if regression else "accuracy, %",
        len(test),
        trials,
        f"{compute_score(ours):.1f}",
    ]
    mlp = (MLPRegressor if regression else MLPClassifier)(random_state=0)
    for model in (mlp, LinearRegression() if regression else LogisticRegression()):
        with warnings.catch_warnings(action="ignore"):  # the default MLP stops before converging
            theirs = make_pipeline(StandardScaler(), model).fit(x[train], y[train]).predict(x[test])
        low, high = np.percentile(
            compute_score(ours, samples) - compute_score(theirs, samples), [2.5, 97.5]
        )
        difference = (
            f"{compute_score(ours) - compute_score(theirs):+.1f} ({low:+.1f} to {high:+.1f})"
        )
        cells += [f"{compute_score(theirs):.1f}", difference]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=", ".join(NAMES))
    parser.add_argument("--time", default="30s")
    parser.add_argument("--trials", help="a number of trials on one worker, in place of --time")
    args = parser.parse_args()
    budget = ["--trials", args.trials, "--workers", "1"] if args.trials else ["--time", args.time]
    print("| data | score | test rows | trials | hpo | MLP | difference | linear | difference |")
    print("|---|---|" + "--:|" * 7)
    for name in args.names:
        with tempfile.TemporaryDirectory() as directory:
            print(compare(name, budget, directory), flush=True)


if __name__ == "__main__":
    main()
