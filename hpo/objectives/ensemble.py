"""Building an ensemble in the coordinator, from its members' files and without Keras."""

import contextlib
import functools
import io
from dataclasses import dataclass

import numpy as np

from hpo.data.dataset import Array, Dataset
from hpo.metrics import Metric, orient_score
from hpo.objectives.keras_runtime import KerasPayload
from hpo.outcome import ModelArtifact
from hpo.store.artifacts import (
    ArtifactStore,
    CorruptModelError,
    get_evidence_name,
    get_model_name,
    get_test_outputs_name,
)
from hpo.store.records import Trial
from hpo.store.study import StoredStudy
from hpo.study.objective import Ensemble
from hpo.training.decisions import choose_decision_weights
from hpo.training.ensemble_selection import list_ensemble_weights, mix_outputs
from hpo.training.evidence import evaluate_outputs
from hpo.training.function_scores import call_metric_function
from hpo.training.scores import Scorer, apply_decision_weights, compute_score
from hpo.user_code.loading import load_function


@dataclass(frozen=True, eq=False)
class _Candidate:
    trial: Trial
    outputs: Array  # of the validation rows
    archive: bytes
    test_outputs: bytes | None


def build_ensemble(
    study: StoredStudy, leaders: list[Trial], payload: KerasPayload
) -> Ensemble | None:
    """The mixture with the lowest selection loss among those that beat the first of `leaders`."""
    data, direction, rows = payload.data, study.record.direction, payload.data.validation_rows
    found = (_read_candidate(study.artifacts, trial, data) for trial in leaders)
    if len(candidates := list(filter(None, found))) < 2:
        return None
    metric: Metric | Scorer = study.record.metric
    if payload.metric_function:
        code, form = payload.metric_function
        metric = functools.partial(call_metric_function, load_function(code), form, data.schema)
    mixtures = list_ensemble_weights(
        [candidate.outputs for candidate in candidates],
        data,
        metric,
        [candidate.trial.parameters or 0 for candidate in candidates],
        study.settings.max_parameters,
    )
    y, sample_weights = data.y[rows], data.get_weights(rows)
    for weights in mixtures:
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        members = {candidates[index]: float(weights[index]) for index in order}
        outputs = mix_outputs([member.outputs for member in members], members.values())
        decision_weights = None
        if data.schema.classes:
            decision_weights = choose_decision_weights(metric, y, outputs, sample_weights)
        decisions = apply_decision_weights(outputs, decision_weights)
        score = compute_score(metric, y, decisions, sample_weights)
        if orient_score(direction, score) < orient_score(direction, leaders[0].values[0]):
            return Ensemble(
                {member.trial: weight for member, weight in members.items()},
                score,
                functools.partial(
                    _create_artifact, members, data, metric, outputs, decision_weights
                ),
            )
    return None


def _read_candidate(artifacts: ArtifactStore, trial: Trial, data: Dataset) -> _Candidate | None:
    """None if a file is missing or damaged, or is from format 1, which stored no outputs."""
    with contextlib.suppress(CorruptModelError):
        evidence, archive, test_outputs = (
            artifacts.read(get_name(trial.number))
            for get_name in (get_evidence_name, get_model_name, get_test_outputs_name)
        )
        if evidence and archive and (test_outputs or not len(data.test)):
            outputs = np.load(io.BytesIO(evidence)).get("outputs")
            return None if outputs is None else _Candidate(trial, outputs, archive, test_outputs)
    return None


def _create_artifact(
    members: dict[_Candidate, float],
    data: Dataset,
    metric: Metric | Scorer,
    outputs: Array,
    decision_weights: Array | None,
) -> ModelArtifact:
    from hpo.training.ensemble_archive import join_archives  # h5py would slow every run's start

    archives = [member.archive for member in members]
    weights = np.array(list(members.values()), outputs.dtype)
    archive = join_archives(archives, weights, decision_weights)
    tests = [np.load(io.BytesIO(member.test_outputs)) for member in members if member.test_outputs]
    test_outputs = mix_outputs(tests, members.values()) if tests else None
    return evaluate_outputs(archive, data, metric, outputs, test_outputs, decision_weights)
