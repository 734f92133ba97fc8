"""Each parameter's share of the variation in score, with its credible interval."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from hpo.formatting import format_quantity
from hpo.metrics import Direction
from hpo.report.data import ReportData, Scale
from hpo.report.importance.ranks import Floats, estimate_final_ranks
from hpo.report.importance.regression import sample_term_variances
from hpo.report.importance.terms import Term, build_main_term, select_interactions
from hpo.space.domains import is_number
from hpo.space.space import Space
from hpo.store.records import Trial

_MIN_TRIALS = 8
_MIN_SHARE = 0.01  # a parameter matters if its whole interval is above this
_NEGLIGIBLE_SHARE = 0.05  # and has little effect if its whole interval is below this


class Share(NamedTuple):
    """A posterior mean, and its 90% credible interval."""

    mean: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if self.low > _MIN_SHARE:
            return "matters"
        return "little effect" if self.high < _NEGLIGIBLE_SHARE else "cannot tell yet"


@dataclass(frozen=True)
class Importance:
    trial_count: int
    shares: Mapping[str, Share]  # largest first; empty unless at least one parameter matters

    def list_detected(self) -> list[str]:
        return [name for name, share in self.shares.items() if share.verdict == "matters"]

    def format_message(self) -> str:
        trials = format_quantity(self.trial_count, "trial")
        if self.shares:
            return f"Each parameter's share of the explained variation in score, from {trials}."
        return f"Cannot tell yet: in {trials}, no parameter's effect stands out from noise."

    def format_rows(self) -> list[dict[str, str]]:
        return [
            {
                "parameter": name,
                "share": f"{share.mean:.0%}",
                "90% interval": f"{share.low:.0%} to {share.high:.0%}",
                "verdict": share.verdict,
            }
            for name, share in self.shares.items()
        ]

    def summarize(self) -> dict[str, Any]:
        return {
            "params": {name: share.mean for name, share in self.shares.items()},
            "intervals": {name: [share.low, share.high] for name, share in self.shares.items()},
            "verdicts": {name: share.verdict for name, share in self.shares.items()},
            "trials": self.trial_count,
            "message": self.format_message(),
        }


def list_importances(report: ReportData) -> list[Importance]:
    """Estimate the importances in each of the study's objectives."""
    space = report.study.space
    # The epochs that the search allocates vary, but are not in the space.
    names = space.list_searched_names() if space else report.scales
    scales = {name: scale for name, scale in report.scales.items() if name in names}
    return [
        estimate_importance(report.trials, scales, direction, index, space)
        for index, direction in enumerate(report.directions)
    ]


def estimate_importance(
    trials: Sequence[Trial],
    scales: Mapping[str, Scale],
    direction: Direction,
    objective_index: int = 0,
    space: Space | None = None,
) -> Importance:
    """Estimate the shares of the parameters in `scales`."""
    lengths = _select_trial_lengths(trials, scales)
    trials = list(lengths)
    terms = [t for name in scales if (t := _build_term(name, scales[name], trials, space))]
    if len(trials) < _MIN_TRIALS or not terms:
        return Importance(len(trials), {})
    length_groups = np.rint(np.log2([length or 1 for length in lengths.values()]))
    ranks = estimate_final_ranks(trials, objective_index, direction, length_groups)
    importance = Importance(len(trials), _estimate_shares(terms, length_groups, ranks))
    return importance if importance.list_detected() else Importance(len(trials), {})


def _estimate_shares(
    main_terms: Sequence[Term], length_groups: Floats, ranks: Floats
) -> dict[str, Share]:
    """Return the shares, largest first. An interaction is split evenly between its parameters."""
    if not np.ptp(ranks):
        return {}
    # Normal plus Gumbel quantiles: an adaptive search has many good trials and a tail of bad ones.
    quantiles = ranks / len(ranks)
    target = np.array(list(map(NormalDist().inv_cdf, quantiles))) - np.log(-np.log(quantiles))
    target = (target - target.mean()) / target.std()
    # As a covariate, longer training is not credited to a parameter.
    covariate = build_main_term((), length_groups, is_ordered=True)
    terms = [*main_terms, covariate] if covariate else list(main_terms)
    terms += select_interactions(terms, target)
    names = [name for term in main_terms for name in term.names]
    weights = [[(name in t.names) / (len(t.names) or 1) for name in names] for t in terms]
    variances = sample_term_variances(terms, target) @ np.array(weights)
    totals = variances.sum(axis=1, keepdims=True)
    draws = variances / np.where(totals > 0, totals, 1)
    means = draws.mean(axis=0) / (draws.mean(axis=0).sum() or 1)
    statistics = np.c_[means, np.quantile(draws, [0.05, 0.95], axis=0).T].round(4)
    shares = zip(names, map(Share._make, statistics.tolist()), strict=True)
    return dict(sorted(shares, key=lambda item: -item[1].mean))


def _select_trial_lengths(trials: Sequence[Trial], names: Collection[str]) -> dict[Trial, float]:
    """Return the complete and pruned trials, with the epochs that the search allocated, or 0.

    A config's repeat at another length is omitted: it was chosen for the earlier trial's score.
    """
    first_lengths: dict[str, float] = {}
    lengths = {}
    for trial in trials:
        length = trial.length or trial.user_attrs.get("tuner/epochs", 0)
        length = 0 if "epochs" in names else length
        config = repr([trial.params.get(name) for name in names])
        if trial.is_counted and first_lengths.setdefault(config, length) == length:
            lengths[trial] = length
    return lengths


def _build_term(
    name: str, scale: Scale, trials: Sequence[Trial], space: Space | None
) -> Term | None:
    values = [trial.params[name] for trial in trials if name in trial.params]
    is_ordered = all(is_number(value) and math.isfinite(value) for value in values)
    categories: dict[str, int] = {}

    def encode_value(trial: Trial) -> float:
        if name not in trial.params:
            return math.nan
        value: Any = trial.params[name]
        if not is_ordered:
            return categories.setdefault(repr(value), len(categories))
        if space and scale != "categorical" and len(space.cases[name]) > 1:
            # The cases of a conditional parameter have different ranges.
            domain = space.get_domain(name, trial.params)
            return domain.get_position(value) if domain and value in domain else math.nan
        return math.log(value) if scale == "log" else float(value)

    return build_main_term((name,), np.array(list(map(encode_value, trials))), is_ordered)
