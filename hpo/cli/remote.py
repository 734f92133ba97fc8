"""`hpo run --server`: submit a study to a server, and show its progress and result."""

import contextlib
import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from hpo.cli.progress import open_reporter
from hpo.documents import list_built_in_files
from hpo.errors import HpoError, UsageError
from hpo.settings.data import BUILT_IN_DATA, PATH_FIELDS
from hpo.settings.study import Settings, format_flag
from hpo.space.reader import SPACES, load_space
from hpo.store.records import Trial
from hpo.study.progress import ProgressReporter, RunStatus
from hpo.user_code.files import read_builder, read_function_reference
from hpo.user_code.snapshot import UserCode
from hpo.web.client import Client
from hpo.web.urls import get_study_url


def run_remotely(
    server: str,
    settings: Settings,
    base_directories: dict[str, Path],
) -> dict[str, Any]:
    """Return the winner's summary, or only the study's name and metric if there is no winner.

    `base_directories` maps each data setting to the base of its relative path.
    """
    for key in settings.dump_given("storage", "models", "ray"):
        raise UsageError(f"{format_flag(key)} is for the server to choose: give it to `hpo serve`.")
    with contextlib.closing(Client(server)) as client:
        with open_reporter() as reporter:
            body = _build_request_body(client, settings, base_directories, reporter)
            name = client.request_json("POST", "/v1/studies", json=body)["study"]
            try:
                study = _relay_events(client, name, reporter)
            except KeyboardInterrupt:
                reporter.write_note(
                    "The study continues. The same command follows it again, and "
                    f"POST {client.url}{get_study_url(name)}/stop ends it."
                )
                raise
            if study["state"] == "failed":
                raise (UsageError if study["bad_input"] else HpoError)(study["reason"])
            reporter.write_note(f"Ended because {study['reason'] or 'its run is over'}.")
        if study["trial"] is None:
            return {"study": name, "metric": study["metric"]}
        best: dict[str, Any] = client.request_json("GET", f"{get_study_url(name)}/best")
    for summary in (best, *best.get("pareto", ())):
        summary["validation"] = _parse_scores(summary["validation"])
    return best | {"model": best["model"] and client.url + best["model"]}


def _build_request_body(
    client: Client,
    settings: Settings,
    base_directories: dict[str, Path],
    reporter: ProgressReporter,
) -> dict[str, Any]:
    server_info = client.request_json("GET", "/v1/server")
    body = settings.model_dump(mode="json", exclude_unset=True, by_alias=True)
    if "space" in body and settings.space not in list_built_in_files(SPACES):
        body |= {
            "study": settings.study_name,
            "space": _serialize_space(settings.space, server_info["builders"]),
        }
    if settings.objective:
        code, offered = (
            read_function_reference(settings.objective),
            server_info.get("objectives", {}),
        )
        body["objective"] = Path(settings.objective).name
        _require_same_code(body["objective"], code, offered, "--objective")
    for key in PATH_FIELDS:
        if body.get(key) is None or body[key].lower() in BUILT_IN_DATA:
            continue
        if (path := Path(body[key])).exists():
            reporter.write_note(f"Uploading {path.name}.")
            body[key] = client.upload_data(path, server_info["max_upload"], settings.source)
        else:  # the name of data that the server has
            body[key] = os.path.relpath(path, base_directories[key].resolve())
    return body


def _serialize_space(file: str, builders: dict[str, str]) -> dict[str, Any]:
    """Serialize a space file. Code is never uploaded: the server must list the same builder."""
    space = load_space(file)
    name = Path(space.model).name
    if builder := read_builder(space.model):
        _require_same_code(name, builder, builders, "--builder")
    return space.to_document() | {"model": name}


def _require_same_code(name: str, code: UserCode, fingerprints: dict[str, str], flag: str) -> None:
    if fingerprints.get(name) != code.fingerprint:
        problem = "has other code for" if name in fingerprints else "does not offer"
        raise UsageError(f"The server {problem} {name}. Its operator lists it with {flag}.")


def _relay_events(client: Client, name: str, reporter: ProgressReporter) -> dict[str, Any]:
    """Pass the study's events to `reporter`, and return the content of the `end` event."""
    ahead = None
    for kind, event in client.stream_events(name):
        if kind == "note":
            reporter.write_note(event["text"])
        elif kind == "trial":
            reporter.on_trial_end(
                _deserialize_trial(event["trial"]), event["metric"], event["leads"]
            )
        elif kind == "status":
            event["leaders"] = [_deserialize_trial(summary) for summary in event["leaders"]]
            event["tasks"] = [
                SimpleNamespace(**task | {"score": _parse_scores(task["score"])})
                for task in event["tasks"]
            ]
            reporter.on_status(RunStatus(**event))
        elif kind == "state" and event["ahead"] and event["ahead"] != ahead:
            ahead = event["ahead"]
            reporter.write_note(f"Queued behind {ahead} {'study' if ahead == 1 else 'studies'}.")
    return event


def _parse_scores(scores: Any) -> Any:
    """The server sends infinity and NaN as text."""
    if isinstance(scores, list):
        return [float(score) for score in scores]
    return None if scores is None else float(scores)


def _deserialize_trial(summary: dict[str, Any]) -> Trial:
    scores = _parse_scores(summary["validation"])
    first, *others = scores if isinstance(scores, list) else [scores]
    keys = ("params", "ending", "reason", "parameters", "epochs_trained", "seconds")
    fields = {key: summary[key] for key in keys}
    return Trial(summary["trial"], validation=first, other_values=tuple(others), **fields)
