"""The `optuna.Trial` that an objective gets in a worker. The real one is in the coordinator."""

import ast
import contextlib
import copy
import operator
import re
from collections.abc import Sequence
from typing import Any, Literal, Self

import optuna
from optuna.study import StudyDirection

from hpo.formatting import to_json_value
from hpo.metrics import Direction
from hpo.outcome import LITERALS_ATTRIBUTE
from hpo.workers.protocol import Call
from hpo.workers.proxy import TrialProxy

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_REPORTS_PER_REPLY = 50  # so that a worker cannot get far ahead of the database


def _is_literal(choice: Any, label: Any) -> bool:
    """Whether `label` is the text of a value such as a tuple of layer sizes."""
    with contextlib.suppress(ValueError, SyntaxError):
        return type(choice) in (tuple, list, dict) and ast.literal_eval(label) == choice
    return False


def _to_stored_choice(choice: Any) -> Any:
    """Optuna can store only None, booleans, numbers and text, so any other gets a stable label."""
    if type(choice).__module__ == "numpy" and not getattr(choice, "ndim", 1):
        return choice.item()
    if type(choice) in (type(None), bool, int, float, str):
        return choice
    return getattr(choice, "__name__", None) or _ADDRESS.sub("", repr(choice))


class _RemoteObject:
    """Forwards the methods and properties of `interface`."""

    def __init__(
        self, proxy: TrialProxy, target: Literal["study", "storage"], interface: type
    ) -> None:
        self._proxy, self._target, self._interface = proxy, target, interface

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"Under hpo, the {self._target} has no attribute {name!r}.")

        def forward(*args: Any, **kwargs: Any) -> Any:
            return self._proxy.forward(Call(name, args, kwargs, self._target))

        return forward if callable(getattr(self._interface, name, None)) else forward()


class _RemoteStudy(_RemoteObject):
    def __init__(self, proxy: TrialProxy, name: str, directions: Sequence[Direction]) -> None:
        super().__init__(proxy, "study", optuna.Study)
        self.study_name = name
        # PyTorch Lightning's pruning callback reads it under this name.
        self._storage = _RemoteObject(proxy, "storage", optuna.storages.BaseStorage)
        self.directions = [StudyDirection[direction.upper()] for direction in directions]
        if len(directions) == 1:  # pruning callbacks read it at every step
            self.direction = self.directions[0]

    def set_user_attr(self, key: str, value: Any) -> None:
        self._proxy.forward(Call("set_user_attr", (key, to_json_value(value)), target="study"))


class RemoteTrial(optuna.Trial):
    def __init__(self, proxy: TrialProxy, study_name: str, directions: Sequence[Direction]) -> None:
        self._proxy = proxy
        self._trial_id = proxy.number  # which `optuna.artifacts` passes to the storage
        self._params: dict[str, Any] = {}
        self._user_attrs: dict[str, Any] = {}
        self._literal_names: list[str] = []
        self._report_count = 0
        self.study: Any = _RemoteStudy(proxy, study_name, directions)
        self.storage: Any = _RemoteObject(proxy, "storage", optuna.storages.BaseStorage)

    def __deepcopy__(self, memo: Any) -> Self:
        """`sklearn.clone` copies an estimator's callbacks, which must still reach this trial."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the parameters only."""
        return optuna.trial.FixedTrial, (self._params, self.number)

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        options = {"step": None if step is None else float(step), "log": log}
        value: float = self._call("suggest_float", name, float(low), float(high), **options)
        self._params[name] = value
        return value

    def suggest_int(
        self, name: str, low: int, high: int, *, step: int = 1, log: bool = False
    ) -> int:
        value: int = self._call("suggest_int", name, int(low), int(high), step=int(step), log=log)
        self._params[name] = value
        return value

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        choices = list(choices)
        labels = [_to_stored_choice(choice) for choice in choices]
        for index, (label, choice) in enumerate(zip(labels, choices, strict=True)):
            if label is not choice and isinstance(label, str) and label in labels[:index]:
                labels[index] = f"{label} #{index}"  # such as two lambdas
        label = self._call("suggest_categorical", name, labels)
        self._params[name] = choices[labels.index(label)]
        if _is_literal(self._params[name], label):
            self._literal_names.append(name)
            self.storage.set_trial_system_attr(self.number, LITERALS_ATTRIBUTE, self._literal_names)
        return self._params[name]

    def report(self, value: float, step: int) -> None:
        arguments = float(value), int(step)
        self._report_count += 1
        is_invalid = arguments[1] < 0 or len(self.study.directions) > 1  # Optuna is to raise
        is_blocking = is_invalid or self._report_count % _REPORTS_PER_REPLY == 0
        self._proxy.forward(Call("report", arguments, is_blocking=is_blocking))

    def should_prune(self) -> bool:
        return self._proxy.should_prune()

    def set_user_attr(self, key: str, value: Any) -> None:
        if key.partition(":")[0] == "hpo":
            raise ValueError(f"The attribute {key!r} is reserved by hpo.")
        self._proxy.forward(Call("set_user_attr", (key, to_json_value(value)), is_blocking=False))
        self._user_attrs[key] = value

    def set_constraint(self, key: str, value: float) -> None:
        self._call("set_constraint", key, float(value))

    @property
    def number(self) -> int:
        return self._proxy.number

    @property
    def params(self) -> dict[str, Any]:
        return copy.copy(self._params)

    @property
    def user_attrs(self) -> dict[str, Any]:
        stored: dict[str, Any] = self._call("user_attrs")  # with those of `enqueue_trial`
        return stored | self._user_attrs

    distributions = property(operator.methodcaller("_call", "distributions"))
    datetime_start = property(operator.methodcaller("_call", "datetime_start"))
    constraints = property(operator.methodcaller("_call", "constraints"))
    relative_params = property(operator.methodcaller("_call", "relative_params"))

    def _call(self, member: str, /, *args: Any, **kwargs: Any) -> Any:
        return self._proxy.forward(Call(member, args, kwargs))
