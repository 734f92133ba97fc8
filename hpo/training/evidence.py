"""A model's scores and outputs, saved so that reports and ensembles need no Keras."""

import io
import math

import numpy as np

from hpo.data.dataset import Array, Dataset
from hpo.metrics import Metric
from hpo.outcome import ModelArtifact
from hpo.training.intervals import compute_confidence_interval
from hpo.training.sample import select_validation_sample
from hpo.training.scores import Scorer, apply_decision_weights, compute_score

WORST_EXAMPLES = 24


def evaluate_outputs(
    archive: bytes,
    data: Dataset,
    metric: Metric | Scorer,
    outputs: Array | None,
    test_outputs: Array | None,
    decision_weights: Array | None,
) -> ModelArtifact:
    """The artifact of the model in `archive`. `outputs` are of `data.validation_rows`."""
    evidence, interval, test_score, test_file = b"", None, None, io.BytesIO()
    if outputs is not None:
        rows, decisions = data.validation_rows, apply_decision_weights(outputs, decision_weights)
        evidence = serialize_validation_results(data, rows, outputs, decision_weights)
        interval = compute_confidence_interval(
            metric, data.y[rows], decisions, data.get_weights(rows)
        )
    if test_outputs is not None:
        decisions = apply_decision_weights(test_outputs, decision_weights)
        score = compute_score(metric, data.y[data.test], decisions, data.get_weights(data.test))
        test_score = score if math.isfinite(score) else None
        np.save(test_file, test_outputs, allow_pickle=False)
    return ModelArtifact(archive, evidence, test_score, interval, test_file.getvalue())


def serialize_validation_results(
    data: Dataset, rows: Array, predictions: Array, decision_weights: Array | None
) -> bytes:
    """An .npz file about the validation rows.

    `outputs` has the model's probabilities or values, `row_ids` those of `Dataset`, and `weights`
    any sample weights. Format 1 stored none of the three.
    `true` and `predicted` hold each row's class index or targets, in the form of `Dataset.y`. For
    images, `worst` has the indices in those arrays of the most confident errors, with their
    `images` and the `confidence` of the wrong class.
    """
    true = data.y[rows]
    if data.schema.has_exclusive_classes:
        predicted = apply_decision_weights(predictions, decision_weights).argmax(1)
    elif data.schema.is_multi_label:
        predicted = (apply_decision_weights(predictions, decision_weights) > 0.5).astype(true.dtype)
    else:
        predicted = predictions.reshape(true.shape)
    arrays = {"true": true, "predicted": predicted, "outputs": predictions}
    for name, values in (("row_ids", data.row_ids), ("weights", data.weights)):
        if values is not None:
            arrays[name] = values[rows]
    if decision_weights is not None:
        arrays["decision_weights"] = decision_weights
    if data.schema.kind == "image" and data.schema.has_exclusive_classes:
        wrong = np.flatnonzero(predicted != true)
        worst = wrong[np.argsort(predictions[wrong, true[wrong]], kind="stable")][:WORST_EXAMPLES]
        arrays |= {
            "worst": worst,
            "images": data.x[rows[worst]],
            "confidence": predictions[worst, predicted[worst]],
        }
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays, **select_validation_sample(data))
    return file.getvalue()
