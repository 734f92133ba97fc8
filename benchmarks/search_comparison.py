"""What the search benchmarks share: the methods, a result cache and confidence intervals."""

import argparse
import json
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import optuna
from optuna import pruners, samplers
from threadpoolctl import threadpool_limits


def create_study(method: str, seed: int, max_steps: int | None = None) -> optuna.Study:
    """Create a minimizing study. `method` is `SAMPLER` or `SAMPLER+PRUNER`."""
    from hpo.search.pruner import Pruner
    from hpo.search.sampler import Sampler

    sampler_name, _, pruner_name = method.partition("+")
    sampler_class = {
        "hpo": Sampler,
        "random": samplers.RandomSampler,
        "tpe": samplers.TPESampler,
        "gp": samplers.GPSampler,
    }[sampler_name]
    create_pruner = {
        "": pruners.NopPruner,
        "hpo": lambda: Pruner(max_steps),
        "median": pruners.MedianPruner,
        "halving": pruners.SuccessiveHalvingPruner,
        "hyperband": lambda: pruners.HyperbandPruner(1, max_steps),
    }[pruner_name]
    # Hyperband assigns its brackets by a hash of the study's name.
    return optuna.create_study(
        study_name=f"seed-{seed}", sampler=sampler_class(seed=seed), pruner=create_pruner()
    )


def parse_arguments(parser: argparse.ArgumentParser, methods: list[str]) -> argparse.Namespace:
    """Add the common options, parse the command line, and limit the process to one thread."""
    parser.add_argument("--methods", nargs="+", default=methods)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--cache", type=Path, help="directory that keeps the result of each run")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    threadpool_limits(1)
    return parser.parse_args()


def run_cached[**P, T](
    directory: Path | None, key: str, run: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Return the result of `run`, from the JSON file for `key` in `directory` if it exists."""
    if directory is None:
        return run(*args, **kwargs)
    path = directory / f"{key}.json"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run(*args, **kwargs)))
    return json.loads(path.read_text())


def format_mean(values: np.ndarray) -> str:
    """Format the mean of `values` (tasks x seeds), with its 95% interval over the seeds."""
    variance = values.var(axis=1, ddof=1).mean() / values.size
    return f"{values.mean():.3f} ± {1.96 * np.sqrt(variance):.3f}"


def print_row(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)
