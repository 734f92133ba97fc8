"""Between hpo's trials and Optuna's."""

from typing import Any

from optuna.trial import FrozenTrial, TrialState
from pydantic import TypeAdapter

from hpo.outcome import LITERALS_ATTRIBUTE, NORMAL_ENDINGS, Ending, TrainingLog
from hpo.store.records import Trial

# An objective may use any attribute name, so hpo's attributes of its trials are nested in this one.
NAMESPACE = "hpo"
OUTPUT_ATTRIBUTE = "hpo:output"
# Also serves a trial that other code has ended, such as optuna-dashboard.
_ENDING_BY_STATE: dict[str, Ending] = {"COMPLETE": "finished", "PRUNED": "pruned", "FAIL": "error"}
_LOG = TypeAdapter(TrainingLog)


def is_reserved_attribute(key: str) -> bool:
    return key.partition(":")[0] == NAMESPACE


def list_literal_names(frozen: FrozenTrial) -> tuple[str, ...]:
    return tuple(frozen.system_attrs.get(LITERALS_ATTRIBUTE, ()))


def build_attributes(trial: Trial) -> dict[str, Any]:
    """hpo's user attributes. Each costs a statement, so what the state implies is omitted."""
    attributes: dict[str, Any] = {
        "origin": trial.origin,
        "worker": trial.worker,
        "retry_of": trial.retry_of,
        "ending": None if trial.ending in NORMAL_ENDINGS else trial.ending,
        "reason": trial.reason or None,
        "seconds": trial.seconds if trial.ending else None,
    }
    if trial.kernels is not None:
        plan = {"seed": trial.seed, "kernels": trial.kernels, "level": trial.rung}
        attributes |= {
            "plan": plan | {"cost": trial.cost},
            "parameters": trial.parameters,
            "epochs_trained": trial.epochs_trained if trial.ending else None,
            "test": trial.test,
            "interval": trial.interval,
            "log": _LOG.dump_python(trial.log, mode="json", exclude_defaults=True) or None,
        }
    attributes = {key: value for key, value in attributes.items() if value is not None}
    return {NAMESPACE: attributes} if trial.kernels is None else attributes


def is_hpo_trial(frozen: FrozenTrial, kind: str) -> bool:
    """Whether the trial belongs to a study of this `StudyRecord.kind`, or other code added it."""
    if kind == "optuna":
        return frozen.state != TrialState.WAITING
    return ("plan" if kind == "keras" else NAMESPACE) in frozen.user_attrs


def convert_trial(frozen: FrozenTrial, kind: str) -> Trial:
    attributes = {"keras": frozen.user_attrs, "function": frozen.user_attrs.get(NAMESPACE)}.get(
        kind
    )
    attributes = attributes or {}
    values = frozen.values or ()
    trial = Trial(
        number=frozen.number,
        params=dict(frozen.params),
        origin=attributes.get("origin", ""),
        worker=attributes.get("worker", ""),
        reason=attributes.get("reason", ""),
        validation=values[0] if values else None,
        other_values=tuple(values[1:]),
        curve=dict(sorted(frozen.intermediate_values.items())),
        seconds=attributes.get("seconds", 0.0),
        started=frozen.datetime_start,
        ended=frozen.datetime_complete,
        is_feasible=all(value <= 0 for value in frozen.constraints.values()),
        literal_names=list_literal_names(frozen),
        retry_of=attributes.get("retry_of"),
    )
    if frozen.state.is_finished():
        trial.ending = attributes.get("ending", _ENDING_BY_STATE[frozen.state.name])
    if kind == "keras":
        _add_training_fields(trial, attributes)
    else:
        attribute_items = frozen.user_attrs.items()
        trial.user_attrs = {
            k: value for k, value in attribute_items if not is_reserved_attribute(k)
        }
    if kind == "optuna" and frozen.duration:
        trial.seconds = round(frozen.duration.total_seconds(), 3)
    return trial


def _add_training_fields(trial: Trial, attributes: dict[str, Any]) -> None:
    plan = attributes["plan"]
    trial.seed, trial.kernels = plan["seed"], plan["kernels"]
    trial.rung, trial.cost = plan["level"], plan["cost"]
    trial.length = float(trial.params["epochs"] or 0)
    trial.epochs_trained = attributes.get("epochs_trained", 0.0)
    trial.parameters = attributes.get("parameters")
    trial.test = attributes.get("test")
    trial.log = _LOG.validate_python(attributes.get("log", {}))
    trial.interval = tuple(attributes["interval"]) if "interval" in attributes else None
