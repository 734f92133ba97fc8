"""Reading a space, and refusing a wrong one with the file, the key and the valid options."""

import graphlib
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpo.documents import (
    Document,
    find_document,
    format_unknown_name,
    list_built_in_files,
    parse_yaml,
    read_document,
    validate_document,
)
from hpo.errors import UsageError
from hpo.space.domains import Choice, Domain, Range, is_number
from hpo.space.parameters import FAMILIES, Params, Value, get_family
from hpo.space.space import Case, Space
from hpo.user_code.files import resolve_model_reference

SPACES = "search_spaces"


class _SpaceFile(Document):
    extends: str | None = None
    model: str | None = None
    params: dict[str, Any] = {}  # noqa: RUF012
    start: list[dict[str, Any]] | None = None


class _CaseEntry(Document):
    low: Any = None
    high: Any = None
    log: bool = False
    step: Any = None
    choices: list[Any] | None = None
    value: Any = None
    when: dict[str, Any] | None = None


def load_space(reference: str) -> Space:
    """A built-in space by its name, or a YAML file."""
    path = find_document(reference, SPACES, "space")
    return parse_space(read_document(path), reference, path.parent)


def parse_space(document: Mapping[str, Any], source: str, directory: Path) -> Space:
    file = validate_document(_SpaceFile, document, source)
    model = resolve_model_reference(file.model, directory, source) if file.model else None
    if file.extends is not None:
        return _extend_space(file, file.extends, model, source)
    if model is None:
        raise UsageError(
            f"{source}: model is missing: give {', '.join(FAMILIES)} or FILE.py:FUNCTION."
        )
    return read_space(model, file.params, file.start, source)


def _extend_space(file: _SpaceFile, name: str, model: str | None, source: str) -> Space:
    """A built-in space's parameters, as far as `model` has them, under the file's own."""
    if name.lower() not in list_built_in_files(SPACES):
        raise UsageError(
            f"{source}: extends: {format_unknown_name('space', name, list_built_in_files(SPACES))}."
        )
    base = load_space(name)
    model = model or base.model
    foreign = base.cases.keys() - get_family(model).model_fields.keys()
    removed = {key for key, entry in file.params.items() if entry is None and key in base.cases}
    base = base.remove_parameters(*foreign, *removed)
    own = {key: entry for key, entry in file.params.items() if key not in removed}
    space = read_space(model, base.to_document()["params"] | own, file.start, source)
    if "start" in file.model_fields_set or (model in FAMILIES and model != base.model):
        return space
    # The base's starting points, moved into the new ranges.
    starts = (
        space.find_nearest(start) | {key: start[key] for key in start.keys() & {"epochs"}}
        for start in base.starts
    )
    return replace(space, starts=tuple(starts))


def read_space(
    model: str, params: Mapping[str, Any], start: Iterable[Params] | None, source: str
) -> Space:
    """The space of an already located `model`."""
    reader = _ParameterReader(model, source)
    cases = {name: reader.read_cases(name, entry) for name, entry in params.items()}
    space = Space(model, reader.sort_by_dependencies(cases))
    starts = (
        validate_point(space, point, f"{source}: start {position}")
        for position, point in enumerate(start or (), 1)
    )
    return replace(space, starts=tuple(starts))


def parse_point(text: str, source: str) -> Params:
    """`depth=3,keep_prob=0.8` as a dictionary."""
    point: Params = {}
    for pair in filter(str.strip, text.split(",")):
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals and value):
            raise UsageError(f"{source}: expected NAME=VALUE, not {pair.strip()!r}.")
        if name in point:
            raise UsageError(f"{source}: {name} is given twice.")
        point[name] = parse_yaml(value, source)
    return point


def parse_length_multiple(value: Value) -> float | None:
    """3 for `3x`, by which a starting point asks for three times a search's base length."""
    match = re.fullmatch(r"([1-9]\d{0,2}(?:\.\d+)?)x", str(value))
    return float(match[1]) if match else None


def validate_point(space: Space, point: Params, source: str, base: Params | None = None) -> Params:
    """A partial config with its values in their proper types, if the space allows it."""
    reader, names = _ParameterReader(space.model, source), dict.fromkeys([*space.cases, "epochs"])
    checked: Params = {}
    for name, value in point.items():
        if name not in names:
            raise UsageError(f"{source}: {format_unknown_name('parameter', name, names)}.")
        relative = name == "epochs" and parse_length_multiple(value)
        checked[name] = value if relative else reader.read_value(name, value)
    params = space.complete_config(checked, base or {})
    for name, value in checked.items():
        if name == "epochs" and (name not in space.cases or parse_length_multiple(value)):
            continue
        if (domain := space.get_domain(name, params)) is None:
            raise UsageError(f"{source}: {name} does not apply: it is {space.describe(name)}.")
        if value not in domain:
            raise UsageError(f"{source}: {name} {value!r} is outside the space ({domain}).")
    return checked


