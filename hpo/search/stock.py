"""Optuna's samplers and pruners, by the names that `--sampler` and `--pruner` take."""

import random
from typing import Any

from optuna import pruners, samplers

from hpo.errors import UsageError
from hpo.settings.data import NOT_A_FILE
from hpo.settings.study import PRUNER_NAMES, SAMPLER_NAMES
from hpo.user_code.files import read_function_reference
from hpo.user_code.loading import load_module

# In the order of the names, after "auto".
_SAMPLER_CLASSES = (
    samplers.TPESampler,
    samplers.RandomSampler,
    samplers.BruteForceSampler,
    samplers.GPSampler,
    samplers.CmaEsSampler,
    samplers.QMCSampler,
    samplers.NSGAIISampler,
    samplers.NSGAIIISampler,
)
_SAMPLERS = dict(zip(SAMPLER_NAMES[1:], _SAMPLER_CLASSES, strict=True))


def create_sampler(name: str, seed: int) -> samplers.BaseSampler:
    sampler: samplers.BaseSampler = _SAMPLERS[name](seed=seed)
    return sampler


def derive_seed(seed: int, trial_index: int) -> int:
    """A seed for one trial, so that 5 + 5 trials equal 10."""
    return random.Random(f"{seed}/{trial_index}").getrandbits(31)


def create_pruner(name: str, step_range: tuple[int, int] | None = None) -> pruners.BasePruner:
    """Without a `step_range`, each has Optuna's defaults."""
    match name:
        case "halving" if step_range:
            return pruners.SuccessiveHalvingPruner(step_range[0], reduction_factor=3)
        case "halving":
            return pruners.SuccessiveHalvingPruner()
        case "hyperband":
            return pruners.HyperbandPruner(*step_range or ())
        case "median":
            return pruners.MedianPruner()
        case "wilcoxon":
            return pruners.WilcoxonPruner()
    return pruners.NopPruner()


def resolve_component(value: object, base_class: type) -> Any:
    """A name as it is, or the object that `value` is or that FILE.py:NAME defines."""
    if isinstance(value, str) and (value in SAMPLER_NAMES or value in PRUNER_NAMES):
        return value
    if value == NOT_A_FILE:
        raise UsageError(
            f"The study's {base_class.__name__} was an object passed to hpo.run: pass one again, "
            "or name another, such as auto."
        )
    component: object = value
    if isinstance(value, str):
        code = read_function_reference(value)
        try:
            component = getattr(load_module(code), code.function)
        except Exception as error:
            raise UsageError(f"Cannot load {value}: {type(error).__name__}: {error}") from error
    if not isinstance(component, base_class):
        raise UsageError(f"Expected an Optuna {base_class.__name__}, not {component!r:.80}.")
    return component
