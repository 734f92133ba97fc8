"""A study's results as files."""

import functools
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hpo.documents import dump_yaml, format_unknown_name
from hpo.errors import HpoError, UsageError
from hpo.export.saved_model import load_in_own_process, write_saved_model
from hpo.export.table import format_trials_csv
from hpo.export.validation import format_validation_csv
from hpo.files import write_output_file
from hpo.formatting import format_study_flags, to_json_value
from hpo.objectives.stored_config import build_config
from hpo.search.ranking import rank_trials
from hpo.store.artifacts import get_evidence_name, get_model_name
from hpo.store.records import Trial
from hpo.store.study import StoredStudy
from hpo.study.winner import Winner, find_front, find_winner, require_winner
from hpo.training.config import Config

CONFIG_FORMATS = (".yaml", ".yml", ".json")
_CONVERTED_FORMATS = (".onnx", ".tflite", ".litert")
FORMATS = (*CONFIG_FORMATS, ".keras", ".savedmodel", *_CONVERTED_FORMATS, ".py", ".csv")


class ExportResult(NamedTuple):
    paths: list[Path]
    why: str  # the winner is not Optuna's best trial; else empty
    verification: str = ""  # of a model in another runtime's format


def export_study(
    study: StoredStudy,
    out: Path,
    number: int | None = None,
    force: bool = False,
    top: int | None = None,
    output_format: str | None = None,
    storage: str | None = None,
    load_model: Callable[[Path], Any] | None = None,
    predictions: bool = False,
    winner: Winner | None = None,
) -> ExportResult:
    """Writes the winner, trial `number` or the `top` trials.

    A config or a script is always that of a single trial. `winner` defaults to the current one.
    With `predictions`, a .csv file has the validation rows in place of the trials.
    Without `output_format`, the suffix of `out` names it. `storage` is the user's flag.
    `load_model` opens a model in a process whose TensorFlow is not hpo's to configure.
    """
    suffix = f".{output_format.lower().lstrip('.')}" if output_format else out.suffix.lower()
    if suffix not in FORMATS:
        flag = "--format" if output_format else f"--out {out}"
        raise UsageError(f"{flag}: {format_unknown_name('format', suffix, FORMATS)}.")
    if top is not None and number is not None:
        raise UsageError("Give --top or --trial, not both.")
    if suffix not in (*CONFIG_FORMATS, ".csv") and (top or not has_models(study)):
        subject = "--top writes" if top else "An objective's study has no model. It exports"
        raise UsageError(f"{subject} configs (.yaml, .json) or rows (.csv), not {suffix}.")
    if suffix == ".py" and study.record.kind != "keras":
        raise UsageError("A KerasTuner study exports no script: its own script builds the model.")
    if predictions and (suffix != ".csv" or top):
        raise UsageError("--predictions writes one .csv file: give --out FILE.csv, without --top.")
    trials = study.read_trials()
    winner = winner or find_winner(study, trials)
    why = winner.why if winner and number is None else ""
    if number is not None:
        selected = [find_trial(trials, number)]
        winner = winner and replace(winner, ensemble=None)
    elif suffix == ".csv" and top is None and not predictions:
        selected = trials
    else:
        selected = _list_leaders(study, trials, winner or require_winner(study, trials))[: top or 1]

    load = load_model or functools.partial(load_in_own_process, study.record)
    if predictions:
        files = {out: _format_predictions(study, selected[0], winner, storage)}
    elif suffix == ".csv":
        files = {out: format_trials_csv(selected)}
    elif suffix == ".savedmodel":
        name = _read_model(study, selected[0], winner, storage)[0]
        write_saved_model(lambda: load(study.artifacts.directory / name), out, force)
        return ExportResult([out], why)
    elif suffix in _CONVERTED_FORMATS:
        from hpo.export.conversion import StoredModel, export_converted_model

        trial, chosen = selected[0], _match_winner(selected[0], winner)
        stored = StoredModel(
            study.artifacts.directory / _read_model(study, trial, winner, storage)[0],
            chosen.evidence_name if chosen else get_evidence_name(trial.number),
            (chosen or trial).validation,
            (chosen or trial).test,
        )
        content, verification = export_converted_model(study, stored, suffix, load)
        write_output_file(out, content, force)
        return ExportResult([out], why, verification)
    elif suffix == ".py":
        from hpo.export.script import render_script_files

        files = render_script_files(_build_config(study, selected[0], winner), study.record, out)
    else:
        files = {
            out.with_stem(f"{out.stem}-{rank}") if top else out: _serialize(
                study, trial, winner, suffix, storage
            )
            for rank, trial in enumerate(selected, 1)
        }
    # Those that exist go first, so that an error comes before anything has changed.
    for path in sorted(files, key=lambda path: (not path.is_dir(), not path.exists())):
        write_output_file(path, files[path], force)
    return ExportResult(list(files), why)


