"""Trials, winners and studies as plain dictionaries, for `--json` and the service."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from hpo.objectives.baseline import compute_baseline
from hpo.report.ranges import suggest_wider_ranges
from hpo.report.validation_results import find_threshold, find_validation_results
from hpo.store.records import Trial
from hpo.store.study import StoredStudy
from hpo.study.winner import Winner, find_front, find_winner


def get_validation(trial: Trial) -> float | list[float] | None:
    """The trial's score, or a list of them for several objectives."""
    return list(trial.values) if trial.other_values else trial.validation


def get_winner_validation(winner: Winner) -> float | list[float] | None:
    return get_validation(winner.trial) if winner.trial.other_values else winner.validation


def list_metric_names(study: StoredStudy) -> list[str]:
    """The name of each objective's metric. An objective's unnamed values are numbered."""
    record = study.record
    if record.data:
        return [record.metric_name or record.metric]
    count = len(record.directions)
    numbered = ["value"] if count == 1 else [f"value {index + 1}" for index in range(count)]
    return study.optuna.metric_names or numbered


def get_metric_name(study: StoredStudy) -> str:
    """The name of the one metric, or "value" if there are several."""
    name, *others = list_metric_names(study)
    return "value" if others else name


def find_baseline(study: StoredStudy, winner: Winner | None) -> float | None:
    """Format 1 did not record it, but the winner's validation labels determine it."""
    record = study.record
    if record.baseline is not None or record.metric == "value" or winner is None:
        return record.baseline
    y = find_validation_results(study, winner).get("true")
    return None if y is None else compute_baseline(record.metric, y)


def summarize_trial(trial: Trial) -> dict[str, Any]:
    return {
        "trial": trial.number,
        "state": trial.state,
        "params": trial.params,
        "validation": get_validation(trial),
        "ending": trial.ending,
        "reason": trial.reason,
        "origin": trial.origin,
        "worker": trial.worker,
        "parameters": trial.parameters,
        "epochs_trained": trial.epochs_trained,
        "seconds": trial.seconds,
        "user_attrs": trial.user_attrs,
    }


def summarize_ensemble(winner: Winner) -> dict[str, Any] | None:
    if winner.ensemble is None:
        return None
    trial, weights = winner.trial, winner.ensemble.weights
    return {
        "members": [{"trial": number, "weight": weight} for number, weight in weights.items()],
        "best_trial": {
            "trial": trial.number,
            "validation": trial.validation,
            "test": winner.trial_test,
            "parameters": trial.parameters,
        },
    }


def summarize_winner(study: StoredStudy, trials: Sequence[Trial], winner: Winner) -> dict[str, Any]:
    trial = winner.trial
    summary: dict[str, Any] = {
        "study": study.name,
        "trial": trial.number,
        "params": trial.params,
        "metric": study.record.metric,
        "metric_name": get_metric_name(study),
        "validation": get_winner_validation(winner),
        "test": winner.test,
        "baseline": find_baseline(study, winner),
        "linear_baseline": study.record.linear_baseline,
        "threshold": find_threshold(study, winner),
        "direction": list(study.record.directions),
        "user_attrs": trial.user_attrs,
        "model": str(winner.model) if winner.model else None,
        "interval": winner.interval,
        "parameters": winner.parameters,
        "ties": [tie.number for tie in winner.ties],
        "advice": suggest_wider_ranges(study, trial),
    }
    if trial.kernels is not None:
        summary["backend"] = trial.kernels.get("backend", "tensorflow")
        summary["device"] = trial.log.device or None
    if winner.refit:
        summary["refit"] = {"trial_validation": trial.validation}
    if winner.means:
        summary["confirmed"] = [{"trial": n, "mean": mean} for n, mean in winner.means.items()]
    if ensemble := summarize_ensemble(winner):
        summary["ensemble"] = ensemble
    if winner.overruled:
        summary["optuna_best_trial"] = winner.overruled.number
    if winner.why:
        summary["why"] = winner.why
    if (front := find_front(study, trials)) is not None:
        summary["pareto"] = [summarize_trial(member) for member in front]
    return summary


def summarize_study(
    study: StoredStudy, running: bool, trials: Sequence[Trial] | None = None
) -> dict[str, Any]:
    """A caller that has read the `trials` passes them, so that its results agree."""
    trials = study.read_trials() if trials is None else trials
    winner = find_winner(study, trials)
    # Plain Optuna records no runs.
    starts = (trial.started.timestamp() for trial in reversed(trials) if trial.started)
    last_run = datetime.fromtimestamp(study.record.last_run or next(starts, 0))
    return {
        "study": study.name,
        "running": running,
        "space": study.settings.space if study.space else None,
        "data": study.settings.data if study.space else None,
        "objective": study.settings.objective,
        "metric": study.record.metric,
        "metric_name": get_metric_name(study),
        "trials": sum(trial.is_counted for trial in trials),
        "states": dict(Counter(trial.state for trial in trials)),
        "trial": winner.trial.number if winner else None,
        "validation": get_winner_validation(winner) if winner else None,
        "test": winner.test if winner else None,
        "why": winner.why if winner else "",
        "last_run": last_run.astimezone().isoformat("T", "seconds"),
    }
