"""A model in another runtime's format, verified in that runtime before it is written."""

import contextlib
import importlib
import importlib.util
import io
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpo.data.dataset import Array
from hpo.errors import HpoError, UsageError
from hpo.export.study_data import read_validation_sample, reload_dataset
from hpo.metrics import Metric, format_score
from hpo.schema import Schema
from hpo.store.study import StoredStudy
from hpo.training.intervals import compute_confidence_interval
from hpo.training.prediction import compute_outputs, decode_rows, iterate_batches, read_schema
from hpo.training.runtime import suppress_native_logs
from hpo.training.scores import apply_decision_weights, compute_score
from hpo.training.tensorflow_process import call_with_tensorflow

_OUTPUT_TOLERANCE = 5e-3  # of a probability, or in standard deviations of the target
_SCORE_TOLERANCE = 0.1  # of the width of the score's 95% interval

type Runner = Callable[[dict[str, Array]], Array]  # from the inputs by name to the outputs


class Format(NamedTuple):
    title: str
    extra: str  # also the prefix of its module, which has `convert_model` and `create_runner`
    packages: tuple[str, ...]


_ONNX = Format("ONNX", "onnx", ("onnx", "onnxruntime", "tf2onnx"))
_LITERT = Format("LiteRT", "litert", ("ai_edge_litert",))


class StoredModel(NamedTuple):
    path: Path
    evidence_name: str
    validation: float | None
    test: float | None


class ScoredRows(NamedTuple):
    """The rows on which a model got its printed score, with the fields of `Dataset`."""

    split: str
    metric: Metric
    score: float
    x: Array
    y: Array
    weights: Array | None


def export_converted_model(
    study: StoredStudy, stored: StoredModel, suffix: str, load_model: Callable[[Path], Any]
) -> tuple[bytes, str]:
    """The file's content, and a sentence on its verification."""
    runtime_format = _ONNX if suffix == ".onnx" else _LITERT
    title, extra, packages = runtime_format
    if study.record.kind != "keras":
        raise UsageError(
            f"A KerasTuner study stores no rows on which to verify an export to {title}. Export "
            f'it as .keras, and call model.export(path, format="{extra}").'
        )
    if not all(map(importlib.util.find_spec, packages)):
        raise UsageError(f"An export to {title} needs an extra: pip install 'hpo[{extra}]'.")
    schema, sample = read_schema(stored.path), read_validation_sample(study, stored.evidence_name)
    arguments = runtime_format, schema, sample, _find_scored_rows(study, stored)
    return call_with_tensorflow(_convert_and_verify, load_model(stored.path), *arguments)


def _find_scored_rows(study: StoredStudy, stored: StoredModel) -> ScoredRows | None:
    """None if the data is unavailable, or if no score is that of the saved model itself."""
    try:
        data, metric = reload_dataset(study.settings.source, study.record), study.record.metric
    except UsageError:
        return None
    split, rows, score = "test", data.test, stored.test
    if score is None and len(data.folds) == 1:
        split, rows, score = "validation", data.validation_rows, stored.validation
    if score is None or metric == "value":
        return None
    return ScoredRows(split, metric, score, data.x[rows], data.y[rows], data.get_weights(rows))


def _convert_and_verify(
    model: Any,
    runtime_format: Format,
    schema: Schema,
    sample: Mapping[str, Array],
    scored: ScoredRows | None,
) -> tuple[bytes, str]:
    import keras

    title, center = runtime_format.title, sample.get("sample_center")
    names = [tensor.name for tensor in model.inputs]
    advice = "Export it as .keras or .savedmodel."
    if runtime_format == _LITERT and any(
        x.dtype == "float64" for x in model.inputs + model.outputs
    ):
        advice = f"The model computes in float64, which LiteRT lacks. {advice}"

    def run_rows(x: Array) -> Array:
        outputs = []
        for batch in iterate_batches(schema, decode_rows(x, center, schema)):
            arrays = (
                np.asarray(array).reshape(-1, *tensor.shape[1:]).astype(_get_dtype(tensor))
                for array, tensor in zip(keras.tree.flatten(batch), model.inputs, strict=True)
            )
            outputs.append(run_batch(dict(zip(names, arrays, strict=True))))
        return np.concatenate(outputs)

    # The converters print their progress, and raise errors of many types.
    with (
        suppress_native_logs(),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        module = importlib.import_module(f"hpo.export.{runtime_format.extra}_model")
        try:
            content: bytes = module.convert_model(model, schema.model_dump_json())
            run_batch: Runner = module.create_runner(content)
            actual = run_rows(sample["sample_x"])
        except Exception as error:
            cause = module.describe_error(error)
            raise UsageError(f"{title} cannot run this model: {cause}. {advice}") from error
    expected = compute_outputs(model, schema, decode_rows(sample["sample_x"], center, schema))
    unit = 1.0 if schema.classes else sample["sample_y"].std(0)
    differences = np.abs(actual - expected)
    if not np.allclose(actual, expected, 1e-6, _OUTPUT_TOLERANCE * unit):
        raise HpoError(
            f"In {title}, the model's outputs differ from those in Keras by up to "
            f"{differences.max():.3g}, so no file was written. {advice}"
        )
    message = f"In {title}, its outputs on {len(actual):,} validation rows are within "
    message += f"{differences.max():.1g} of Keras'"
    if scored is None:
        return content, f"{message}."
    score = _verify_score(
        scored, apply_decision_weights(run_rows(scored.x), schema.decision_weights)
    )
    return content, f"{message}, and its {scored.split} {scored.metric} is {score}."


def _verify_score(scored: ScoredRows, decisions: Array) -> str:
    arguments = scored.metric, scored.y, decisions, scored.weights
    score = compute_score(*arguments)
    low, high = compute_confidence_interval(*arguments) or (0, 0)
    actual, expected = (format_score(scored.metric, value) for value in (score, scored.score))
    if not np.isclose(score, scored.score, 1e-3, _SCORE_TOLERANCE * (high - low)):
        raise HpoError(
            f"The converted model's {scored.split} {scored.metric} is {actual}, not {expected}, "
            "so no file was written. Export it as .keras or .savedmodel."
        )
    return actual


def _get_dtype(tensor: Any) -> Any:
    return object if tensor.dtype == "string" else tensor.dtype
