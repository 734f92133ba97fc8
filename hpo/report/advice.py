"""Notes on a winner: its uncertainty, and which ranges to widen."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hpo.metrics import Direction, StudyMetric, format_score, get_direction, orient_score

_MAX_LISTED_TIES = 6
_TOLERANCE = 1e-12  # for rounding


def format_winner_notes(summary: Mapping[str, Any]) -> Iterator[str]:
    """Format the notes for a result of `summarize_winner`, which may come from a server."""
    score = summary.get("refit", {}).get("trial_validation", summary["validation"])
    scores = summary.get("baseline"), score, summary["interval"]
    if note := format_baseline_note(summary["metric"], *scores, summary["direction"][0]):
        yield note
    if "why" in summary:
        yield summary["why"]
    if "confirmed" in summary:
        means = (
            f"trial {entry['trial']} {format_score(summary['metric'], entry['mean'])}"
            for entry in summary["confirmed"]
        )
        yield f"Means over fresh seeds: {', '.join(means)}."
    elif ties := summary["ties"]:
        more = f" and {len(ties) - _MAX_LISTED_TIES:,} more" if len(ties) > _MAX_LISTED_TIES else ""
        listed = ", ".join(map(str, ties[:_MAX_LISTED_TIES]))
        yield (
            f"It cannot be told apart from trial{'s' * (len(ties) > 1)} {listed}{more} on these "
            "rows. --confirm 3 reruns the leaders and picks by the mean."
        )
    yield from summary["advice"] or ["No range needs widening."]


def format_baseline_note(
    metric: StudyMetric,
    baseline: float | None,
    score: float | None,
    interval: Sequence[float] | None,
    direction: Direction = "minimize",
) -> str | None:
    """A sentence, unless the validation `score` is clearly better than `baseline`.

    `direction` is that of a metric function. A built-in metric has its own.
    """
    if baseline is None or score is None:
        return None
    direction = direction if metric == "value" else get_direction(metric)
    reference = f"the best constant answer ({format_score(metric, baseline)})"
    baseline_loss = orient_score(direction, baseline) - _TOLERANCE
    if orient_score(direction, score) >= baseline_loss:
        return f"The winner does not beat {reference}."
    if any(orient_score(direction, bound) >= baseline_loss for bound in interval or ()):
        margin = "by more than the validation set's sampling error"
        return f"The winner does not beat {reference} {margin}."
    return None
