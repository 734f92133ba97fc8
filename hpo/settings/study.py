"""A study's settings. Each is at once a flag, a key of study files and a Python argument."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from hpo.documents import list_built_in_files, read_document, validate_document
from hpo.files import expand_path
from hpo.metrics import Direction, Metric
from hpo.settings.data import NOT_A_FILE, DataSource, resolve_data_paths
from hpo.space.parameters import Params
from hpo.space.reader import SPACES

_UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_AMOUNT = r"(\d+(?:\.\d+)?) *(sec|min|[smhd]|$) *"


def _parse_duration(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    # In 1h30 the 30 would be taken for seconds.
    if not re.fullmatch(f"(?:{_AMOUNT})+", text) or re.search(r"[hd] *[\d.]+$", text):
        raise ValueError("should be a duration such as 90s, 10m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_AMOUNT, text))


Duration = Annotated[float, BeforeValidator(_parse_duration), Field(gt=0)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Count = Annotated[int, Field(ge=1)]
StudyName = Annotated[str, Field(min_length=1, max_length=200)]
Backend = Literal["tensorflow", "jax"]

BUDGET_FIELDS = frozenset({"trials", "time", "target", "patience"})
# These say where or how one call runs; a study remembers all the others.
TRANSIENT_FIELDS = frozenset({"storage", "models", "ray", "tries", "from_study"})
# A study has settings of one of these two sets.
OBJECTIVE_FIELDS = frozenset({"objective", "direction"})
KERAS_FIELDS = frozenset(
    {"space", "metric", "cold", "max_parameters", "pareto", "confirm", "refit", "ensemble"}
    | {"backend"}
    | DataSource.model_fields.keys()
)
SAMPLER_NAMES = ("auto", "tpe", "random", "grid", "gp", "cmaes", "qmc", "nsgaii", "nsgaiii")
PRUNER_NAMES = ("auto", "halving", "hyperband", "median", "wilcoxon", "none")


class Settings(DataSource):
    space: str = Field(
        "mlp", description="linear, mlp, cnn, tabular (the default for a table), or a YAML file."
    )
    objective: str | None = Field(
        None, description="FILE.py:FUNCTION, an Optuna objective to tune in place of a space."
    )
    direction: tuple[Direction, ...] = Field(
        (), description="minimize (the default) or maximize; once for each of --objective's values."
    )
    study: StudyName | None = Field(
        None, description="The study's name. Default: SPACE-DATA, or FILE-FUNCTION."
    )
    metric: Metric | None = Field(
        None,
        description="accuracy (the default), balanced_accuracy, macro_f1, roc_auc, "
        "average_precision or log_loss; for regression rmse (the default), mae, r2 or "
        "quantile_loss_LEVEL, as in quantile_loss_0.9.",
    )

    trials: Annotated[int, Field(ge=0)] | None = Field(
        None, description="Stop when the study holds this many complete and pruned trials."
    )
    time: Duration | None = Field(None, description="Exit within this time: 90s, 10m, 2h.")
    target: float | None = Field(None, description="Stop early at this validation score.")
    patience: Count | None = Field(None, description="Stop after this many trials without a gain.")
    trial_time: Duration | None = Field(None, description="Cut off a trial that runs longer.")

    seed: Seed = Field(0, description="Decides the samples and each trial's start.")
    sampler: str = Field(
        "auto", description=f"{', '.join(SAMPLER_NAMES)}, or an Optuna sampler as FILE.py:NAME."
    )
    pruner: str = Field(
        "auto", description=f"{', '.join(PRUNER_NAMES)}, or an Optuna pruner as FILE.py:NAME."
    )
    cold: bool = Field(False, description="Ignore the space's starting points.")
    tries: tuple[str | Params, ...] = Field(
        (), alias="try", description="Queue a config of your own: 'depth=3,keep_prob=0.8'."
    )
    from_study: StudyName | None = Field(
        None, alias="from", description="Start a new study from this one's history."
    )
    max_parameters: Count | None = Field(None, description="Rule out larger models.")
    pareto: bool = Field(False, description="Seek small models too, and show the Pareto front.")
    confirm: Annotated[int, Field(ge=0, le=100)] = Field(
        0, description="Rerun this many leaders over several seeds, and pick by the mean."
    )
    refit: bool = Field(False, description="Retrain the winner on training and validation rows.")
    ensemble: bool | None = Field(
        None,
        description="Average the leaders' models if that scores better. Default: for tabular only.",
    )

    backend: Backend | None = Field(
        None, description="tensorflow or jax. Default: jax if it is installed and sees a GPU."
    )
    workers: Annotated[int, Field(ge=1, le=4096)] | None = Field(
        None, description="Default: what the CPUs, GPUs and memory can carry."
    )
    storage: str | None = Field(
        None, description="SQLite file or database URL. Default: HPO_STORAGE, or studies/hpo.db."
    )
    models: str | None = Field(
        None, description="Directory for model files. Default: beside the SQLite file, or studies/."
    )
    ray: str | None = Field(None, description="Train on the Ray cluster at this address.")

    @field_validator("metric", "backend", mode="before")
    @classmethod
    def _normalize_name(cls, value: Any) -> Any:
        return value.lower().replace("-", "_") if isinstance(value, str) else value

    @field_validator("sampler", "pruner")
    @classmethod
    def _validate_component(cls, value: str, info: ValidationInfo) -> str:
        names = SAMPLER_NAMES if info.field_name == "sampler" else PRUNER_NAMES
        if value.lower() in names:
            return value.lower()
        if value != NOT_A_FILE and not _split_reference(value):
            raise ValueError(f"should be {', '.join(names)} or FILE.py:NAME")
        return value

    @field_validator("objective")
    @classmethod
    def _validate_objective(cls, value: str | None) -> str | None:
        if value not in (None, NOT_A_FILE) and not _split_reference(value):
            raise ValueError("should be FILE.py:FUNCTION")
        return value

    @field_validator("direction", mode="before")
    @classmethod
    def _normalize_directions(cls, value: Any) -> Any:
        """Also takes Optuna's `StudyDirection`."""
        values = value if isinstance(value, list | tuple) else [value]
        return [str(getattr(item, "name", item)).lower() for item in values]

    @model_validator(mode="after")
    def _reject_mixed_kinds(self) -> Self:
        chosen = self.model_dump(exclude_defaults=True).keys() | self.model_fields_set & {"space"}
        if self.objective and (misplaced := sorted(chosen & KERAS_FIELDS)):
            raise ValueError(f"{format_flag(misplaced[0])} does not apply to --objective")
        if self.direction and not self.objective and ("space" in chosen or not self.is_named):
            raise ValueError("--direction applies only to --objective")
        if self.direction[1:] and (self.target is not None or self.patience):
            raise ValueError("--target and --patience need a single objective")
        return self

    @field_validator("tries", mode="before")
    @classmethod
    def _wrap_single_value(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | dict) else value

    @field_validator("study", "from_study")
    @classmethod
    def _require_printable(cls, name: str | None) -> str | None:
        if name is not None and not (name.strip() and name.isprintable()):
            raise ValueError("should be printable text")
        return name

    @property
    def study_name(self) -> str:
        if reference := _split_reference(self.objective):
            return self.study or f"{Path(reference[0]).stem}-{reference[1]}"
        return self.study or f"{Path(self.expected_space).stem}-{self.data_name}"

    @property
    def expected_space(self) -> str:
        """`space`, or the default for the data as far as the settings show its kind."""
        is_table = self.label and not (self.image_shape or self.image_size)
        return "tabular" if is_table and "space" not in self.model_fields_set else self.space

    @property
    def is_named(self) -> bool:
        """Whether a stored study may supply the space or the objective."""
        return bool(self.study or self.from_study)

    @property
    def max_workers(self) -> int | None:
        """The most that the budget can keep busy."""
        return None if self.confirm or self.trials is None else max(1, self.trials)

    @property
    def source(self) -> DataSource:
        return DataSource.model_validate(self.dump_given(*DataSource.model_fields))

    def dump_given(self, *only: str) -> dict[str, Any]:
        """The settings that someone chose, as opposed to defaults."""
        return self.model_dump(mode="json", exclude_unset=True, include=set(only) or None)


