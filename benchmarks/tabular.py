"""hpo against gradient-boosted trees and a linear model, with the same time, cores and split.

python -m benchmarks.tabular DIRECTORY [--tables held-out] [--methods hpo ...] [--seconds 30]

DIRECTORY has NAME.csv for each table and `tables.json`, as `benchmarks.tabular_data` writes them.
Each method fits three quarters of a table, and its error is the log loss or the RMSE on the last
quarter. hpo's time includes its start and reading the file; a peer's time is that of its fit alone.
Results are kept in DIRECTORY/results.json, and are measured again only for the methods of --rerun.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks.tables import format_table
from benchmarks.tabular_peers import PEERS, Problem
from hpo.machine import get_cpu_count

METHODS = ("hpo", *PEERS)


def split_table(frame: Any, table: dict[str, str]) -> list[Any]:
    """The rows to fit, and the rows to score."""
    strata = None if table["task"] == "regression" else frame[table["label"]]
    return list(train_test_split(frame, test_size=0.25, random_state=0, stratify=strata))


def measure_hpo(frame: Any, table: dict[str, str], seconds: float) -> float:
    metric = "rmse" if table["task"] == "regression" else "log_loss"
    command = [sys.executable, "-m", "hpo", "run", "--data", "fit.csv", "--test-data", "score.csv"]
    command += ["--label", table["label"], "--task", table["task"], "--metric", metric]
    command += ["--time", str(seconds), "--json"]
    with tempfile.TemporaryDirectory() as directory:
        for name, rows in zip(("fit", "score"), split_table(frame, table), strict=True):
            rows.to_csv(Path(directory, f"{name}.csv"), index=False)
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return float(json.loads(done.stdout)["test"])


def measure_peer(method: str, frame: Any, table: dict[str, str], seconds: float) -> float:
    label, is_regression = table["label"], table["task"] == "regression"
    frame = frame.copy()
    for name in frame.select_dtypes(exclude="number"):
        if name == label:
            frame[name] = pd.factorize(frame[name])[0]
        elif frame[name].astype(str).str.fullmatch(r"\d{4}-\d\d-\d\d").all():
            frame[name] = (pd.to_datetime(frame[name]) - pd.Timestamp(0)).dt.days
        else:
            frame[name] = frame[name].fillna("").astype(str).astype("category")
    fitted, scored = split_table(frame, table)
    x, scored_x = fitted.drop(columns=label), scored.drop(columns=label)
    model = PEERS[method](Problem(x, fitted[label], is_regression, seconds, get_cpu_count()))
    if is_regression:
        return float(root_mean_squared_error(scored[label], model.predict(scored_x)))
    return float(log_loss(scored[label], model.predict_proba(scored_x)))


def format_results(errors: dict[str, dict[str, float]], methods: list[str]) -> str:
    """`errors` maps a table and a method to its error."""
    rows = [[name, *(f"{row[method]:.5g}" for method in methods)] for name, row in errors.items()]
    if "hpo" in methods:
        ratios = (
            statistics.geometric_mean(row["hpo"] / row[method] for row in errors.values())
            for method in methods
        )
        rows.append(["hpo's ratio, geometric mean", *(f"{ratio:.3f}" for ratio in ratios)])
    return format_table(["log loss or RMSE", *methods], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tables", nargs="+", default=["tuning"], help="names of tables or groups")
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--rerun", nargs="+", default=(), choices=METHODS)
    parser.add_argument("--seconds", type=float, default=30)
    args = parser.parse_args()
    tables = json.loads((args.directory / "tables.json").read_text())
    if unknown := set(args.tables) - {*tables, *(table["group"] for table in tables.values())}:
        parser.error(f"tables.json has no table or group {min(unknown)!r}")
    cache = args.directory / "results.json"
    results = json.loads(cache.read_text()) if cache.exists() else {}
    errors: dict[str, dict[str, float]] = {}
    for name, table in tables.items():
        if not {name, table["group"]} & {*args.tables}:
            continue
        for method in args.methods:
            key = f"{name}/{method}/{args.seconds:g}s"
            if key not in results or method in args.rerun:
                frame, start = pd.read_csv(args.directory / f"{name}.csv"), time.monotonic()
                if method == "hpo":
                    error = measure_hpo(frame, table, args.seconds)
                else:
                    error = measure_peer(method, frame, table, args.seconds)
                results[key] = {"error": error, "seconds": round(time.monotonic() - start, 1)}
                cache.write_text(json.dumps(results, indent=2))
                print(f"{key}: {error:.5g} in {results[key]['seconds']} s", file=sys.stderr)
            errors.setdefault(name, {})[method] = results[key]["error"]
    print(format_results(errors, list(args.methods)))


if __name__ == "__main__":
    main()
