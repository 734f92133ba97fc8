"""Studies that plain Optuna writes, with values that a test can predict."""

import math

import optuna

from hpo.store.database import silence_optuna

MARKUP = "</script><img src=x><b>%{x}"


def evaluate_mixed(trial):
    """Negative and infinite values, NaN steps, a constraint, and conditional parameters."""
    number = trial.number
    trial.suggest_float("rate", 1e-6, 1.0, log=True)
    trial.suggest_float("offset", 1, 1000)
    trial.suggest_categorical("kind", [None, 2, 0.5, MARKUP])
    if number % 2:
        trial.suggest_int("depth", 1, 9)
    trial.set_user_attr("remark", MARKUP)
    trial.set_user_attr("sizes", [number, 1])
    trial.set_constraint("budget", 1 if number == 11 else -1)
    for step in range(3):
        trial.report(math.nan if (number, step) == (1, 2) else -1000.0 - number + step, step)
    if number == 1:
        raise optuna.TrialPruned
    return math.inf if number == 2 else -1000 - number / 1000


def evaluate_pair(trial):
    """Under minimize and maximize, the front is 0, 1 and 3: the infeasible 4 dominates all."""
    trial.suggest_float("x", 0, 1)
    trial.set_constraint("budget", 1 if trial.number == 4 else -1)
    return [(1, 10), (2, 20), (3, 15), (4, 40), (0, 50)][trial.number]


_STUDIES = {
    "low": (evaluate_mixed, ["minimize"], 12),
    "fewer": (evaluate_mixed, ["minimize"], 4),
    "high": (evaluate_mixed, ["maximize"], 4),
    "pair": (evaluate_pair, ["minimize", "maximize"], 5),
}


def create_plain_studies(path, *names):
    path.parent.mkdir(exist_ok=True)
    storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
    with silence_optuna():
        for name in names:
            objective, directions, trial_count = _STUDIES[name]
            sampler = optuna.samplers.RandomSampler(seed=0)
            study = optuna.create_study(
                storage=storage, study_name=name, directions=directions, sampler=sampler
            )
            study.optimize(objective, trial_count)
    storage.engine.dispose()
