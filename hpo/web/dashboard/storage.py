"""A storage proxy for optuna-dashboard that adds hpo's winner, and its files as artifacts.

The additions are not persisted, so they work on a read-only storage and while a study runs.
"""

import copy
import hashlib
import math
import tempfile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import optuna
from optuna.artifacts import FileSystemArtifactStore, upload_artifact
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.trial import FrozenTrial

from hpo.errors import HpoError, UsageError
from hpo.export.files import has_models, read_winner_file
from hpo.store.database import Store, silence_optuna
from hpo.store.errors import UnreadableStudyError
from hpo.store.study import StoredStudy, is_hpo_study
from hpo.store.translation import is_reserved_attribute
from hpo.study.winner import find_front, find_winner

_SUFFIXES = (".yaml", ".keras")


class _ArtifactMetadata(NamedTuple):
    id: str
    attributes: dict[str, Any]  # the system attributes that list the artifact


@BaseStorage.register
class StorageView:
    def __init__(self, store: Store, include_foreign: bool = True) -> None:
        self._store = store
        self._include_foreign = include_foreign
        self._cached_studies: dict[int, StoredStudy] = {}
        self._artifacts = {suffix: _create_artifact_metadata(suffix) for suffix in _SUFFIXES}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store.storage, name)

    def get_all_studies(self) -> list[Any]:
        try:
            studies = self._store.storage.get_all_studies()
        except UsageError:  # the storage does not exist yet
            return []
        studies = [s for s in studies if self._include_foreign or is_hpo_study(s.user_attrs)]
        for study in studies:
            if stored := self._find_by_name(study.study_name):
                study.system_attrs.update(self._list_artifact_attributes(stored))
                study.user_attrs = _format_user_attributes(stored, study.user_attrs)
        return studies

    def get_study_name_from_id(self, study_id: int) -> str:
        """Raise KeyError for a study that is absent or excluded."""
        storage = self._store.storage
        if not (self._include_foreign or is_hpo_study(storage.get_study_user_attrs(study_id))):
            raise KeyError(study_id)
        return storage.get_study_name_from_id(study_id)

    def read_identity(self, study_id: int) -> str | None:
        """Distinguish studies that have had the same ID. None if no study has it.

        A study's identity before its first trial is a prefix of its later one.
        """
        try:
            name, storage = self.get_study_name_from_id(study_id), self._store.storage
        except KeyError, UsageError:  # the latter if the storage does not exist yet
            return None
        identity = hashlib.sha256(name.encode()).hexdigest()[:16]
        try:
            trial = storage.get_trial(storage.get_trial_id_from_study_id_trial_number(study_id, 0))
        except KeyError:
            return identity
        return identity + (trial.datetime_start.isoformat() if trial.datetime_start else "")

    def get_study_system_attrs(self, study_id: int) -> dict[str, Any]:
        study = self._find_by_id(study_id)
        artifact_attributes = self._list_artifact_attributes(study) if study else {}
        return self._store.storage.get_study_system_attrs(study_id) | artifact_attributes

    def _list_artifact_attributes(self, study: StoredStudy) -> dict[str, Any]:
        attributes = self._artifacts[".yaml"].attributes
        return (
            attributes | self._artifacts[".keras"].attributes if has_models(study) else attributes
        )

    def get_all_trials(self, study_id: int, *args: Any, **kwargs: Any) -> list[FrozenTrial]:
        return list(map(_expose_constraints, self._read_trials(study_id, *args, **kwargs)))

    def _read_trials(self, study_id: int, *args: Any, **kwargs: Any) -> list[FrozenTrial]:
        """The dashboard polls for trials. A cached Optuna `Study` reads only new trials."""
        study = self._find_by_id(study_id)
        if study is None or study.record.kind == "optuna":
            return self._store.storage.get_all_trials(study_id, *args, **kwargs)
        # SQLite reuses the ID of a deleted study. The model directory is unique.
        if (
            self._cached_studies.setdefault(study_id, study).record.directory
            != study.record.directory
        ):
            self._cached_studies[study_id] = study
        return self._cached_studies[study_id].optuna.get_trials(*args, **kwargs)

    def get_best_trial(self, study_id: int) -> FrozenTrial:
        """The caller requires a trial even if none qualifies. The app then removes it."""
        numbers = self.find_best_numbers(study_id)
        storage = self._store.storage
        if numbers is None:
            return _expose_constraints(storage.get_best_trial(study_id))
        trial_id = storage.get_trial_id_from_study_id_trial_number(
            study_id, min(numbers, default=0)
        )
        return _expose_constraints(storage.get_trial(trial_id))

    def find_best_numbers(self, study_id: int) -> set[int] | None:
        """The feasible Pareto front of several objectives, or the winner. None if unreadable."""
        if (study := self._find_by_id(study_id)) is None:
            return None
        trials = study.read_trials()
        if study.record.directions[1:]:
            return {trial.number for trial in find_front(study, trials) or ()}
        return {winner.trial.number} if (winner := find_winner(study, trials)) else set()

    def _find_by_id(self, study_id: int) -> StoredStudy | None:
        return self._find_by_name(self.get_study_name_from_id(study_id))

    def _find_by_name(self, name: str) -> StoredStudy | None:
        try:
            return self._store.find(name, include_foreign=True)
        except UnreadableStudyError:  # the dashboard can still show it as any Optuna study
            return None

    def read_artifact(self, study_id: int, artifact_id: str) -> bytes:
        """Return the current winner's file."""
        suffixes = {item.id: suffix for suffix, item in self._artifacts.items()}
        if (suffix := suffixes.get(artifact_id)) is None:
            raise HpoError("There is no such artifact.")
        if (study := self._find_by_id(study_id)) is None:
            raise HpoError(f"This version of hpo cannot read the study with ID {study_id}.")
        return read_winner_file(study, suffix)

    # The dashboard lists artifacts only if it is given an object with the ArtifactStore protocol.

    def open_reader(self, artifact_id: str) -> BinaryIO:
        raise HpoError(f"Artifact {artifact_id} can be read only with a study ID.")

    def write(self, artifact_id: str, content_body: BinaryIO) -> None:
        raise HpoError("hpo does not store uploaded artifacts.")

    def remove(self, artifact_id: str) -> None:
        raise HpoError("An artifact is removed only with its study.")


