"""The request and response bodies, from which the OpenAPI document is generated."""

import copy
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from hpo.metrics import Direction, StudyMetric
from hpo.outcome import TrialStateName as TrialState
from hpo.settings.data import PATH_FIELDS, DataSource
from hpo.settings.study import PRUNER_NAMES, SAMPLER_NAMES, Settings
from hpo.space.parameters import Params
from hpo.web.service.queue import State

# An explicit allowlist, so that a new setting is restricted to the operator by default.
REQUEST_SETTINGS = (
    *DataSource.model_fields,
    *("space", "study", "metric", "trials", "time", "target", "patience", "trial_time", "seed"),
    *("sampler", "pruner", "cold", "tries", "from_study", "max_parameters", "pareto", "confirm"),
    *("refit", "workers", "objective", "direction", "ensemble", "backend"),
)
LIST_SETTINGS = tuple(
    name for name, field in DataSource.model_fields.items() if field.annotation == tuple[str, ...]
)
_Score = float | Literal["Infinity", "-Infinity", "NaN"]
_Scores = Annotated[
    _Score | list[_Score] | None, Field(description="A list for several objectives.")
]
_Duration = Annotated[float, Field(gt=0)] | str | None
_JSON_OVERRIDES: dict[str, tuple[Any, str | None]] = {
    "space": (str | dict[str, Any], "A built-in space, or the content of a space file."),
    "objective": (None, "A name from GET /v1/server."),
    "direction": (Direction | list[Direction], "One for each of the objective's values."),
    # Only names: FILE.py:NAME would let a request choose code.
    "sampler": (Literal[SAMPLER_NAMES], "The search algorithm."),
    "pruner": (Literal[PRUNER_NAMES], "The early-stopping algorithm."),
    "time": (_Duration, None),
    "trial_time": (_Duration, None),
    "tries": (str | Params | list[str | Params], None),
    "workers": (Annotated[int, Field(ge=1)] | None, "At most, and by default, the server's."),
    **dict.fromkeys(PATH_FIELDS, (None, "A name from GET /v1/data.")),
    **dict.fromkeys(LIST_SETTINGS, (str | list[str], None)),
    **dict.fromkeys(("image_size", "image_shape"), (str | int | list[int] | None, None)),
}


class _Body(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        json_schema_extra={"examples": [{"study": "s", "space": "mlp", "trials": 20}]},
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        return {key.replace("-", "_"): value for key, value in body.items()}


def _create_field_definition(name: str) -> tuple[Any, Any]:
    field = copy.copy(Settings.model_fields[name])
    annotation, description = _JSON_OVERRIDES.get(name, (None, None))
    field.description = description or field.description
    return annotation or field.annotation, field


_FIELDS: dict[str, Any] = {name: _create_field_definition(name) for name in REQUEST_SETTINGS}
Submission: type[BaseModel] = create_model("Submission", __base__=_Body, **_FIELDS)


class Problem(BaseModel):
    detail: str
    field: str | None = Field(description="The part of the request that is at fault.")


class Study(BaseModel):
    study: str
    state: State
    ahead: int | None = Field(description="While it is queued: the studies before it.")
    reason: str | None = Field(description="Why it ended.")
    bad_input: bool = Field(description="Whether it failed through its settings or data.")
    space: str | None
    data: str | None
    objective: str | None
    metric: StudyMetric | None
    metric_name: str | None
    trials: int = Field(description="Complete and pruned ones.")
    states: dict[str, int]
    trial: int | None = Field(description="The winner so far.")
    validation: _Scores
    test: float | None
    submitted: str | None
    last_run: str | None


class Trial(BaseModel):
    trial: int
    state: TrialState
    params: dict[str, Any]
    user_attrs: dict[str, Any]
    validation: _Scores


class Best(BaseModel):
    study: str
    trial: int
    params: dict[str, Any]
    user_attrs: dict[str, Any]
    metric: StudyMetric
    metric_name: str
    validation: _Scores
    test: float | None
    direction: list[Direction]
    baseline: float | None = Field(description="The score of the best constant answer.")
    linear_baseline: float | None = Field(None, description="The score of a linear model.")
    threshold: float | None = Field(None, description="Of the second class's probability.")
    ensemble: dict[str, Any] | None = Field(
        None, description="If one wins: its members, and the best single trial's scores."
    )
    pareto: list[Trial] = Field([], description="Of several objectives, or of score and size.")
    model: str | None = Field(description="Where to download it.")


class Upload(BaseModel):
    data: str = Field(description="Its name in a study's settings.")


class Offer(BaseModel):
    spaces: list[str]
    builders: dict[str, str] = Field(description="Each with the fingerprint of its code.")
    objectives: dict[str, str] = Field(description="Each with the fingerprint of its code.")
    workers: int | None = Field(description="The most that a study may ask for.")
    max_upload: int = Field(description="In bytes.")
