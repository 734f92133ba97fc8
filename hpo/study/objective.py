"""What the study loop needs of an objective, whatever its kind."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from hpo.outcome import ModelArtifact
from hpo.search.history import History
from hpo.search.interface import Search, SearchOptions
from hpo.settings.study import Settings
from hpo.space.parameters import Params
from hpo.store.records import StudyRecord, Trial
from hpo.store.study import StoredStudy
from hpo.workers.protocol import WorkerSpec


@dataclass(frozen=True)
class Job:
    content: Any = None  # for the worker's `Runtime.run_trial`
    step_cost: float | None = None  # between two heartbeats; None if it sends none


class Objective(Protocol):
    """The coordinator's side of it. The workers' side is a `Runtime`."""

    payload: Any  # for the workers' `Runtime.load`
    notes: list[str]  # for the user, before the first trial

    def create_record(self, **common_fields: Any) -> StudyRecord: ...

    def list_differences(self, stored: StoredStudy) -> Iterator[str]:
        """What makes the scores of `stored` incomparable with this objective's."""

    def adapt_config(self, params: Params) -> Params:
        """The config closest to one of another study."""

    def create_search(
        self, study: StoredStudy, options: SearchOptions, history: History
    ) -> Search: ...

    def initialize_trial(self, trial: Trial) -> None:
        """Sets what, besides its config, decides a new trial's result."""

    def create_job(
        self, study: StoredStudy, trial: Trial, seed_offset: int = 0, refit: bool = False
    ) -> Job: ...


@dataclass(frozen=True)
class Ensemble:
    weights: dict[Trial, float]
    validation: float
    create_artifact: Callable[[], ModelArtifact]  # the first step that reads test rows


@runtime_checkable
class EnsembleBuilder(Protocol):
    """An `Objective` whose trials' models can be averaged."""

    def build_ensemble(self, study: StoredStudy, leaders: list[Trial]) -> Ensemble | None:
        """An ensemble of `leaders` that scores better on validation than the first of them."""


# Gets the merged settings, the study that it resumes or inherits from, and a function that starts
# the workers. It calls that before any slow work.
type ObjectiveLoader = Callable[
    [Settings, StoredStudy | None, Callable[[WorkerSpec], None]], Objective
]
