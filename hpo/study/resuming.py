"""From the requested settings and the stored study to the record of the study to run."""

import importlib.metadata
import platform
import shlex
import time

from hpo.documents import validate_document
from hpo.errors import UsageError
from hpo.search.history import get_config_key
from hpo.search.ranking import rank_trials
from hpo.settings.data import NOT_A_FILE, DataSource
from hpo.settings.study import (
    BUDGET_FIELDS,
    KERAS_FIELDS,
    OBJECTIVE_FIELDS,
    TRANSIENT_FIELDS,
    Settings,
    format_flag,
)
from hpo.store.records import StudyRecord
from hpo.store.study import StoredStudy, create_directory_name
from hpo.study.objective import Objective

_MAX_INHERITED_CONFIGS = 60
_LIBRARIES = ("hpo", "keras", "tensorflow", "optuna", "numpy")


def merge_stored_settings(settings: Settings, stored: StoredStudy) -> Settings:
    """What this call leaves unset stays as the study last had it."""
    given, saved = settings.dump_given(), stored.record.settings
    if stored.record.kind == "optuna" and "objective" in given:
        saved = {"direction": stored.record.directions}
    is_parent = stored.name != settings.study_name
    excluded: set[str] = set()
    # A budget belongs to its command; only a call by the study's name alone reuses the last one.
    if given.keys() & (BUDGET_FIELDS | {"space", "objective", "tries"}) or is_parent:
        excluded |= BUDGET_FIELDS
    if is_parent and "data" in given:
        excluded |= DataSource.model_fields.keys()
        excluded |= set() if _has_same_labels(settings, stored) else {"metric"}
    if given.keys() & {"space", "objective"}:  # which may be of another kind than the stored one
        excluded |= KERAS_FIELDS if "objective" in given else OBJECTIVE_FIELDS
    merged = {key: saved[key] for key in saved if key not in excluded} | given
    if "direction" in given and "objective" not in merged:
        raise UsageError("--direction applies only to --objective.")
    source = f"With the stored settings of {stored.name!r}"
    return validate_document(Settings, merged | {"study": settings.study_name}, source, format_flag)


def _has_same_labels(settings: Settings, stored: StoredStudy) -> bool:
    labels = {(label or "").casefold() for label in (settings.label, stored.settings.label)}
    return (
        stored.record.data is not None
        and settings.data == stored.settings.data != NOT_A_FILE
        and len(labels) == 1
        and settings.task in (None, stored.record.data.inputs.task)
    )


def create_record(settings: Settings, objective: Objective) -> StudyRecord:
    given = settings.dump_given()
    return objective.create_record(
        directory=create_directory_name(settings.study_name),
        settings={key: given[key] for key in given if key not in TRANSIENT_FIELDS},
        versions=get_versions(),
        last_run=time.time(),
    )


def get_versions(*other_packages: str) -> dict[str, str]:
    versions = {package: _get_version(package) for package in (*_LIBRARIES, *other_packages)}
    return {"python": platform.python_version()} | versions


def _get_version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # such as a build called tensorflow-cpu
        return "unknown"


def inherit_configs(record: StudyRecord, objective: Objective, parent: StoredStudy) -> StudyRecord:
    """Adds the parent's complete configs, best first, each adapted to the new objective."""
    leaders = rank_trials(parent.record.directions, parent.read_trials())
    adapted = (objective.adapt_config(trial.params) for trial in leaders)
    distinct = {get_config_key(params): params for params in adapted}
    inherited = list(distinct.values())[:_MAX_INHERITED_CONFIGS]
    return record.model_copy(update={"parent": parent.name, "inherited": inherited})


def merge_records(record: StudyRecord, stored: StudyRecord) -> StudyRecord:
    """`record` as the continuation of `stored`."""
    queue = stored.queue + [params for params in record.queue if params not in stored.queue]
    kept = {key: getattr(stored, key) for key in ("directory", "parent", "inherited", "versions")}
    return record.model_copy(update=kept | {"queue": queue})


def create_mismatch_error(study_name: str, differences: list[str]) -> UsageError:
    return UsageError(
        f"The study {study_name!r} cannot continue with these settings:\n"
        + "".join(f"  {difference}\n" for difference in differences)
        + "To start a new study that keeps its history, run the same command with: "
        + f"--study {shlex.quote(study_name + '-2')} --from {shlex.quote(study_name)}"
    )
