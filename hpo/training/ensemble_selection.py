"""Greedy ensemble selection with replacement (Caruana et al., 2004), on validation outputs."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from hpo.data.dataset import Array, Dataset
from hpo.metrics import Metric, get_direction, orient_score
from hpo.training.scores import Scorer, compute_score

_ROUND_COUNT = 20
_PATH_MIXTURE_COUNT = 5
_LEADER_SHARES = (0.25, 0.5, 0.75)
_MAX_VALUES = 50_000  # of one candidate; more validation rows are subsampled
_MIN_LIKELIHOOD = 1e-7


def list_ensemble_weights(
    outputs: Sequence[Array],
    data: Dataset,
    metric: Metric | Scorer,
    sizes: Sequence[int],
    max_size: int | None,
) -> list[Array]:
    """Mixtures of several `outputs`, lowest loss first, each with a weight for every candidate.

    These are the best on the greedy path, and blends of its optimum with the first candidate: the
    leader of a noisy metric is hard to beat without it. The `sizes` of a mixture's members sum to
    at most `max_size`.
    """
    values, compute_loss = _create_selection_problem(outputs, data, metric)
    units = np.eye(len(values))

    def is_within_limit(weights: Array) -> bool:
        return max_size is None or bool(np.dot(weights > 0, sizes) <= max_size)

    def rank_mixtures(mixtures: Iterable[Array]) -> list[Array]:
        distinct = {weights.tobytes(): weights for weights in mixtures if is_within_limit(weights)}
        return sorted(distinct.values(), key=lambda w: compute_loss(np.tensordot(w, values, 1)))

    counts, path = np.zeros(len(values)), []
    for round_number in range(1, _ROUND_COUNT + 1):
        path.append(rank_mixtures((counts + units) / round_number)[0])
        counts = np.round(path[-1] * round_number)
    best = rank_mixtures(path)[:_PATH_MIXTURE_COUNT]
    blends = [share * units[0] + (1 - share) * best[0] for share in _LEADER_SHARES]
    return [weights for weights in rank_mixtures(best + blends) if np.count_nonzero(weights) > 1]


def mix_outputs(outputs: Sequence[Array], weights: Iterable[float]) -> Array:
    """The weighted sum in the dtype of `outputs`, as the exported ensemble computes it."""
    products = (values * weight for values, weight in zip(outputs, weights, strict=True))
    return np.asarray(sum(products))


def _create_selection_problem(
    outputs: Sequence[Array], data: Dataset, metric: Metric | Scorer
) -> tuple[Array, Callable[[Array], float]]:
    """Each candidate's values, and the loss of a mean of them.

    Classes are selected by log loss under any metric: one that counts labels is too noisy. That
    takes only the probability of each true label.
    """
    schema, rows = data.schema, data.validation_rows
    row_count = _MAX_VALUES // (1 if schema.has_exclusive_classes else schema.outputs)
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[: max(1, row_count)])
    y, weights = data.y[rows[sample]], data.get_weights(rows[sample])
    if not schema.classes:
        name = metric if isinstance(metric, str) else "rmse"
        return (
            np.array([values[sample] for values in outputs], np.float64),
            lambda mean: orient_score(get_direction(name), compute_score(name, y, mean, weights)),
        )
    if schema.is_multi_label:
        likelihoods = [np.where(y, values[sample], 1 - values[sample]) for values in outputs]
    else:
        likelihoods = [values[sample, y][:, None] for values in outputs]
    return (
        np.maximum(likelihoods, _MIN_LIKELIHOOD, dtype=np.float64),
        lambda mean: -float(np.average(np.log(mean).mean(1), weights=weights)),
    )