def _expose_constraints(trial: FrozenTrial) -> FrozenTrial:
    """The dashboard reads one list, whereas `set_constraint` stores an attribute for each."""
    if constraints := trial.constraints:
        trial = copy.copy(trial)
        # JSON has no infinity or NaN. Only a value of at most 0 is feasible.
        values = [v if math.isfinite(v) else -1.0 if v < 0 else 1.0 for v in constraints.values()]
        trial.system_attrs = trial.system_attrs | {"constraints": values}
    return trial


def _format_user_attributes(study: StoredStudy, attributes: dict[str, Any]) -> dict[str, Any]:
    """Replace hpo's internal record in `attributes` by human-readable entries."""
    if study.record.kind == "optuna":
        return attributes
    displayed = {key: value for key, value in attributes.items() if not is_reserved_attribute(key)}
    if study.space is None or study.record.data is None:
        return {"objective": study.settings.objective} | displayed
    step = "one fold" if study.record.data.folds > 1 else "a hundredth of an epoch"
    displayed |= {"model": study.space.model, "data": study.settings.data, "step": step}
    if study.settings.max_parameters or study.settings.confirm or study.post_search.ensemble:
        winner = find_winner(study, study.read_trials())
        if winner is None or winner.why:
            displayed["winner"] = winner.why if winner else "No trial qualifies yet."
    return displayed


def _create_artifact_metadata(suffix: str) -> _ArtifactMetadata:
    """Optuna generates the attributes for an empty file in an in-memory study.

    The content is read from the current winner at each download.
    """
    storage = InMemoryStorage()
    with silence_optuna(), tempfile.TemporaryDirectory() as directory:
        study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler())
        path = Path(directory, f"winner{suffix}")
        path.touch()
        artifact_id = upload_artifact(
            artifact_store=FileSystemArtifactStore(directory),
            file_path=str(path),
            study_or_trial=study,
            mimetype="application/octet-stream",
        )
    study_id = storage.get_study_id_from_name(study.study_name)
    return _ArtifactMetadata(artifact_id, storage.get_study_system_attrs(study_id))
