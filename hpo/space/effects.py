"""Refusing a space that searches a parameter which cannot change the trained model."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hpo.errors import UsageError
from hpo.space.domains import Choice, Domain
from hpo.space.parameters import Params, Value, get_family
from hpo.space.space import Space

_MAX_CONFIGS = 10_000  # conditions with more combinations than this are accepted unchecked


class _Requirement(NamedTuple):
    """What one parameter needs of others in order to have an effect."""

    description: str
    predicates: dict[str, Callable[[Any], bool]]


def _require_value(name: str, *values: Value) -> _Requirement:
    description = f"{name} is {' or '.join(str(value).lower() for value in values)}"
    return _Requirement(description, {name: values.__contains__})


_REQUIREMENTS = {
    "label_smoothing": _require_value("loss", "cross_entropy"),
    "beta_2": _require_value("optimizer", "adam", "adamw"),
    "lr_decay": _Requirement(
        "lr_schedule is exponential and epochs is above 1",
        {"lr_schedule": lambda name: name == "exponential", "epochs": lambda count: count > 1},
    ),
    "weight_scale": _require_value("weight_init", "normal", "truncated_normal"),
    "bias_scale": _require_value("bias_init", "constant", "normal"),
    "recalibrate": _require_value("batch_norm", True),
    "bins": _require_value("numeric_embedding", "piecewise_linear"),
    "frequencies": _require_value("numeric_embedding", "periodic"),
    "frequency_scale": _require_value("numeric_embedding", "periodic"),
    **dict.fromkeys(
        ("width", "activation", "keep_prob", "linear_skip"),
        _Requirement("depth is above 0", {"depth": lambda depth: depth != 0}),
    ),
}


def validate_parameter_effects(space: Space) -> None:
    """Raises `UsageError` if a searched parameter has an effect in none of the configs."""
    fields = get_family(space.model).model_fields
    defaults = {name: field.default for name, field in fields.items()}
    for name, (description, predicates) in _REQUIREMENTS.items():
        if name not in fields or name not in space.cases:
            continue
        configs = list(itertools.islice(_iterate_configs(space, {name, *predicates}), _MAX_CONFIGS))
        effects = [
            all(predicate((defaults | params)[key]) for key, predicate in predicates.items())
            for params in configs
            if (domain := space.get_domain(name, params)) is not None and domain.size > 1
        ]
        if effects and not any(effects) and len(configs) < _MAX_CONFIGS:
            raise UsageError(
                f"The space searches {name}, which has an effect only when {description}, and no "
                f"config with {name} meets that condition. Change {' or '.join(predicates)}, or "
                f"remove {name}."
            )
    _validate_optimizer_choices(space)


def _validate_optimizer_choices(space: Space) -> None:
    choices = {
        value for case in space.cases.get("optimizer", ()) for value in case.domain.list_values()
    }
    is_condition = any("optimizer" in case.when for cases in space.cases.values() for case in cases)
    if choices == {"adam", "adamw"} and not is_condition:
        raise UsageError(
            "The space searches optimizer over adam and adamw, which make the same updates at the "
            "same weight_decay. Set `optimizer: adamw`, and search weight_decay instead."
        )


def _iterate_configs(space: Space, names: set[str]) -> Iterator[Params]:
    """Partial configs that cover `names` and the parameters that their conditions refer to."""
    for name in reversed(list(space.cases)):
        if name in names:
            names = names | {key for case in space.cases[name] for key in case.when}

    def extend_config(params: Params, remaining: list[str]) -> Iterator[Params]:
        if not remaining:
            yield params
        elif (domain := space.get_domain(remaining[0], params)) is None:
            yield from extend_config(params, remaining[1:])
        else:
            for value in _list_representative_values(space, remaining[0], domain):
                yield from extend_config(params | {remaining[0]: value}, remaining[1:])

    return extend_config({}, [name for name in space.cases if name in names])


def _list_representative_values(space: Space, name: str, domain: Domain) -> list[Value]:
    """Every choice; of a range, its bounds and those of the conditions on parameter `name`."""
    cases = itertools.chain.from_iterable(space.cases.values())
    domains = [domain, *(case.when[name] for case in cases if name in case.when)]
    candidates = itertools.chain.from_iterable(
        other.values if isinstance(other, Choice) else (other.low, other.high) for other in domains
    )
    return [value for value in dict.fromkeys(candidates) if value in domain]
