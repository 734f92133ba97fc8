"""One complete training run: a trial's job, an export or a recipe."""

from pathlib import Path
from typing import Any

from pydantic import Field

from hpo.documents import Document, find_document, read_document, validate_document
from hpo.interface import DEFAULT_INTERFACE, ModelInterface
from hpo.metrics import StudyMetric, get_quantile
from hpo.settings.data import DataSource, resolve_data_paths
from hpo.settings.study import Seed
from hpo.space.parameters import Training, get_family
from hpo.training.kernels import Kernels
from hpo.user_code.files import resolve_model_reference

RECIPES = "studies/recipes"


class Config(Document):
    model: str
    params: dict[str, Any]
    seed: Seed = 0
    metric: StudyMetric | None = None
    refit: bool = False  # train on the validation rows too
    data: DataSource = Field(default_factory=DataSource)
    kernels: Kernels | None = None
    # What an export records about its origin.
    fingerprint: str | None = None
    builder: str | None = None  # the fingerprint of its code
    study: str | None = None
    trial: int | None = None
    validation: float | None = None
    test: float | None = None
    versions: dict[str, str] | None = None
    # As a stored trial found it, for its script. Training inspects the builder again.
    interface: ModelInterface = Field(DEFAULT_INTERFACE, exclude=True)

    @property
    def training(self) -> Training:
        params = dict(self.params)
        is_format_1 = (self.versions or {}).get("hpo", "").startswith(("0.1.", "0.2.", "0.3."))
        if is_format_1 and str(params.get("optimizer")).lower() in ("sgd", "rmsprop"):
            params.pop("momentum", None)  # that release trained and scored them without it
        if quantile := get_quantile(self.metric):
            params.setdefault("target_quantile", quantile)
        return get_family(self.model).model_validate(params)


def load_config(reference: str) -> Config:
    """An exported config, or a recipe by its name."""
    path = find_document(reference, RECIPES, "config")
    document = read_document(path)
    if "data" in document:
        data = document["data"]
        source = data if isinstance(data, dict) else {"data": data}
        document["data"] = resolve_data_paths(source, Path(path).parent)
    config = validate_document(Config, document, reference)
    model = resolve_model_reference(config.model, path.parent, reference)
    validate_document(get_family(model), config.params, f"{reference}: params")
    return config.model_copy(update={"model": model})
