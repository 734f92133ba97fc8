"""The winner's stored validation results, as `serialize_validation_results` wrote them."""

import contextlib
import io
from collections.abc import Mapping

import numpy as np

from hpo.data.dataset import Array
from hpo.store.artifacts import CorruptModelError
from hpo.store.study import StoredStudy
from hpo.study.winner import Winner


def find_validation_results(study: StoredStudy, winner: Winner) -> Mapping[str, Array]:
    """Empty unless the file is on this disk, and intact."""
    with contextlib.suppress(CorruptModelError):
        if content := study.artifacts.read(winner.evidence_name):
            arrays: Mapping[str, Array] = np.load(io.BytesIO(content))
            return arrays
    return {}


def find_threshold(study: StoredStudy, winner: Winner) -> float | None:
    """Of two classes, the second one's probability above which it is predicted, if not 0.5."""
    schema = study.record.data.inputs if study.record.data else None
    if not (schema and schema.has_exclusive_classes and schema.outputs == 2):
        return None
    weights = find_validation_results(study, winner).get("decision_weights")
    return None if weights is None else float(weights[0] / weights.sum())
