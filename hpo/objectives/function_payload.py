"""What the workers of an ordinary Optuna objective receive."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hpo.metrics import Direction
from hpo.user_code.snapshot import UserCode


@dataclass(frozen=True)
class FunctionPayload:
    code: UserCode
    study_name: str
    directions: tuple[Direction, ...]
    function: Callable[..., Any] | None = None  # only for a worker in the calling process