def _split_reference(reference: object) -> tuple[str, str] | None:
    """The two parts of FILE.py:NAME."""
    path, _, name = str(reference).rpartition(":")
    return (path, name) if path.endswith(".py") and name else None


def format_flag(key: str) -> str:
    field = Settings.model_fields.get(key)
    return "--" + ((field and field.alias) or key).replace("_", "-")


def read_settings(
    flags: dict[str, Any], file: Path | None = None, format_key: Callable[[str], str] = format_flag
) -> Settings:
    """The settings of a study file, if there is one, overridden by `flags`."""
    settings = validate_document(Settings, _resolve_paths(flags, Path()), "", format_key)
    if file is None:
        return settings
    document = {key.replace("-", "_"): value for key, value in read_document(file).items()}
    saved = validate_document(Settings, _resolve_paths(document, file.parent), str(file))
    return validate_document(Settings, saved.dump_given() | settings.dump_given(), "", format_key)


def _resolve_paths(values: dict[str, Any], directory: Path) -> dict[str, Any]:
    values = resolve_data_paths(values, directory)
    if isinstance(space := values.get("space"), str):
        built_in = space.lower() in list_built_in_files(SPACES)
        values["space"] = space.lower() if built_in else str(directory / expand_path(space))
    for key in ("objective", "sampler", "pruner"):
        if reference := _split_reference(values.get(key)):
            values[key] = f"{(directory / expand_path(reference[0])).resolve()}:{reference[1]}"
    for key in ("storage", "models"):
        if isinstance(path := values.get(key), str) and "://" not in path:
            values[key] = str(directory / expand_path(path))
    return values
