"""Fast hyperparameter search for Optuna objectives and Keras networks."""

from typing import TYPE_CHECKING, Any

from hpo.errors import HpoError, UsageError

if TYPE_CHECKING:
    from hpo.api import Result, load, run
    from hpo.search.pruner import Pruner
    from hpo.search.sampler import Sampler

__all__ = ["HpoError", "Pruner", "Result", "Sampler", "UsageError", "load", "run"]
_MODULES = {"Pruner": "hpo.search.pruner", "Sampler": "hpo.search.sampler"}


def __getattr__(name: str) -> Any:
    # Loaded on first use: workers and quick commands import this package too.
    if name in __all__:
        import importlib

        return getattr(importlib.import_module(_MODULES.get(name, "hpo.api")), name)
    raise AttributeError(f"module 'hpo' has no attribute {name!r}")
