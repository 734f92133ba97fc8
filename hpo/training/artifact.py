"""Saving a trained model, and verifying that the saved file reproduces its predictions."""

import functools
import importlib.util
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from hpo.data.dataset import Array, Dataset
from hpo.errors import HpoError, SystemFaultError
from hpo.outcome import ModelArtifact
from hpo.schema import SCHEMA_ENTRY, Schema
from hpo.training.archive import collect_custom_objects, describe_load_error, read_model
from hpo.training.evidence import evaluate_outputs
from hpo.training.keras_state import use_keras_state
from hpo.training.native_errors import MEMORY_ERRORS, WRITE_ERRORS
from hpo.training.prediction import decode_rows, iterate_batches
from hpo.training.serving import build_serving_model, create_serving_schema
from hpo.training.trainer import TrainingResult
from hpo.user_code.files import UserCode
from hpo.user_code.loading import load_function, load_module

_SAMPLE_ROWS = 32
# Of a probability, or in standard deviations of the target. Graph and eager kernels round apart.
_TOLERANCE = 5e-3
_HALF_PRECISION_TOLERANCE = 5e-2
_SYSTEM_ERRORS: tuple[type[Exception], ...] = (OSError, *MEMORY_ERRORS)


def create_artifact(
    result: TrainingResult, schema: Schema, builder: UserCode | None
) -> ModelArtifact:
    """`schema` is the study's. Raises `HpoError` if the saved model is not the scored one."""
    archive = _save_and_verify(result, create_serving_schema(result, schema), builder)
    data = result.data
    outputs = None if result.validation is None else result.predictions
    test_outputs = result.predict(data.test) if len(data.test) else None
    return evaluate_outputs(
        archive, data, result.metric, outputs, test_outputs, result.decision_weights
    )


def _save_and_verify(result: TrainingResult, schema: Schema, builder: UserCode | None) -> bytes:
    model = build_serving_model(result, schema)
    try:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "model.keras")
            model.save(path)
            with zipfile.ZipFile(path, "a") as archive:
                archive.writestr(SCHEMA_ENTRY, schema.model_dump_json())
            _verify_archive(path, result, schema, builder)
            return path.read_bytes()
    except WRITE_ERRORS as error:
        raise SystemFaultError(f"Cannot write the model to a temporary file: {error}") from error


def _verify_archive(
    path: Path, result: TrainingResult, schema: Schema, builder: UserCode | None
) -> None:
    """Runs the reloaded model eagerly on a sample of raw rows, which needs no tracing."""
    pool = result.rows if len(result.rows) else result.members[0][1].train
    rows = pool[:: max(1, len(pool) // _SAMPLE_ROWS)][:_SAMPLE_ROWS]
    expected = result.predict(rows)
    try:
        reloaded = read_model(path, _get_user_objects(builder))
        actual = _predict_eagerly(reloaded, result.data, schema, rows)
    except _SYSTEM_ERRORS:
        raise
    except Exception as error:
        raise HpoError(
            f"the saved model cannot be reloaded: {describe_load_error(error).rstrip('.')}. Define "
            "custom layers and Lambda's functions at the top level of the builder's file, and "
            "return each layer's __init__ arguments from its get_config."
        ) from error
    tolerance = _get_tolerance(result)
    if builder:  # a layer may be stochastic at inference, as in Monte Carlo dropout
        tolerance += 3 * np.abs(result.predict(rows) - expected).max()
    differences = np.abs(actual - expected)
    if not (differences <= tolerance).all():
        raise HpoError(
            f"the saved model does not reproduce the scored predictions: outputs differ by up to "
            f"{differences.max():.3g} after reloading. A layer has state that Keras does not save: "
            "keep arrays in add_weight(trainable=False), and return settings from get_config."
        )


@functools.lru_cache(maxsize=1)
def _get_user_objects(builder: UserCode | None) -> dict[str, object] | None:
    """The custom objects that the user will have when loading the model."""
    if builder is None:
        return None
    with use_keras_state():
        if builder.pickled is not None:
            return collect_custom_objects(load_function(builder))
        # Another instance of the module, as `hpo predict --builder` runs the file again.
        spec: Any = load_module(builder).__spec__
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return collect_custom_objects(module)


def _predict_eagerly(model: keras.Model, data: Dataset, schema: Schema, rows: Array) -> Array:
    batches = iterate_batches(schema, decode_rows(data.x[rows], data.input_center, schema))
    if schema.has_text:
        batches = (keras.tree.map_structure(keras.ops.convert_to_tensor, x) for x in batches)
    return np.concatenate([model(batch, training=False) for batch in batches])


def _get_tolerance(result: TrainingResult) -> Array | float:
    network = result.members[0][0]
    tolerance = _HALF_PRECISION_TOLERANCE if _uses_half_precision(network) else _TOLERANCE
    if result.calibration:
        return tolerance * max(1.0, result.calibration.scale)
    return tolerance * result.data.folds[0].scaling.target_spread


def _uses_half_precision(layer: keras.Layer) -> bool:
    sublayers = getattr(layer, "layers", ())
    return layer.compute_dtype.endswith("float16") or any(map(_uses_half_precision, sublayers))
