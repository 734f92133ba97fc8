"""Adapting a metric and a space to the data."""

from dataclasses import replace

from hpo.data.dataset import Dataset
from hpo.data.layout import convert_layout
from hpo.errors import UsageError
from hpo.metrics import Metric, StudyMetric, is_regression_metric
from hpo.schema import Schema
from hpo.space.domains import Choice
from hpo.space.parameters import LOSS_PARAMETERS, Params
from hpo.space.reader import parse_length_multiple, parse_point, validate_point
from hpo.space.space import Case, Space


def choose_metric(metric: StudyMetric | None, schema: Schema) -> Metric:
    """A config's metric `value` was a function, which only the program that ran the study has."""
    metric = None if metric == "value" else metric
    regression = schema.task == "regression"
    if metric is not None and is_regression_metric(metric) != regression:
        raise UsageError(f"The metric {metric} does not apply to {schema.task}.")
    return metric or ("rmse" if regression else "accuracy")


def adapt_layout(data: Dataset, model: str, is_shifted: bool) -> Dataset:
    """The data as images, if the model or the parameter `shift` needs them."""
    schema = data.schema
    if model == "tabular" and not schema.has_flat_inputs:
        raise UsageError(
            f"The model tabular needs a table or flat rows, but a row has the shape "
            f"{schema.raw_shape}. Use --space mlp or cnn."
        )
    if schema.kind == "image" or not (model == "cnn" or is_shifted):
        return data
    if schema.kind == "sequence":
        return convert_layout(data)
    needs = "The model cnn" if model == "cnn" else "The parameter shift"
    raise UsageError(f"{needs} needs images, but a row has the shape {schema.raw_shape}.")


def has_shift(space: Space) -> bool:
    return any(case.domain != Choice((0,)) for case in space.cases.get("shift", ()))


def adapt_space(space: Space, schema: Schema, metric: StudyMetric) -> Space:
    """The space less what this task cannot use, plus what its metric calls for."""
    if not schema.has_exclusive_classes:
        return space.remove_parameters(*LOSS_PARAMETERS, "class_weight")
    return add_metric_parameters(space, metric)


def add_metric_parameters(space: Space, metric: StudyMetric | None) -> Space:
    if metric in ("balanced_accuracy", "macro_f1") and "class_weight" not in space.cases:
        weighting = (Case(Choice(("balanced", "none")), {}),)
        starts = tuple(start | {"class_weight": "balanced"} for start in space.starts)
        return replace(space, cases={**space.cases, "class_weight": weighting}, starts=starts)
    return space


def complete_queued_config(space: Space, config: str | Params) -> Params:
    """What `--try` leaves out comes from the space's first starting point."""
    source, base = f"--try {config!r}", space.starts[0] if space.starts else {}
    point = parse_point(config, source) if isinstance(config, str) else config
    point = validate_point(space, point, source, base)
    if "epochs" in space.cases and parse_length_multiple(point.get("epochs")):
        raise UsageError(f"{source}: this space sets epochs, so give a number of them.")
    has_length = "epochs" in point and "epochs" not in space.cases
    return space.complete_config(point, base) | ({"epochs": point["epochs"]} if has_length else {})
