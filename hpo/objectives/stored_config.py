"""A trial of hpo's own training as a `Config`: all that it takes to train it again."""

from hpo.store.records import Trial
from hpo.store.study import StoredStudy
from hpo.training.config import Config


def build_config(study: StoredStudy, trial: Trial) -> Config:
    return Config.model_validate({
        "model": study.space and study.space.model,
        "params": trial.params,
        "seed": trial.seed,
        "metric": study.record.metric,
        "data": study.settings.source,
        "kernels": trial.kernels,
        "versions": study.record.versions,
        "interface": trial.log.interface,
    })  # fmt: skip