def has_models(study: StoredStudy) -> bool:
    """Whether hpo trains its models, or has stored those of a KerasTuner search."""
    return study.record.kind == "keras" or bool(study.artifacts.checksums)


def read_winner_file(study: StoredStudy, suffix: str) -> bytes:
    """The winner's config or model, as `export_study` writes it."""
    winner = require_winner(study, study.read_trials())
    return _serialize(study, winner.trial, winner, suffix)


def find_trial(trials: list[Trial], number: int) -> Trial:
    if trial := next((trial for trial in trials if trial.number == number), None):
        return trial
    raise UsageError(f"The study has no trial {number}; see `hpo trials`.")


def _list_leaders(study: StoredStudy, trials: list[Trial], winner: Winner) -> list[Trial]:
    """Of several objectives, the Pareto front comes first."""
    directions = study.record.directions
    front = find_front(study, trials) if directions[1:] else None
    ranked = rank_trials(directions, trials, study.settings.max_parameters)
    return list(dict.fromkeys([find_trial(trials, winner.trial.number), *(front or ()), *ranked]))


def _match_winner(trial: Trial, winner: Winner | None) -> Winner | None:
    return winner if winner and winner.trial.number == trial.number else None


def _build_config(study: StoredStudy, trial: Trial, winner: Winner | None) -> Config:
    record = study.record
    if record.data is None:
        raise HpoError("An objective's study has no model.")
    config = build_config(study, trial)
    origin = {
        "data": config.data.model_copy(update={"data": config.data.data}),  # even the default
        "fingerprint": record.data.fingerprint,
        "study": study.name,
        "trial": trial.number,
        "validation": trial.validation if trial.state == "COMPLETE" else None,
        "test": trial.test,
    } | ({"builder": record.fingerprint} if record.fingerprint else {})
    if winner := _match_winner(trial, winner):
        validation = None if winner.refit else trial.validation
        origin |= {"validation": validation, "test": winner.trial_test, "refit": winner.refit}
    return config.model_copy(update=origin)


def _build_objective_config(study: StoredStudy, trial: Trial) -> dict[str, Any]:
    values = trial.values if trial.state == "COMPLETE" else (None,)
    return {
        "objective": study.settings.objective,
        "params": to_json_value(trial.decoded_params),
        "study": study.name,
        "trial": trial.number,
        "direction": list(study.record.directions),
        "validation": list(values) if values[1:] else values[0],
        "user_attrs": trial.user_attrs,
    }


def _serialize(
    study: StoredStudy, trial: Trial, winner: Winner | None, suffix: str, storage: str | None = None
) -> bytes:
    if suffix == ".keras":
        return _read_model(study, trial, winner, storage)[1]
    if study.record.kind == "keras":
        document = _build_config(study, trial, winner).model_dump(mode="json", exclude_unset=True)
    else:
        document = _build_objective_config(study, trial)
    text = json.dumps(document, indent=2) + "\n" if suffix == ".json" else dump_yaml(document)
    return text.encode()


def _read_model(
    study: StoredStudy, trial: Trial, winner: Winner | None, storage: str | None
) -> tuple[str, bytes]:
    """Its file's name and verified content."""
    winner = _match_winner(trial, winner)
    name = winner.model_name if winner else get_model_name(trial.number)
    return name, _read_artifact(study, name, trial.number, winner, storage)


def _format_predictions(
    study: StoredStudy, trial: Trial, winner: Winner | None, storage: str | None
) -> bytes:
    if study.record.data is None:
        raise UsageError("--predictions applies only to a study of a search space.")
    winner = _match_winner(trial, winner)
    name = winner.evidence_name if winner else get_evidence_name(trial.number)
    evidence = _read_artifact(study, name, trial.number, winner, storage)
    return format_validation_csv(evidence, study.record.data.inputs)


def _read_artifact(
    study: StoredStudy, name: str, number: int, winner: Winner | None, storage: str | None
) -> bytes:
    """The verified content of a file of trial `number`, or of `winner` if that is an ensemble."""
    if (content := study.artifacts.read(name)) is not None:
        return content
    if study.record.kind != "keras":
        raise HpoError(
            f"The model of trial {number} was not kept. In the KerasTuner script, "
            "tuner.get_best_models(num_models) loads any trial's checkpoint."
        )
    flags = format_study_flags(study.name, storage)
    if winner and winner.ensemble:
        raise HpoError(
            f"The ensemble is not on this disk. To rebuild it:\n  hpo run {flags} --trials 0"
        )
    raise HpoError(
        f"The model of trial {number} was not kept. To rebuild it:\n"
        f"  hpo export {flags} --trial {number} --out trial-{number}.yaml\n"
        f"  hpo train trial-{number}.yaml --out trial-{number}.keras"
    )
