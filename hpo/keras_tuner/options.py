"""What the user has said about where trials run."""

import os
from dataclasses import dataclass
from typing import Self

from hpo.errors import UsageError


@dataclass(frozen=True)
class WorkerOptions:
    count: int | None
    ray_address: str | None

    @classmethod
    def resolve(cls, workers: int | None, ray: str | None) -> Self:
        """From a tuner's arguments, or else from the environment."""
        count = (os.environ.get("HPO_WORKERS") or None) if workers is None else workers
        if count is not None and not (str(count).isdecimal() and int(count) > 0):
            name = "HPO_WORKERS" if workers is None else "workers"
            raise UsageError(f"{name} must be a positive integer, not {count!r}.")
        return cls(None if count is None else int(count), ray or os.environ.get("HPO_RAY") or None)

    @property
    def is_explicit(self) -> bool:
        """Whether the user wants workers even where the calling process would be more faithful."""
        return bool(self.count or self.ray_address)
