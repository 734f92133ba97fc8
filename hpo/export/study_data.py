"""The data that a stored study ran on: all of it from its files, or the stored sample."""

import io

import numpy as np

from hpo.data.dataset import Array, Dataset
from hpo.data.load import load_dataset
from hpo.errors import UsageError
from hpo.settings.data import DataSource
from hpo.store.records import StudyRecord
from hpo.store.study import StoredStudy
from hpo.training.sample import select_validation_sample


def reload_dataset(source: DataSource, record: StudyRecord) -> Dataset:
    fingerprint = record.data.fingerprint if record.data else None
    data = load_dataset(source, fingerprint)
    if data.fingerprint != fingerprint:
        raise UsageError(f"The data {source.data} has changed since the study ran.")
    return data


def read_validation_sample(study: StoredStudy, evidence_name: str) -> dict[str, Array]:
    """What `select_validation_sample` stored. Format 1 stored none, so its data is read again."""
    if content := study.artifacts.read(evidence_name):
        arrays = np.load(io.BytesIO(content))
        if sample := {name: arrays[name] for name in arrays if name.startswith("sample_")}:
            return sample
    return select_validation_sample(reload_dataset(study.settings.source, study.record))
