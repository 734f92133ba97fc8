"""What the driver sends to `RayPool`, in lists."""

from dataclasses import dataclass

from hpo.errors import HpoError


@dataclass(frozen=True)
class Note:
    """For the user."""

    text: str


@dataclass(frozen=True)
class LastOutput:
    """The reply to `replace`."""

    worker: str
    text: str


type EventBatch = tuple[str, bytes]  # a worker, and a pickled list of its events
type DriverMessage = EventBatch | Note | LastOutput | HpoError
