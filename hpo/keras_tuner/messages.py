"""What a worker gets and returns for one trial."""

import contextlib
import logging
import pickle
import pkgutil
import traceback
from dataclasses import dataclass, field
from typing import Any, Self


def is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float | None)


@dataclass(frozen=True)
class TrialJob:
    trial_state: dict[str, Any]
    seed: int
    best_score: float | None  # a trial that reaches it returns its model
    may_be_pruned: bool
    files: dict[str, bytes]  # for a worker on another machine


@dataclass(frozen=True)
class RemoteError:
    """Its class goes by name: unpickling a copy of a script's class would modify the original."""

    class_names: list[str]  # its own, and then those of its bases
    arguments: tuple[Any, ...]
    attributes: dict[str, Any]
    traceback_text: str

    @classmethod
    def capture(cls, error: BaseException) -> Self:
        names = [f"{base.__module__}:{base.__qualname__}" for base in type(error).__mro__]
        arguments = error.args if all(map(is_scalar, error.args)) else (str(error),)
        attributes = {name: value for name, value in vars(error).items() if is_scalar(value)}
        text = "".join(traceback.format_exception(error))
        return cls(names, arguments, attributes, text)

    def restore(self) -> BaseException:
        for name in self.class_names:
            with contextlib.suppress(ImportError, AttributeError, ValueError):  # a local class
                error_class = pkgutil.resolve_name(name)
                break
        error: BaseException = error_class.__new__(error_class)
        BaseException.__init__(error, *self.arguments)
        if isinstance(error, SystemExit):
            SystemExit.__init__(error, *self.arguments)
        vars(error).update(self.attributes)
        error.add_note(f"In the worker:\n{self.traceback_text}")
        return error


@dataclass
class TrialResult:
    trial_state: dict[str, Any] = field(default_factory=dict)
    model: bytes | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    stdout: str = ""
    stderr: str = ""
    log_records: list[logging.LogRecord] = field(default_factory=list)
    error: RemoteError | None = None  # that ends the search
    changed_name: str | None = None  # of a variable or an object that the trial has changed
    caller_reason: str | None = None  # why the trial has to run in the calling process

    def serialize(self) -> bytes:
        """So that Ray's relaying processes need not import this package."""
        return pickle.dumps(self)
