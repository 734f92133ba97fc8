"""Which of the data's columns the winner relies on."""

import contextlib
import hashlib

from pydantic import BaseModel

from hpo.errors import HpoError, UsageError
from hpo.export.study_data import read_validation_sample
from hpo.files import write_atomically
from hpo.objectives.adaptation import choose_metric
from hpo.report.data import ReportData
from hpo.report.rendering import Section, create_figure_section
from hpo.store.artifacts import get_model_name
from hpo.store.study import StoredStudy
from hpo.study.winner import Winner
from hpo.training.permutation import FeatureLoss, compute_feature_losses, list_features
from hpo.training.prediction import read_schema
from hpo.training.tensorflow_process import ModelSource, call_in_child_process
from hpo.user_code.files import get_builder_reference

_TITLE = "Which columns mattered"
_CACHE_NAME = ".features.json"  # beside the model
_MAX_FEATURES = 1000
_MAX_REPORTED_FEATURES = 25


class FeatureImportance(BaseModel):
    model_checksum: str
    metric: str
    row_count: int
    losses: dict[str, FeatureLoss]  # the largest first

    def summarize(self) -> dict[str, dict[str, float]]:
        return {
            "features": {name: loss.mean for name, loss in self.losses.items()},
            "feature_margins": {name: loss.margin for name, loss in self.losses.items()},
        }

    def format_message(self) -> str:
        return (
            f"How much the winner's {self.metric.replace('_', ' ')} worsens on {self.row_count:,} "
            "validation rows when one column is shuffled. Correlated columns can mask each other."
        )

    def format_rows(self) -> list[dict[str, str]]:
        """All numbers have the decimals that give the largest three digits."""
        largest = max(abs(loss.mean) + loss.margin for loss in self.losses.values())
        is_share = self.metric.endswith("accuracy")
        exponent = int(f"{largest * (100 if is_share else 1):e}".partition("e")[2])
        spec = f"z,.{max(0, 2 - exponent)}{'%' if is_share else 'f'}"
        return [
            {"column": name, "loss of score": f"{mean:{spec}}", "95% interval": f"±{margin:{spec}}"}
            for name, (mean, margin) in self.losses.items()
        ]


def find_feature_importance(study: StoredStudy, winner: Winner) -> FeatureImportance:
    """Runs the winner's model in a child process, unless the result is cached."""
    record = study.record
    if not (record.data and record.space and (features := list_features(record.data.inputs))):
        raise UsageError("--features needs a model that hpo trained on a table or on flat arrays.")
    if len(features) > _MAX_FEATURES:
        raise UsageError(
            f"Feature importance takes at most {_MAX_FEATURES:,} columns, not {len(features):,}."
        )
    name = get_model_name(winner.model_id)  # not a refit, which has trained on the validation rows
    if (archive := study.artifacts.read(name)) is None:
        raise HpoError("The winner's model is not on this disk.")
    path, checksum = study.artifacts.directory / name, hashlib.sha256(archive).hexdigest()
    with contextlib.suppress(OSError, ValueError):
        cached = FeatureImportance.model_validate_json(path.with_name(_CACHE_NAME).read_bytes())
        if cached.model_checksum == checksum:
            return cached
    schema = read_schema(path)
    metric = choose_metric(record.metric, schema)
    sample = read_validation_sample(study, winner.evidence_name)
    source = ModelSource(archive, get_builder_reference(record.space["model"]), record.fingerprint)
    row_count, losses = call_in_child_process(
        compute_feature_losses, source, schema, metric, record.data.folds, sample
    )
    ranked = dict(sorted(losses.items(), key=lambda item: -item[1].mean))
    result = FeatureImportance(
        model_checksum=checksum, metric=metric, row_count=row_count, losses=ranked
    )
    with contextlib.suppress(OSError):  # the directory may be read-only
        write_atomically(path.with_name(_CACHE_NAME), result.model_dump_json().encode())
    return result


def build_feature_section(report: ReportData) -> Section | None:
    dataset = report.study.record.data
    if not (report.winner and dataset and list_features(dataset.inputs)):
        return None
    try:
        importance = find_feature_importance(report.study, report.winner)
    except HpoError as error:
        return create_figure_section(_TITLE, message=f"Not measured: {error}")
    message, losses = importance.format_message(), importance.losses.values()
    if len(losses) > _MAX_REPORTED_FEATURES:
        message += f" These are the first {_MAX_REPORTED_FEATURES} of {len(losses):,} columns."
    context = {
        "title": _TITLE,
        "message": message,
        "rows": list(zip(importance.format_rows(), losses, strict=True))[:_MAX_REPORTED_FEATURES],
        "scale": 100 / (max(loss.mean + loss.margin for loss in losses) or 1),
    }
    return Section("features", context)
