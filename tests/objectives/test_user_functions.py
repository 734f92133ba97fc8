"""What the coordinator finds out about a metric function and about a builder that compiles."""

from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from hpo.data.memory import load_dataset_from_memory
from hpo.errors import UsageError
from hpo.objectives.compiling_builders import list_compiled_parameters
from hpo.objectives.metric_function import MetricFunction, resolve_metric_function
from hpo.settings.data import DataSource
from hpo.space.reader import parse_space
from hpo.user_code.files import read_builder
from hpo.user_code.functions import capture_function

X = np.random.default_rng(0).normal(size=(100, 2))
WORDS = np.where(np.arange(100) % 4, "no", "yes")


def resolve_metric(function, y):
    data = load_dataset_from_memory((X, y), DataSource())
    return resolve_metric_function(MetricFunction(function, capture_function(function), None), data)


@pytest.mark.parametrize(
    ("function", "form", "direction", "baseline"),
    [
        (metrics.accuracy_score, "labels", "maximize", 0.75),
        (metrics.roc_auc_score, "positive", "maximize", 0.5),
        (lambda y, predicted: metrics.roc_auc_score(y, predicted), "positive", "maximize", 0.5),
        (lambda y, predicted: y == predicted, "labels", "maximize", 0.75),
        (lambda y, predicted: predicted.argmax(1) != y, "outputs", "minimize", 0.25),
    ],
)
def test_metric_function(function, form, direction, baseline):
    metric = resolve_metric(function, WORDS)
    assert (metric.form, metric.direction, metric.baseline) == (form, direction, baseline)


@pytest.mark.parametrize(
    ("function", "message"), [(lambda y: 0, "raised TypeError"), (lambda *_: 0, "give direction=")]
)
def test_unusable_metric_function_is_refused(function, message):
    with pytest.raises(UsageError, match=message):
        resolve_metric(function, X[:, 0])


def build_plain(params, input_shape, outputs):
    return params["model"]


def build_compiled(params, input_shape, outputs):
    return compile_model(params["model"], params["learning_rate"])


def compile_model(model, rate):
    return model.compile(rate)


@pytest.mark.parametrize("is_in_file", [False, True])
def test_inherited_parameters_are_left_to_compile(is_in_file):
    document = {"model": "python:build", "extends": "mlp", "params": {"weight_decay": [0, 0.1]}}
    space = parse_space(document, "space", Path())
    plain, compiled = (
        read_builder(f"{__file__}:{build.__name__}") if is_in_file else capture_function(build)
        for build in (build_plain, build_compiled)
    )
    assert list_compiled_parameters(space, plain) == []
    # The builder reads learning_rate, whose range depends on optimizer.
    expected = {"loss", "label_smoothing", "beta_2", "lr_schedule", "lr_decay"}
    assert set(list_compiled_parameters(space, compiled)) == expected
