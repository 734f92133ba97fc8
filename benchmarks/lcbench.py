"""Regret against training cost on learning curves, for hpo's search, Optuna's and Syne Tune's.

    python -m benchmarks.lcbench --data DIRECTORY --tasks held-out
    python -m benchmarks.lcbench --tasks recorded --cache DIRECTORY

`--data` holds `model.onnx` and `encoding.json`: YAHPO Gym's surrogate (Pfisterer and others) of
LCBench (Zimmer, Lindauer and Hutter). `--tasks recorded` needs no data: it records curves of
LightGBM and scikit-learn models on scikit-learn's data sets.

`--methods syne-tune` runs Syne Tune's ASHA-CQR, which takes over a second for each trial.

Cost is in units of the median full training of a task's reference configs. Regret is the validation
error, scaled so that their median final error is 1 and their best is 0.
It is 1 before the first result.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from optuna.distributions import FloatDistribution, IntDistribution

from benchmarks.search_comparison import (
    format_mean,
    parse_arguments,
    print_row,
    run_cached,
)
from benchmarks.tuners import Space, create_tuner

type Curves = tuple[np.ndarray, np.ndarray]  # cumulative costs and errors, by step

BUDGETS = np.arange(1, 81) / 4
REPORTED_BUDGETS = (2, 5, 10, 20)
METHODS = ["random", "tpe+median", "tpe+halving", "tpe+hyperband", "hpo+hpo"]
LCBENCH_SPACE: Space = {
    "batch_size": IntDistribution(16, 512, log=True),
    "learning_rate": FloatDistribution(1e-4, 0.1, log=True),
    "momentum": FloatDistribution(0.1, 0.99),
    "weight_decay": FloatDistribution(1e-5, 0.1),
    "num_layers": IntDistribution(1, 5),
    "max_units": IntDistribution(64, 1024, log=True),
    "max_dropout": FloatDistribution(0, 1),
}
LIGHTGBM_SPACE: Space = {
    "learning_rate": FloatDistribution(0.005, 1, log=True),
    "num_leaves": IntDistribution(2, 64, log=True),
    "min_data_in_leaf": IntDistribution(2, 100, log=True),
    "feature_fraction": FloatDistribution(0.1, 1),
    "lambda_l2": FloatDistribution(1e-3, 100, log=True),
}
MLP_SPACE: Space = {
    "hidden_layer_sizes": IntDistribution(4, 128, log=True),
    "learning_rate_init": FloatDistribution(1e-4, 0.3, log=True),
    "alpha": FloatDistribution(1e-5, 10, log=True),
    "batch_size": IntDistribution(32, 256, log=True),
}


@dataclass
class Task:
    name: str
    space: Space
    get_curves: Callable[[np.ndarray], Curves]  # of a matrix with one config in each row
    reference_configs: np.ndarray


def sample_configs(space: Space, count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    columns = []
    for domain in space.values():
        spacing = np.geomspace if domain.log else np.linspace
        column = rng.permutation(spacing(domain.low, domain.high, count))
        columns.append(column.round() if isinstance(domain, IntDistribution) else column)
    return np.column_stack(columns)


def load_lcbench_tasks(directory: Path, held_out: bool) -> Iterator[Task]:
    """Yield every third task in the order of the codes if `held_out`, else the other tasks."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(directory / "model.onnx", options)
    codes = json.loads((directory / "encoding.json").read_text())["OpenML_task_id"]
    names = sorted(codes.keys() - {"#na#", "167083"}, key=codes.get)
    epochs = np.arange(2, 52)  # the surrogate's epoch 1 precedes any training
    for index, name in enumerate(names):

        def get_curves(configs: np.ndarray, code: int = codes[name]) -> Curves:
            rows = np.column_stack([np.tile(epochs, len(configs)), configs.repeat(50, axis=0)])
            inputs = {"x_cat": np.full((len(rows), 1), code, "i4"), "x_cont": rows.astype("f4")}
            output = session.run(None, inputs)[0].reshape(len(configs), 50, -1).astype(float)
            return np.maximum.accumulate(output[..., 0], axis=1), 100 - output[..., 1]

        if (index % 3 == 2) == held_out:
            yield Task(name, LCBENCH_SPACE, get_curves, sample_configs(LCBENCH_SPACE, 4000))


def train_lightgbm(params: dict, x: np.ndarray, y: np.ndarray) -> list[float]:
    import lightgbm

    objective = "binary" if y.dtype == bool else "l2"
    fixed = {"objective": objective, "num_threads": 1, "verbose": -1, "max_bin": 31}
    log: dict = {}
    lightgbm.train(
        params | fixed,
        lightgbm.Dataset(x[::2], y[::2]),
        valid_sets=[lightgbm.Dataset(x[1::2], y[1::2])],
        callbacks=[lightgbm.record_evaluation(log)],
    )
    return next(iter(log["valid_0"].values()))


def train_mlp(params: dict, x: np.ndarray, y: np.ndarray) -> list[float]:
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier(
        **params, early_stopping=True, validation_fraction=0.6, max_iter=20, n_iter_no_change=20
    )
    return [1 - score for score in model.set_params(random_state=0).fit(x, y).validation_scores_]


