"""What hpo stores beyond Optuna's own fields, all of it in user attributes."""

import ast
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from hpo.metrics import Direction, StudyMetric
from hpo.outcome import Ending, TrainingLog, TrialStateName, get_trial_state
from hpo.schema import DatasetMetadata
from hpo.space.parameters import Params

FORMAT = 2


class StudyRecord(BaseModel):
    """A study's attribute `hpo`."""

    format: int = FORMAT
    # hpo's own training, a user's objective, or a study that plain Optuna wrote (read-only).
    kind: Literal["keras", "function", "optuna"]
    directory: str = Field(pattern=r"^[a-z0-9-]+$")  # the name of its artifact directory
    models: str = "."  # that directory's parent; if relative, from the database's directory
    metric: StudyMetric = "value"
    directions: tuple[Direction, ...] = Field(min_length=1)
    fingerprint: str | None = None  # of the user's code
    settings: dict[str, Any] = {}
    versions: dict[str, str] = {}
    last_run: float
    queue: list[Params] = []  # the configs from --try
    parent: str | None = None  # the study that --from named
    inherited: list[Params] = []  # that study's complete configs, best first
    # Only of the kind "keras":
    backend: str = "tensorflow"  # of its last run; each trial's is in its kernels
    metric_name: str | None = None  # of the user's function, where `metric` is "value"
    metric_fingerprint: str | None = None
    space: dict[str, Any] | None = None
    data: DatasetMetadata | None = None
    baseline: float | None = None  # the validation score of the best constant answer
    linear_baseline: float | None = None  # and that of a regularized linear model

    @property
    def direction(self) -> Direction:
        """Of the first objective, which orders the trials."""
        return self.directions[0]


class ModelScores(BaseModel):
    """Of a model that was trained outside the search."""

    trial: int
    test: float | None
    interval: tuple[float, float] | None


class EnsembleRecord(BaseModel):
    """A weighted mean of several trials' models. Its file does not depend on theirs."""

    id: str = Field(pattern=r"^[a-f0-9]+$")  # names its artifact directory
    weights: dict[int, float]  # by trial number, the largest first
    parameters: int  # the sum over its members
    validation: float
    test: float | None
    interval: tuple[float, float] | None


class PostSearchResults(BaseModel):
    """A study's attribute `hpo:findings`."""

    reruns: dict[int, list[float | None]] = {}  # --confirm's scores by trial; None if it failed
    rebuilt: dict[int, ModelScores] = {}
    refit: ModelScores | None = None
    confirmed: int | None = None  # the last trial that --confirm chose
    ensemble: EnsembleRecord | None = None


@dataclass(eq=False)
class Trial:
    number: int
    params: Params
    origin: str = ""  # why it was tried: sampler, start, user, model, longer, ...
    worker: str = ""
    ending: Ending | None = None
    reason: str = ""
    validation: float | None = None  # the first objective's value; of a pruned trial, its last
    other_values: tuple[float, ...] = ()
    curve: dict[int, float] = field(default_factory=dict)
    seconds: float = 0.0
    started: datetime | None = None
    ended: datetime | None = None
    user_attrs: dict[str, Any] = field(default_factory=dict)  # that the objective set
    is_feasible: bool = True  # under the objective's constraints
    literal_names: tuple[str, ...] = ()  # of parameters stored as the `repr` of a tuple or the like
    retry_of: int | None = None  # the interrupted or lost trial whose config it repeats
    # Only of hpo's own training:
    seed: int = 0
    kernels: dict[str, Any] | None = None
    rung: int = 0
    length: float = 0.0  # the planned epochs
    cost: float = 0.0  # estimated, for that length
    epochs_trained: float = 0.0
    parameters: int | None = None
    test: float | None = None
    interval: tuple[float, float] | None = None
    log: TrainingLog = field(default_factory=TrainingLog)

    @property
    def state(self) -> TrialStateName:
        return get_trial_state(self.ending)

    @property
    def is_counted(self) -> bool:
        """Against `--trials`."""
        return self.state in ("COMPLETE", "PRUNED")

    @property
    def decoded_params(self) -> dict[str, Any]:
        """As the objective got them, as far as text can hold that."""
        literals = {name: ast.literal_eval(str(self.params[name])) for name in self.literal_names}
        return self.params | literals

    @property
    def values(self) -> tuple[float, ...]:
        return () if self.validation is None else (self.validation, *self.other_values)
