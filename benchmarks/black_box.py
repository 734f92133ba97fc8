"""The best value after 100 trials of objectives that never report, and the search's own time.

    python -m benchmarks.black_box
    python -m benchmarks.black_box --overhead

Optuna's GP sampler needs SciPy and PyTorch. Each seed shifts the domain of a test function, so that
no sampler gains from an optimum at the centre.
"""

import argparse
import time

import numpy as np
import optuna

from benchmarks.search_comparison import create_study, parse_arguments, print_row, run_cached

HARTMANN_WEIGHTS = np.array([1, 1.2, 3, 3.2])
HARTMANN_SCALES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def compute_branin(x):
    valley = x[1] + 5 - 5.1 / (4 * np.pi**2) * x[0] ** 2 + 5 / np.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10 - 0.39788735


def compute_hartmann(x):
    exponents = (HARTMANN_SCALES * (x - HARTMANN_CENTRES) ** 2).sum(axis=1)
    return 3.322369 - HARTMANN_WEIGHTS @ np.exp(-exponents)


def compute_rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def compute_ackley(x):
    envelope = 20 * np.exp(-0.2 * np.sqrt((x**2).mean()))
    return 20 + np.e - envelope - np.exp(np.cos(2 * np.pi * x).mean())


def compute_styblinski_tang(x):
    return ((x**4 - 16 * x**2 + 5 * x) / 2 + 39.166166).sum()


def compute_levy(x):
    w = 1 + (x - 1) / 4
    inner = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + inner + last


# The function, whose minimum is 0, its dimension, and the bounds of each variable.
FUNCTIONS = {
    "branin-2": (compute_branin, 2, -5, 10),
    "hartmann-6": (compute_hartmann, 6, 0, 1),
    "rosenbrock-4": (compute_rosenbrock, 4, -5, 10),
    "ackley-5": (compute_ackley, 5, -20, 40),
    "styblinski-tang-5": (compute_styblinski_tang, 5, -5, 5),
    "levy-10": (compute_levy, 10, -10, 10),
}


def evaluate_trees(trial: optuna.Trial) -> float:
    """Return the validation RMSE of LightGBM on Friedman's first regression problem."""
    import lightgbm
    from sklearn.datasets import make_friedman1

    x, y = make_friedman1(1000, noise=1, random_state=0)
    params = {
        "learning_rate": trial.suggest_float("learning_rate", 0.005, 1, log=True),
        "num_leaves": trial.suggest_int("num_leaves", 2, 64, log=True),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, 100, log=True),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.1, 1),
        "lambda_l2": trial.suggest_float("lambda_l2", 1e-3, 100, log=True),
        "extra_trees": trial.suggest_categorical("extra_trees", [False, True]),
    }
    fixed = {"num_threads": 1, "verbose": -1, "max_bin": 31}
    model = lightgbm.train(params | fixed, lightgbm.Dataset(x[:500], y[:500]), 50)
    return np.sqrt(np.mean((model.predict(x[500:], num_threads=1) - y[500:]) ** 2))


def run_search(problem: str, method: str, seed: int) -> float:
    def evaluate_function(trial: optuna.Trial) -> float:
        function, dimension, low, high = FUNCTIONS[problem]
        shift = np.random.default_rng([1, seed]).uniform(-0.1, 0.1, dimension) * (high - low)
        return function(shift + [trial.suggest_float(f"x{i}", low, high) for i in range(dimension)])

    study = create_study(method, seed)
    study.optimize(evaluate_function if problem in FUNCTIONS else evaluate_trees, n_trials=100)
    return study.best_value


def measure_overhead(method: str, trial_count: int) -> float:
    """Return the mean CPU milliseconds of a trial of 10 parameters after `trial_count` trials."""
    space = {f"x{i}": optuna.distributions.FloatDistribution(-10, 10) for i in range(10)}
    study = create_study(method, 0)
    for x in np.random.default_rng(0).uniform(-10, 10, (trial_count, 10)):
        params = dict(zip(space, x, strict=True))
        trial = optuna.create_trial(params=params, distributions=space, value=compute_levy(x))
        study.add_trial(trial)
    times = []
    for _ in range(31):  # the first trial fills the caches, and is not counted
        trial = study.ask(space)
        study.tell(trial, compute_levy(np.array([*trial.params.values()])))
        times.append(time.process_time())
    return 1000 * np.diff(times).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--overhead", action="store_true", help="measure the time per trial")
    args = parse_arguments(parser, ["tpe", "gp", "hpo"])
    if args.overhead:
        print_row(["ms per trial after this many", *args.methods])
        for count in (100, 5000, 20000):
            print_row([str(count), *(f"{measure_overhead(m, count):.1f}" for m in args.methods)])
        return
    print_row(["median (range)", *args.methods])
    for problem in [*FUNCTIONS, "lightgbm"]:
        cells = [problem]
        for method in args.methods:
            values = [
                run_cached(
                    args.cache, f"{method}-{problem}-{seed}", run_search, problem, method, seed
                )
                for seed in range(args.seeds)
            ]
            cells.append(f"{np.median(values):.3g} ({min(values):.3g} to {max(values):.3g})")
        print_row(cells)


if __name__ == "__main__":
    main()
