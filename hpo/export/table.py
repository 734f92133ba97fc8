"""Every trial as a row: the report's table and the CSV export."""

import json
from collections.abc import Iterable, Sequence

from hpo.export.spreadsheet import to_csv
from hpo.space.parameters import Value
from hpo.store.records import Trial

# Each is a field of `Trial`. Test scores are omitted, so that nobody selects by them.
_TRAINING_FIELDS = ("parameters", "seconds", "epochs_trained", "origin", "worker")
_OBJECTIVE_FIELDS = ("seconds", "origin", "worker")


def list_parameter_names(trials: Iterable[Trial]) -> list[str]:
    return list({name: None for trial in trials for name in trial.params})


def build_trial_table(
    trials: Sequence[Trial], parameter_names: Sequence[str]
) -> tuple[list[str], list[list[Value]]]:
    """The column names and the rows. An inactive parameter is None."""
    is_training = any(trial.kernels is not None for trial in trials) or not trials
    fields = _TRAINING_FIELDS if is_training else _OBJECTIVE_FIELDS
    other_count = max((len(trial.other_values) for trial in trials), default=0)
    attribute_names = list({name: None for trial in trials for name in trial.user_attrs})
    scores = ["validation", *(f"validation_{index + 2}" for index in range(other_count))]
    leading, trailing = ["trial", "state", *scores, *fields], ["ending", "reason"]
    columns = [
        *leading,
        *(f"params.{name}" if name in leading + trailing else name for name in parameter_names),
        *(f"user_attrs.{name}" for name in attribute_names),
        *trailing,
    ]
    rows = [
        [
            trial.number,
            trial.state,
            *(trial.values or [None] * len(scores)),
            *(getattr(trial, field) for field in fields),
            *(_to_cell(trial.params.get(name)) for name in parameter_names),
            *(_to_cell(trial.user_attrs.get(name)) for name in attribute_names),
            trial.ending,
            trial.reason,
        ]
        for trial in trials
    ]
    return columns, rows


def _to_cell(value: object) -> Value:
    return value if isinstance(value, Value) else json.dumps(value)


def format_trials_csv(trials: Sequence[Trial]) -> bytes:
    columns, rows = build_trial_table(trials, list_parameter_names(trials))
    return to_csv([columns, *rows])
