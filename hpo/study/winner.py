"""Which trial or ensemble won. Every output asks here, so that they all agree."""

import functools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpo.errors import HpoError
from hpo.metrics import format_score, orient_score
from hpo.search.ranking import find_pareto_front, find_size_front, rank_trials
from hpo.store.artifacts import ArtifactStore, ModelId, get_evidence_name, get_model_name
from hpo.store.records import EnsembleRecord, Trial
from hpo.store.study import StoredStudy
from hpo.study.ensemble import find_eligible_ensemble


@dataclass(frozen=True)
class Winner:
    """Of several objectives, it is the member of the Pareto front that is best in the first."""

    trial: Trial  # the best single one, also if an ensemble wins
    trial_test: float | None  # of that trial's own model, or of its refit
    ensemble: EnsembleRecord | None  # if it wins, the properties below describe it
    interval: tuple[float, float] | None  # of `score`
    refit: bool
    ties: list[Trial]  # the others whose scores lie inside that interval
    means: dict[int, float]  # of the reruns, by trial, if --confirm chose
    overruled: Trial | None  # Optuna's best trial, if that is another
    why: str  # the reason, if the winner is not Optuna's best trial
    artifacts: ArtifactStore

    @property
    def title(self) -> str:
        if self.ensemble:
            return f"an ensemble of {len(self.ensemble.weights)} trials"
        return f"trial {self.trial.number}"

    @property
    def score(self) -> float | None:
        """The validation score by which it won."""
        return (self.ensemble or self.trial).validation

    @property
    def validation(self) -> float | None:
        """None once refitted: that model has seen the validation rows."""
        return None if self.refit else self.score

    @property
    def test(self) -> float | None:
        return self.ensemble.test if self.ensemble else self.trial_test

    @property
    def parameters(self) -> int | None:
        return (self.ensemble or self.trial).parameters

    @property
    def model_id(self) -> ModelId:
        return self.ensemble.id if self.ensemble else self.trial.number

    @property
    def model_name(self) -> str:
        return get_model_name(self.model_id, self.refit)

    @property
    def evidence_name(self) -> str:
        return get_evidence_name(self.model_id)

    @functools.cached_property
    def model(self) -> Path | None:
        """None unless the file is on this disk, and matches its checksum."""
        return self.artifacts.find(self.model_name)


def get_rerun_means(study: StoredStudy, trial_numbers: Iterable[int]) -> dict[int, float]:
    """The mean rerun score of each of these trials whose reruns all succeeded."""
    reruns = study.post_search.reruns
    return {
        number: statistics.fmean(score for score in reruns[number] if score is not None)
        for number in trial_numbers
        if None not in reruns[number]
    }


def select_best_mean(study: StoredStudy, means: dict[int, float]) -> int | None:
    direction = study.record.direction
    return min(means, key=lambda number: orient_score(direction, means[number]), default=None)


def find_winner(study: StoredStudy, trials: Sequence[Trial]) -> Winner | None:
    record, settings, results = study.record, study.settings, study.post_search
    leaders = rank_trials(record.directions, trials, settings.max_parameters)
    if not leaders:
        return None
    best = rank_trials(record.directions, trials)[0] if settings.max_parameters else leaders[0]
    chosen, reasons = leaders[0], []
    if chosen is not best:
        reasons.append(f"has more than {settings.max_parameters:,} parameters")
    contenders = {trial.number: trial for trial in leaders[: settings.confirm]}
    means = get_rerun_means(study, contenders) if contenders.keys() <= results.reruns.keys() else {}
    if (number := select_best_mean(study, means)) is not None:
        chosen = contenders[number]
        reasons.append("did not have the best mean over the --confirm reruns")
    ensemble, why = find_eligible_ensemble(study, leaders[0]), []
    if ensemble:
        why.append(
            f"The winner is an ensemble of trials {', '.join(map(str, ensemble.weights))} "
            f"(validation {format_score(record.metric, ensemble.validation)}). The best single "
            f"config is trial {chosen.number} ({format_score(record.metric, chosen.validation)})."
        )
    if chosen is not best:
        why.append(
            f"Trial {best.number} has the best single score "
            f"({format_score(record.metric, best.validation)}) but {reasons[0]}"
            + ("." if ensemble else f", so the winner is trial {chosen.number}.")
        )
    scores = results.rebuilt.get(chosen.number, chosen)
    refit = results.refit if settings.refit else None
    refit = refit if refit and refit.trial == chosen.number else None
    low, high = scores.interval or (math.inf, -math.inf)
    ties = [other for other in leaders if other is not chosen and low <= other.values[0] <= high]
    return Winner(
        trial=chosen,
        trial_test=(refit or scores).test,
        ensemble=ensemble,
        interval=(ensemble or scores).interval,
        refit=refit is not None,
        ties=[] if ensemble else ties,
        means=means,
        overruled=None if chosen is best else best,
        why=" ".join(why),
        artifacts=study.artifacts,
    )


def require_winner(study: StoredStudy, trials: Sequence[Trial]) -> Winner:
    if winner := find_winner(study, trials):
        return winner
    limit = study.settings.max_parameters
    condition = f" with at most {limit:,} parameters" if limit else ""
    if not all(trial.is_feasible for trial in trials):
        condition = " that meets its constraints"
    message = f"The study {study.name!r} has no complete trial{condition} yet."
    explained = (trial for trial in trials if trial.reason and trial.ending != "interrupted")
    if first := next(explained, None):
        message += f" Trial {first.number} ended because: {first.reason}"
    raise HpoError(message)


def find_front(study: StoredStudy, trials: Sequence[Trial]) -> list[Trial] | None:
    """The Pareto front of several objectives or, under --pareto, of score and size."""
    directions, settings = study.record.directions, study.settings
    if not (directions[1:] or settings.pareto):
        return None
    ranked = rank_trials(directions, trials, settings.max_parameters)
    return find_pareto_front(directions, ranked) if directions[1:] else find_size_front(ranked)
