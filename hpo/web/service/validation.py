"""Convert a submission to a JobRequest. A client cannot supply a path, a storage or code."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hpo.documents import format_unknown_name, list_built_in_files
from hpo.errors import UsageError
from hpo.objectives.adaptation import add_metric_parameters, complete_queued_config
from hpo.objectives.space_choice import choose_space
from hpo.settings.data import PATH_FIELDS
from hpo.settings.study import PRUNER_NAMES, SAMPLER_NAMES, Settings
from hpo.space.parameters import FAMILIES
from hpo.space.reader import SPACES, load_space, parse_point, parse_space
from hpo.space.space import Space
from hpo.store.database import Store
from hpo.store.study import StoredStudy
from hpo.study.resuming import merge_stored_settings
from hpo.web.service.allowlist import CodeAllowlist
from hpo.web.service.errors import ApiError, convert_validation_error
from hpo.web.service.queue import JobRequest
from hpo.web.service.uploads import UploadStore

INLINE_SPACE_NAME = "custom"  # the name of a space that is defined in the request body


class RequestValidator:
    def __init__(
        self, store: Store, uploads: UploadStore, allowlist: CodeAllowlist, max_workers: int | None
    ) -> None:
        self._store = store
        self._uploads = uploads
        self.allowlist = allowlist
        self.max_workers = max_workers

    def validate_submission(self, body: dict[str, Any]) -> tuple[str, JobRequest]:
        """Return the study's name and the validated request."""
        values, is_inline = dict(body), isinstance(body.get("space"), dict)
        space = self._load_space(values["space"]) if "space" in values else None
        if space:
            values["space"] = INLINE_SPACE_NAME if is_inline else values["space"].lower()
        if (objective := values.pop("objective", None)) is not None:
            values["objective"] = self._resolve_objective(objective)
        settings = self.resolve_settings(values)
        if self.max_workers and (settings.workers or 0) > self.max_workers:
            raise ApiError(422, f"this server allows at most {self.max_workers}.", "workers")
        if len(settings.study_name) > 200:
            raise ApiError(422, "is needed, since the data's name is too long for one.", "study")
        inline_space = space.to_document() if space and is_inline else None
        request = JobRequest(settings.dump_given(), inline_space)
        merged, space = self.authorize_request(request)
        with _attribute_errors_to("try"):
            for requested in settings.tries:
                if space:
                    complete_queued_config(add_metric_parameters(space, merged.metric), requested)
                elif isinstance(requested, str):
                    parse_point(requested, f"--try {requested!r}")
        return settings.study_name, request

    def resolve_settings(self, values: dict[str, Any]) -> Settings:
        """Validate `values`, with their data names replaced by server paths."""
        paths = {
            key: self._uploads.resolve_data_name(values[key], key)
            for key in PATH_FIELDS
            if values.get(key) is not None
        }
        try:
            return Settings.model_validate(values | paths)
        except ValidationError as error:
            raise convert_validation_error(error.errors()[0]) from error

    def authorize_request(self, request: JobRequest) -> tuple[Settings, Space | None]:
        """Return the settings that will run, and their space unless they name an objective.

        A stored study supplies what a request omits, and a CLI study may store any path or code.
        """
        given = Settings.model_validate(request.settings)
        base_study = self._find_base_study(given)
        name = base_study.name if base_study else given.study_name
        field = "study" if name == given.study_name else "from"
        with _attribute_errors_to(field):
            merged = merge_stored_settings(given, base_study) if base_study else given
            space = None
            if not merged.objective:
                space = choose_space(merged, base_study, request.load_space())
        for subject in self._list_unavailable(given, merged, space):
            raise ApiError(
                422, f"the {subject} of {name!r} is not available on this server.", field
            )
        return merged, space

    def _list_unavailable(
        self, given: Settings, merged: Settings, space: Space | None
    ) -> Iterator[str]:
        if merged.objective and merged.objective not in self.allowlist.objectives.values():
            yield "objective"
        if merged.sampler not in SAMPLER_NAMES:
            yield "sampler"
        if merged.pruner not in PRUNER_NAMES:
            yield "pruner"
        if space and space.model not in {*FAMILIES, *self.allowlist.builders.values()}:
            yield "builder"
        for key, path in merged.dump_given(*PATH_FIELDS).items():
            if (
                path
                and key not in given.model_fields_set
                and not self._uploads.is_allowed_data(path)
            ):
                yield key

    def _resolve_objective(self, name: str) -> str:
        if name not in self.allowlist.objectives:
            message = f"{name[:80]!r} is not one of the objectives in GET /v1/server."
            raise ApiError(422, message, "objective")
        return self.allowlist.objectives[name]

    def _load_space(self, requested: str | dict[str, Any]) -> Space:
        if isinstance(requested, str):
            if requested.lower() not in list_built_in_files(SPACES):
                message = format_unknown_name("space", requested[:80], list_built_in_files(SPACES))
                raise ApiError(422, f"{message}. Send any other as an object.", "space")
            return load_space(requested)
        if (model := requested.get("model")) is not None:
            models = {name: name for name in FAMILIES} | self.allowlist.builders
            name = str(model).lower() if str(model).lower() in FAMILIES else str(model)
            if name not in models:
                raise ApiError(
                    422, f"{format_unknown_name('model', name[:80], models)}.", "space.model"
                )
            requested = requested | {"model": models[name]}
        with _attribute_errors_to("space"):
            return parse_space(requested, "space", Path())

    def _find_base_study(self, settings: Settings) -> StoredStudy | None:
        """Return the study that supplies omitted settings."""
        with _attribute_errors_to("from"):
            parent = self._store.find(settings.from_study) if settings.from_study else None
        if settings.from_study and not parent:
            raise ApiError(422, f"there is no study {settings.from_study!r}.", "from")
        with _attribute_errors_to("study"):
            stored = self._store.find(settings.study_name, include_foreign=True)
        if stored and stored.record.kind == "optuna":
            # A run that is killed while it creates its study leaves an empty one without a record.
            if stored.count_trials():
                message = f"{stored.name!r} was not created by hpo: choose another name."
                raise ApiError(422, message, "study")
            return parent
        return stored or parent


@contextlib.contextmanager
def _attribute_errors_to(field: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise ApiError(422, str(error), field) from error
    except (RecursionError, OverflowError) as error:
        raise ApiError(422, "is nested too deeply, or holds too large a number.", field) from error
