"""Objectives with known effects, searched adaptively and pruned, for parameter importance."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

import optuna

import hpo
from hpo.report.importance.estimate import estimate_importance
from hpo.store.database import silence_optuna
from hpo.store.translation import convert_trial


class Problem(NamedTuple):
    names: tuple[str, ...]  # the parameters that have an effect, largest first
    compute_loss: Callable[[dict], float]
    noise: float


def compute_bowl(params):
    return 4 * (params["x"] - 0.3) ** 2 + (math.log10(params["rate"]) + 2) ** 2 / 16


PROBLEMS = {
    "noise": Problem((), lambda p: 0, 1),
    "one effect": Problem(("x",), lambda p: 3.5 * p["x"], 1),
    "two effects": Problem(("x", "rate"), compute_bowl, 0.05),
    "no noise": Problem(("x", "rate"), compute_bowl, 0),
    "interaction": Problem(("x", "y"), lambda p: (p["x"] - 0.5) * (p["y"] - 0.5), 0.02),
    "conditional": Problem(
        ("momentum", "optimizer"), lambda p: (p.get("momentum", 0.6) - 0.9) ** 2, 0.03
    ),
}
SCALES = dict.fromkeys(("x", "y", "z", "depth", "momentum"), "linear") | {"rate": "log"}
SCALES |= dict.fromkeys(("activation", "optimizer"), "categorical")


def create_objective(problem, seed):
    rng = random.Random(seed)

    def evaluate(trial):
        for name in ("x", "y", "z"):
            trial.suggest_float(name, 0, 1)
        trial.suggest_float("rate", 1e-5, 1, log=True)
        trial.suggest_int("depth", 1, 4)
        trial.suggest_categorical("activation", ["relu", "tanh", "gelu"])
        if trial.suggest_categorical("optimizer", ["adam", "sgd"]) == "sgd":
            trial.suggest_float("momentum", 0, 1)
        loss = problem.compute_loss(trial.params) + rng.gauss(0, problem.noise)
        for step in range(1, 5):
            trial.report(loss + 5 / step + rng.gauss(0, problem.noise / 2), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    return evaluate


def run_planted_study(problem, trial_count, seed, sampler="tpe", storage=None):
    components = (
        {"sampler": hpo.Sampler(seed=seed), "pruner": hpo.Pruner(max_steps=4)}
        if sampler == "hpo"
        else {"sampler": optuna.samplers.TPESampler(seed=seed)}
    )
    with silence_optuna():
        study = optuna.create_study(storage=storage, study_name="planted", **components)
        study.optimize(create_objective(PROBLEMS[problem], seed), trial_count)
    return study


def estimate_planted_importances(problem, trial_counts, seed, sampler="tpe"):
    """Return the estimate after each of `trial_counts` trials of one study."""
    study = run_planted_study(problem, max(trial_counts), seed, sampler)
    trials = [convert_trial(frozen, "optuna") for frozen in study.trials]
    return [estimate_importance(trials[:count], SCALES, "minimize") for count in trial_counts]
