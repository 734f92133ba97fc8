"""An ordinary Optuna objective, as the coordinator sees it."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from hpo.errors import UsageError
from hpo.objectives.function_payload import FunctionPayload
from hpo.search.function_search import FunctionSearch
from hpo.search.history import History
from hpo.search.interface import SearchOptions
from hpo.settings.data import NOT_A_FILE
from hpo.settings.study import Settings
from hpo.space.parameters import Params
from hpo.space.reader import parse_point
from hpo.store.records import StudyRecord, Trial
from hpo.store.study import StoredStudy
from hpo.store.translation import is_reserved_attribute
from hpo.study.objective import Job
from hpo.user_code.files import read_function_reference
from hpo.user_code.snapshot import UserCode

_SEARCH_STATE = "hpo:search"


class FunctionObjective:
    """An `Objective`."""

    def __init__(
        self,
        settings: Settings,
        code: UserCode | None = None,
        unpicklable: Callable[..., Any] | None = None,
    ) -> None:
        if code is None and settings.objective == NOT_A_FILE:
            raise UsageError(
                "The objective was passed to hpo.run from memory: pass it again, or save it in a "
                "file and give --objective FILE.py:FUNCTION."
            )
        self._code = code or read_function_reference(str(settings.objective))
        self._directions = settings.direction or ("minimize",)
        self._queue = [
            parse_point(point, f"--try {point!r}") if isinstance(point, str) else point
            for point in settings.tries
        ]
        self.payload = FunctionPayload(
            self._code, settings.study_name, self._directions, unpicklable
        )
        self.notes: list[str] = []

    def create_record(self, **common_fields: Any) -> StudyRecord:
        return StudyRecord(
            kind="function",
            directions=self._directions,
            fingerprint=self._code.fingerprint,
            queue=self._queue,
            **common_fields,
        )

    def list_differences(self, stored: StoredStudy) -> Iterator[str]:
        record = stored.record
        if record.kind != "function":
            yield "it has a search space, and not an objective"
        elif not self._code.matches(record.fingerprint or ""):
            yield "the objective's code, or a module or value that it uses, has changed"
        if record.directions != self._directions:
            old, new = ", ".join(record.directions), ", ".join(self._directions)
            yield f"direction: was {old}; now {new}"

    def adapt_config(self, params: Params) -> Params:
        """The search adapts each value when the objective asks for it."""
        return {name: value for name, value in params.items() if not isinstance(value, list | dict)}

    def create_search(
        self, study: StoredStudy, options: SearchOptions, history: History
    ) -> FunctionSearch:
        def save_user_attr(key: str, value: Any) -> None:
            if is_reserved_attribute(key):
                raise ValueError(f"The attribute {key!r} is reserved by hpo.")
            study.save_attribute(key, value)

        search = FunctionSearch(
            options,
            history,
            study.read_optuna_trials(),
            study.read_attribute(_SEARCH_STATE),
            functools.partial(study.save_attribute, _SEARCH_STATE),
        )
        for key, value in study.read_user_attrs().items():
            search.study.set_user_attr(key, value)
        search.study.on_user_attr = save_user_attr
        return search

    def initialize_trial(self, trial: Trial) -> None:
        pass

    def create_job(
        self, study: StoredStudy, trial: Trial, seed_offset: int = 0, refit: bool = False
    ) -> Job:
        return Job()
