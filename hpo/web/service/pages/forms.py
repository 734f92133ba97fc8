"""HTML form fields for the settings of a submission, derived from the API's schema."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import ValidationError

from hpo.settings.study import Settings
from hpo.web.service.errors import convert_validation_error
from hpo.web.service.schemas import LIST_SETTINGS, Submission

_PROPERTIES = Submission.model_json_schema(by_alias=False)["properties"]
# Where the setting's name or its command-line help does not suit a form.
_TEXTS = {
    "label": ("Column to predict", ""),
    "study": ("Name", ""),
    "space": ("Model", "Default: tabular for a table, and else mlp."),
    "trials": ("Trials", "In total, pruned ones included."),
    "time": ("Time limit", "Such as 90s, 10m or 2h."),
    "metric": ("Metric", "Default: accuracy, or rmse for regression."),
    "drop": ("Leave out", "Columns that the model must not use."),
    "missing": ("Missing value", "A cell that marks a missing value, such as -999."),
    "keep": ("Keep", "Columns to use though they look like an id."),
    "categorical": ("Categorical", "Columns whose numbers are categories."),
    "validation_data": ("Validation data", "Rows to choose the winner on. Default: held out."),
    "test_data": ("Test data", "Rows for the final score. Default: held out."),
    "tries": ("Try", "A config of your own, such as depth=3,keep_prob=0.8."),
}


@dataclass(frozen=True)
class FormField:
    name: str
    label: str
    description: str
    kind: Literal["text", "checkbox", "select", "checkboxes"]
    choices: Sequence[str]
    default: str
    values: Sequence[str]  # as submitted

    @property
    def is_changed(self) -> bool:
        return any(value != self.default for value in self.values)


@dataclass(frozen=True)
class SettingsForm:
    """The non-empty values of a submitted form, by the setting's name."""

    values: Mapping[str, Sequence[str]]

    @classmethod
    def from_items(cls, items: Iterable[tuple[str, object]]) -> Self:
        values: dict[str, list[str]] = {}
        for name, value in items:
            if isinstance(value, str) and value.strip():
                values.setdefault(name, []).append(value)
        return cls(values)

    def add_defaults(self, **defaults: str) -> SettingsForm:
        return SettingsForm({name: [text] for name, text in defaults.items()} | dict(self.values))

    def get_text(self, name: str) -> str:
        return self.values.get(name, [""])[0]

    def parse_settings(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the settings in `names` as the body of an API request."""
        texts = {
            Submission.model_fields[name].alias or name: (
                list(self.values[name]) if name in LIST_SETTINGS else self.get_text(name)
            )
            for name in names
            if name in self.values
        }
        try:
            body = Submission.model_validate(texts, strict=False)
        except ValidationError as error:
            raise convert_validation_error(error.errors()[0]) from error
        return body.model_dump(exclude_unset=True, by_alias=True)

    def describe_fields(
        self, names: Iterable[str], choices: Mapping[str, Sequence[str]] | None = None
    ) -> list[FormField]:
        """`choices` adds to the schema's. A setting whose choices are empty gets no field."""
        choices = choices or {}
        return [
            self._describe_field(name, choices.get(name, ()))
            for name in names
            if name not in choices or choices[name]
        ]

    def _describe_field(self, name: str, choices: Sequence[str]) -> FormField:
        schema, setting = _PROPERTIES[name], Settings.model_fields[name]
        choices = choices or schema.get("anyOf", [schema])[0].get("enum", ())
        if setting.annotation == bool | None:
            choices = ("true", "false")
        kind: Literal["text", "checkbox", "select", "checkboxes"] = "text"
        if choices:
            kind = "checkboxes" if name in LIST_SETTINGS else "select"
        elif setting.annotation is bool:
            kind = "checkbox"
        label, description = _TEXTS.get(
            name, (name.replace("_", " ").capitalize(), schema.get("description", ""))
        )
        # The default space depends on the data.
        default = setting.default if isinstance(setting.default, str) and name != "space" else ""
        return FormField(
            name, label, description, kind, choices, default, self.values.get(name, ())
        )
