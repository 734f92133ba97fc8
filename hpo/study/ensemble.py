"""When a study builds an ensemble of its leaders, and when a stored one may win."""

import hashlib
from collections.abc import Iterable

from hpo.metrics import orient_score
from hpo.search.history import History
from hpo.store.artifacts import get_evidence_name, get_model_name
from hpo.store.records import EnsembleRecord, Trial
from hpo.store.study import StoredStudy
from hpo.study.objective import EnsembleBuilder
from hpo.study.progress import ProgressReporter

CANDIDATE_COUNT = 10
_DEFAULT_FAMILY = "tabular"
_BASE_SECONDS = 0.3
_METRIC_FUNCTION_SECONDS = 0.7  # the bootstrap calls the user's function 100 times
_SECONDS_PER_NETWORK = 0.004
_SECONDS_PER_PARAMETER = 6e-8  # to read, verify, copy and write it
_SECONDS_PER_ROW = 4e-6
_SECONDS_PER_OUTPUT = 2e-7


def is_ensemble_enabled(study: StoredStudy) -> bool:
    """A refit has seen the validation rows, so no ensemble can be compared with it."""
    settings, space = study.settings, study.record.space
    if space is None or settings.refit:
        return False
    return space["model"] == _DEFAULT_FAMILY if settings.ensemble is None else settings.ensemble


def find_eligible_ensemble(study: StoredStudy, leader: Trial) -> EnsembleRecord | None:
    """The stored ensemble, if the current settings allow it and it beats `leader`."""
    ensemble, limit = study.post_search.ensemble, study.settings.max_parameters
    if not (ensemble and is_ensemble_enabled(study)) or (limit and ensemble.parameters > limit):
        return None
    return ensemble if _is_better(study, ensemble.validation, leader.values[0]) else None


def estimate_ensemble_seconds(study: StoredStudy, history: History) -> float:
    """An upper estimate, as if every candidate and every running trial became a member."""
    data = study.record.data
    if not (data and history.leaders and is_ensemble_enabled(study)):
        return 0.0
    members = [*history.leaders[:CANDIDATE_COUNT], *history.running]
    row_count = data.validation_rows + data.test_rows
    return (
        _BASE_SECONDS
        + _METRIC_FUNCTION_SECONDS * (study.record.metric == "value")
        + _SECONDS_PER_NETWORK * len(members) * data.folds
        + _SECONDS_PER_PARAMETER * _count_parameters(members) * data.folds
        + (_SECONDS_PER_ROW + _SECONDS_PER_OUTPUT * data.inputs.outputs) * row_count
    )


def update_ensemble(
    study: StoredStudy, builder: EnsembleBuilder, history: History, reporter: ProgressReporter
) -> None:
    """Replaces the stored ensemble, unless that one is intact and at least as good."""
    leaders, results = history.leaders[:CANDIDATE_COUNT], study.post_search
    if study.settings.ensemble and study.settings.refit:
        reporter.write_note("No ensemble is built under --refit; --no-refit turns that off.")
    if not (leaders and is_ensemble_enabled(study)):
        return
    current = find_eligible_ensemble(study, leaders[0])
    if current and not _is_intact(study, current):
        current = results.ensemble = None
    ensemble = builder.build_ensemble(study, leaders)
    if ensemble and (not current or _is_better(study, ensemble.validation, current.validation)):
        artifact = ensemble.create_artifact()
        weights = {trial.number: weight for trial, weight in ensemble.weights.items()}
        results.ensemble = EnsembleRecord(
            id=hashlib.sha256(repr(weights).encode()).hexdigest()[:8],
            weights=weights,
            parameters=_count_parameters(ensemble.weights),
            validation=ensemble.validation,
            test=artifact.test,
            interval=artifact.interval,
        )
        study.save_model(results.ensemble.id, artifact)  # before the record that names it
    elif not current and leaders[1:]:
        reporter.write_note(f"No ensemble of the kept models beats trial {leaders[0].number}.")
    study.save_post_search_results()


def _count_parameters(trials: Iterable[Trial]) -> int:
    return sum(trial.parameters or 0 for trial in trials)


def _is_better(study: StoredStudy, score: float, other: float) -> bool:
    return orient_score(study.record.direction, score) < orient_score(study.record.direction, other)


def _is_intact(study: StoredStudy, ensemble: EnsembleRecord) -> bool:
    names = get_model_name(ensemble.id), get_evidence_name(ensemble.id)
    return all(map(study.artifacts.find, names))