class _ParameterReader:
    def __init__(self, model: str, source: str) -> None:
        self._family = get_family(model)
        self._source = source

    def _create_error(self, name: str, problem: str) -> UsageError:
        return UsageError(f"{self._source}: {name}: {problem}.")

    def read_value(self, name: str, value: Any) -> Value:
        if not isinstance(value, Value) or (is_number(value) and not math.isfinite(value)):
            hint = "; write sizes per layer as 1000-500" if isinstance(value, list) else ""
            raise self._create_error(
                name, f"{value!r:.80} is not a number, a word or true/false{hint}"
            )
        checked = validate_document(self._family, {name: value}, self._source)
        if name not in self._family.model_fields:  # the builder's own
            return value
        typed: Value = getattr(checked, name)
        if isinstance(value, bool) and not isinstance(typed, bool):
            raise self._create_error(name, f"should be a number, not {str(value).lower()}")
        return typed

    def read_cases(self, name: str, entry: Any) -> tuple[Case, ...]:
        has_cases = (
            isinstance(entry, list) and entry and all(isinstance(item, dict) for item in entry)
        )
        cases = tuple(self._read_case(name, item) for item in (entry if has_cases else [entry]))
        if any(not case.when for case in cases[:-1]):
            raise self._create_error(
                name, "a case without `when` always applies, so it must come last"
            )
        choices = [
            value
            for case in cases
            if isinstance(case.domain, Choice)
            for value in case.domain.values
        ]
        if any(isinstance(case.domain, Range) for case in cases) and not all(
            map(is_number, choices)
        ):
            raise self._create_error(name, "beside a range, the other cases must be numbers too")
        return cases

    def _read_case(self, name: str, entry: Any) -> Case:
        if entry is None:
            raise self._create_error(name, "no value is given")
        if not isinstance(entry, dict):
            entry = {"choices": entry if isinstance(entry, list) else [entry]}
        fields = validate_document(_CaseEntry, entry, f"{self._source}: {name}")
        given = fields.model_fields_set - {"when"}
        when = {key: self._read_case(key, item).domain for key, item in (fields.when or {}).items()}
        if given in ({"choices"}, {"value"}):
            values = [fields.value] if "value" in given else fields.choices
            if not values:
                raise self._create_error(name, "the list of choices is empty")
            return Case(
                Choice(tuple(dict.fromkeys(self.read_value(name, value) for value in values))), when
            )
        if given - {"log", "step"} != {"low", "high"}:
            raise self._create_error(name, "give `low` and `high`, or `choices`, or `value`")
        return Case(self._read_range(name, fields), when)

    def _read_range(self, name: str, fields: _CaseEntry) -> Domain:
        low, high, step = (
            self.read_value(name, fields.low),
            self.read_value(name, fields.high),
            fields.step,
        )
        if not (is_number(low) and is_number(high)):
            raise self._create_error(name, f"a range needs numbers, not {low!r} and {high!r}")
        if low > high:
            raise self._create_error(name, f"low {low:g} is above high {high:g}")
        if fields.log and low <= 0:
            raise self._create_error(name, f"a log range must start above 0, not at {low:g}")
        if step is not None and (fields.log or not is_number(step) or not 0 < step < math.inf):
            raise self._create_error(name, f"step {step!r} should be above 0, and without `log`")
        is_integer = isinstance(low, int) and isinstance(high, int)
        if is_integer and isinstance(step, float) and name in self._family.model_fields:
            raise self._create_error(name, f"step {step!r} should be a whole number")
        if not is_integer or isinstance(step, float):
            low, high = float(low), float(high)
        return Choice((low,)) if low == high else Range(low, high, fields.log, step)

    def sort_by_dependencies(
        self, cases: dict[str, tuple[Case, ...]]
    ) -> dict[str, tuple[Case, ...]]:
        """The file's order, except that a parameter follows those that its conditions name."""
        dependencies = {
            name: [key for case in own for key in case.when] for name, own in cases.items()
        }
        for name, own in cases.items():
            for case in own:
                self._check_conditions(name, case, cases)
        try:
            graphlib.TopologicalSorter(dependencies).prepare()
        except graphlib.CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise UsageError(f"{self._source}: the `when`s form a cycle: {cycle}.") from error
        if cases.get("epochs") and cases["epochs"][-1].when:
            raise self._create_error(
                "epochs", "every config needs it, so end with a case without `when`"
            )
        ordered: dict[str, tuple[Case, ...]] = {}
        while remaining := [name for name in cases if name not in ordered]:
            ready = next(
                name for name in remaining if all(key in ordered for key in dependencies[name])
            )
            ordered[ready] = cases[ready]
        return ordered

    def _check_conditions(self, name: str, case: Case, cases: dict[str, tuple[Case, ...]]) -> None:
        for key, required in case.when.items():
            if key not in cases:
                raise self._create_error(
                    name, f"when: {format_unknown_name('parameter', key, cases)}"
                )
            # Built-in values are validated already, and a narrowed space may leave some unused.
            if key in self._family.model_fields or not isinstance(required, Choice):
                continue
            for value in required.values:
                if not any(value in other.domain for other in cases[key]):
                    valid = "; ".join(str(other.domain) for other in cases[key])
                    raise self._create_error(name, f"when: {key} is never {value!r}, only {valid}")
