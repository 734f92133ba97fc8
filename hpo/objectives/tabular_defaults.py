"""What a `tabular` study takes from its data: folds, parameters and starting points."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

from hpo.data.dataset import Dataset
from hpo.data.splits import DEFAULT_FOLDS
from hpo.errors import UsageError
from hpo.settings.data import DataSource
from hpo.settings.study import Settings
from hpo.space.parameters import Params, Tabular
from hpo.space.space import Space
from hpo.training.tabular.layout import create_layout

# On more rows, one network that trains five times as long is better than five networks.
_MAX_ROWS_PER_SECOND = 500
_UNTIMED_SECONDS = 30
_BATCH_SIZE_FACTOR = 2  # of the square root of the training rows
_MIN_SKEWNESS = 1.0


def choose_folds(
    settings: Settings, data: Dataset, load_data: Callable[[DataSource, str | None], Dataset]
) -> tuple[Settings, Dataset]:
    """For a new study: `settings` with `folds` where `time` allows it, and the data so split."""
    row_count = len(data.x) - len(data.test)
    is_affordable = row_count <= _MAX_ROWS_PER_SECOND * (settings.time or _UNTIMED_SECONDS)
    is_fixed = settings.folds or settings.time_column or settings.validation_data
    if is_affordable and not is_fixed and len(data.folds) == 1:
        bagged = settings.model_copy(update={"folds": DEFAULT_FOLDS})
        # The data may have its own validation rows, or too few groups.
        with contextlib.suppress(UsageError):
            return bagged, load_data(bagged.source, None)
    return settings, data


def adapt_tabular_space(space: Space, data: Dataset) -> Space:
    """`space` less the parameters that affect no column, with starting points for `data`."""
    layout = create_layout(Tabular(), data)
    is_regression = data.schema.task == "regression"
    has_effect = {
        "numeric_scaling": layout.numbers,
        "category_embedding_size": layout.embedded,
        "target_transform": is_regression,
    } | dict.fromkeys(
        ("numeric_embedding", "bins", "frequencies", "frequency_scale"), layout.continuous_count
    )
    space = space.remove_parameters(*(name for name in has_effect if not has_effect[name]))
    batch_size = round(_BATCH_SIZE_FACTOR * math.sqrt(len(data.folds[0].train)))
    is_skewed = is_regression and _is_target_skewed(data)

    def adapt_start(start: Params) -> Params:
        params = space.complete_config(start)
        if domain := space.get_domain("batch_size", params):
            start = {"batch_size": domain.find_nearest(batch_size)} | start
        if not is_skewed and "none" in (space.get_domain("target_transform", params) or ()):
            start = start | {"target_transform": "none"}
        return start

    return replace(space, starts=tuple(map(adapt_start, space.starts)))


def _is_target_skewed(data: Dataset) -> bool:
    y = data.y[data.training_rows]
    deviations = y - y.mean(0)
    return bool(((deviations**3).mean(0) > _MIN_SKEWNESS * y.std(0) ** 3).any())