def record_curves(train: Callable, space: Space, configs: np.ndarray, data: tuple) -> list:
    curves = []
    for config in configs:
        params = {
            name: int(value) if isinstance(domain, IntDistribution) else value
            for (name, domain), value in zip(space.items(), config, strict=True)
        }
        start = time.process_time()
        errors = train(params, *data)
        costs = np.arange(1, len(errors) + 1) / len(errors) * (time.process_time() - start)
        curves.append([costs.tolist(), errors])
    return curves


def load_recorded_tasks(cache: Path | None) -> Iterator[Task]:
    """Yield tasks in which a config gets the curve of the nearest of 400 recorded configs."""
    from sklearn import datasets

    pixels, digits = datasets.load_digits(return_X_y=True)
    features, diagnoses = datasets.load_breast_cancer(return_X_y=True)
    friedman = datasets.make_friedman1(1500, noise=1, random_state=0)
    for name, train, space, data in [
        ("lightgbm-digits", train_lightgbm, LIGHTGBM_SPACE, (pixels, digits > 4)),
        ("lightgbm-cancer", train_lightgbm, LIGHTGBM_SPACE, (features, diagnoses > 0)),
        ("lightgbm-friedman", train_lightgbm, LIGHTGBM_SPACE, friedman),
        ("mlp-digits", train_mlp, MLP_SPACE, (pixels / 16, digits)),
    ]:
        configs = sample_configs(space, 400)
        table = np.array(run_cached(cache, name, record_curves, train, space, configs, data))

        def get_curves(queries: np.ndarray, configs=configs, table=table, space=space) -> Curves:
            is_log = [domain.log for domain in space.values()]
            known, asked = (np.where(is_log, np.log(rows), rows) for rows in (configs, queries))
            distances = (((asked[:, None] - known) / np.ptp(known, axis=0)) ** 2).sum(axis=2)
            nearest = table[distances.argmin(axis=1)]
            return nearest[:, 0], nearest[:, 1]

        yield Task(name, space, get_curves, configs)


def measure_reference(task: Task) -> tuple[float, float, float]:
    """Return the median cost, the median and the least final error of the reference configs."""
    batches = map(task.get_curves, np.array_split(task.reference_configs, 100))
    costs, errors = map(np.concatenate, zip(*batches, strict=True))
    return np.median(costs[:, -1]), np.median(errors[:, -1]), errors[:, -1].min()


def run_search(task: Task, reference: tuple, method: str, seed: int) -> list[list[float]]:
    """Return two regrets at each of `BUDGETS`: of any reported score, and of complete trials."""
    unit_cost, median_error, least_error = reference
    step_count = task.get_curves(task.reference_configs[:1])[0].size
    tuner = create_tuner(method, task.space, seed, step_count)
    regrets = np.full((2, len(BUDGETS)), np.inf)
    spent = 0.0
    while spent < BUDGETS[-1]:
        params = tuner.start_trial()
        costs, errors = (row[0] for row in task.get_curves(np.array([[*params.values()]])))
        for step, (cost, error) in enumerate(zip(costs, errors, strict=True), start=1):
            is_complete = step == step_count
            reached = regrets[: 1 + is_complete, BUDGETS.searchsorted(spent + cost / unit_cost) :]
            np.minimum(reached, (error - least_error) / (median_error - least_error), out=reached)
            if tuner.report_step(step, error, cost):
                break
        spent += cost / unit_cost
    return np.where(np.isinf(regrets), 1, regrets).tolist()


def run_method(tasks: list[Task], method: str, seed_count: int, cache: Path | None) -> np.ndarray:
    """Return regrets as an array of tasks x seeds x kinds of regret x budgets."""
    regrets = []
    for index, task in enumerate(tasks):
        reference = run_cached(cache, f"reference-{task.name}", measure_reference, task)
        for seed in range(1000 * index, 1000 * index + seed_count):
            key = f"{method}-{task.name}-{seed}"
            regrets.append(run_cached(cache, key, run_search, task, reference, method, seed))
    return np.reshape(regrets, (len(tasks), seed_count, 2, -1))


def print_tables(regrets: dict[str, np.ndarray]) -> None:
    for kind, title in enumerate(["any reported score", "best complete trial"]):
        means = {method: runs[:, :, kind].mean(axis=(0, 1)) for method, runs in regrets.items()}
        peers = [mean[-1] for method, mean in means.items() if method.startswith("tpe")]
        target = min(peers, default=0)
        print_row([title, *map(str, REPORTED_BUDGETS), f"trainings to {target:.3f}"])
        for method, runs in regrets.items():
            cells = [format_mean(runs[..., kind, 4 * budget - 1]) for budget in REPORTED_BUDGETS]
            reached = BUDGETS[means[method] <= target]
            print_row([method, *cells, f"{reached[0]:g}" if len(reached) else ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="directory with LCBench's surrogate")
    parser.add_argument("--tasks", choices=["held-out", "tuning", "recorded"], default="held-out")
    args = parse_arguments(parser, METHODS)
    if args.tasks == "recorded":
        tasks = list(load_recorded_tasks(args.cache))
    elif args.data is None:
        parser.error(f"--tasks {args.tasks} needs --data")
    else:
        tasks = list(load_lcbench_tasks(args.data, args.tasks == "held-out"))
    print_tables({name: run_method(tasks, name, args.seeds, args.cache) for name in args.methods})


if __name__ == "__main__":
    main()
