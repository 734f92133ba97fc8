"""Which ranges to widen: those in which the winner is near a bound."""

from optuna.distributions import FloatDistribution, IntDistribution
from pydantic import ValidationError

from hpo.space.domains import Choice, Domain, Range, is_number
from hpo.space.parameters import get_family
from hpo.space.space import Space
from hpo.store.records import Trial
from hpo.store.study import StoredStudy

_BOUNDARY_FRACTION = 0.05  # of a range


def suggest_wider_ranges(study: StoredStudy, trial: Trial) -> list[str]:
    """Return one suggestion for each parameter whose value is near a bound of its range."""
    advice, domains = [], _read_domains(study, trial)
    for name, value in trial.params.items():
        domain = domains.get(name)
        if domain is None or not is_number(value) or domain.size < 3:
            continue
        if (boundary := _find_boundary(domain, value)) is None:
            continue
        side, new_bound = boundary
        finding = f"{name} = {value:g} is at the {side} end of its range ({domain})"
        if study.space is None and not new_bound:
            advice.append(f"{finding}: widen it, if values beyond that end are valid.")
        elif new_bound is not None and _is_valid_value(study.space, name, new_bound):
            advice.append(f"{finding}: try widening it to {new_bound:g}.")
    return advice


def _read_domains(study: StoredStudy, trial: Trial) -> dict[str, Domain | None]:
    """An objective's categorical choices are left out: nothing says that they are ordered."""
    if study.space:
        return {name: study.space.get_domain(name, trial.params) for name in trial.params}
    frozen = study.reader.load(trial.number)
    return {
        name: Range(item.low, item.high, item.log, None if item.step == 1 else item.step)
        for name, item in (frozen.distributions if frozen else {}).items()
        if isinstance(item, FloatDistribution | IntDistribution) and not item.single()
    }


def _find_boundary(domain: Domain, value: float) -> tuple[str, float | None] | None:
    """Return the side of `domain` that `value` is near, and a wider bound for that side.

    There is none below 0 or above 1, which are usually the limits of a parameter's valid values.
    """
    if isinstance(domain, Choice):
        numbers = list(filter(is_number, domain.values))
        if len(numbers) < len(domain.values):
            return None
        low, high, is_log_scale = min(numbers), max(numbers), min(numbers) > 0
        is_near_low, is_near_high = value == low, value == high
    else:
        low, high, is_log_scale = domain.low, domain.high, domain.log
        is_near_low = value == low or domain.get_position(value) < _BOUNDARY_FRACTION
        is_near_high = value == high or domain.get_position(value) > 1 - _BOUNDARY_FRACTION
    is_integer = isinstance(low, int) and isinstance(high, int)
    extension = max(1, (high - low) // 2) if is_integer else (high - low) / 2
    if (is_near_low and low == 0) or (is_near_high and high == 1):
        return "low" if is_near_low else "high", None
    if is_near_low:
        new_bound = low / 2 if is_log_scale else low - extension
        new_bound = max(new_bound, low / 2) if low > 0 else new_bound
        return "low", int(new_bound) if is_integer else new_bound
    if is_near_high:
        new_bound = high * 2 if is_log_scale else high + extension
        return "high", min(new_bound, (high + 1) / 2) if high < 1 else new_bound
    return None


def _is_valid_value(space: Space | None, name: str, value: float) -> bool:
    if space is None:
        return True
    try:
        get_family(space.model).model_validate({name: value})
    except ValidationError:
        return False
    return True
