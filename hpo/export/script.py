"""A trial as a plain Keras script, with its data in a file beside it."""

import ast
import io
import sys
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from hpo.data.dataset import Dataset, Fold
from hpo.data.interface_scaling import adapt_fold
from hpo.data.layout import convert_layout
from hpo.errors import UsageError
from hpo.export.study_data import reload_dataset
from hpo.interface import ModelInterface, get_adapter_arguments
from hpo.metrics import format_score
from hpo.objectives.adaptation import adapt_layout, choose_metric
from hpo.space.parameters import Linear, Mlp, Training
from hpo.store.records import StudyRecord
from hpo.training.architecture import lay_out
from hpo.training.config import Config
from hpo.training.cost import count_total_steps, get_batch_size
from hpo.training.precision import choose_output_dtype
from hpo.user_code.files import UserCode, read_builder

_TEMPLATE_IMPORTS = ("import itertools", "import math", "import sys", "from pathlib import Path")


def render_script_files(config: Config, record: StudyRecord, out: Path) -> dict[Path, bytes]:
    if config.model == "tabular":
        raise UsageError(
            "A tabular model has no training script: stock `fit` cannot repeat its weight "
            "averaging and its choice of one epoch for all folds. Export the .keras model, or a "
            ".yaml config for `hpo train`."
        )
    data = reload_dataset(config.data, record)
    builder = read_builder(config.model)
    if builder and not builder.matches(record.fingerprint or ""):
        raise UsageError(f"The builder {config.model} has changed since the study ran.")
    params, interface = config.training, config.interface
    data = adapt_layout(data, config.model, params.shift > 0)
    data = convert_layout(data) if interface.converts_layout else data
    schema, data_path = data.schema, out.with_suffix(".data.npz")
    folds: dict[int | str, Fold] = {
        index: adapt_fold(fold, data, interface) for index, fold in enumerate(data.folds)
    }
    refit_folds: dict[int | str, Fold] = {}
    if config.refit:
        refit_folds["refit"] = adapt_fold(data.refit_fold(), data, interface)
    imports, definitions = _read_modules(_choose_modules(params, data, interface))
    overrides = interface.optimizer_overrides or ()
    scores = {"validation": config.validation, "test": config.test}
    script = _load_template().render(
        config=config,
        params=params,
        schema=schema,
        metric=choose_metric(record.metric, schema),
        study_metric=record.metric_name or record.metric,
        task="multi-label" if schema.is_multi_label else schema.task,
        has_weights=data.weights is not None,
        interface=interface,
        adapter_arguments=get_adapter_arguments(schema, interface),
        optimizer_overrides=params.get_optimizer_overrides(overrides),
        schedule_override=params.get_schedule_override(overrides),
        scores={
            split: format_score(record.metric, score)
            for split, score in scores.items()
            if score is not None
        },
        builder=builder,
        builder_source=builder and _remove_search_statements(builder),
        layers=lay_out(params, schema) if isinstance(params, Linear) else None,
        # With rounding to the nearest pixel, each whole shift is then equally likely.
        shift_factors=[round((params.shift + 0.499) / size, 5) for size in schema.input_shape[:2]],
        fold_arguments=_get_training_arguments(params, folds),
        refit_arguments=refit_folds and _get_training_arguments(params, refit_folds),
        output_dtype=choose_output_dtype(data),
        data_file=data_path.name,
        imports=imports,
        definitions=definitions,
    )
    return {out: script.encode(), data_path: _serialize_data(data, folds | refit_folds)}


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hpo.export", "assets"),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"repr": repr, "keywords": _format_keywords}
    return environment.get_template("script.py.jinja")


def _format_keywords(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())


def _get_training_arguments(params: Training, folds: dict[int | str, Fold]) -> dict[str, Any]:
    row_counts = {name: len(fold.train) for name, fold in folds.items()}
    return {
        "batch_size": get_batch_size(params, min(row_counts.values())),
        "step_counts": {name: count_total_steps(params, size) for name, size in row_counts.items()},
    }


def _serialize_data(data: Dataset, folds: dict[int | str, Fold]) -> bytes:
    arrays: dict[str, Any] = {"x": data.x, "y": data.y, "test": data.test}
    optional = {"input_center": data.input_center, "weights": data.weights}
    arrays |= {name: array for name, array in optional.items() if array is not None}
    for fold_name, fold in folds.items():
        scaling = fold.scaling
        parts = {"train": fold.train, "validation": fold.validation}
        parts |= scaling.input_arrays
        if data.schema.task == "regression":
            parts["target"] = np.array([scaling.target_center, scaling.target_spread])
        arrays |= {f"{name}_{fold_name}": part for name, part in parts.items()}
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def _choose_modules(params: Training, data: Dataset, interface: ModelInterface) -> list[str]:
    """The modules of `hpo.training` to copy. From hpo, they import only `Array` and each other."""
    is_classification = data.schema.has_exclusive_classes
    optional = {
        "class_weights": is_classification,
        "calibration": is_classification,
        "decisions": bool(data.schema.classes),
        "structures": not isinstance(params, Linear),
        "adapter": not isinstance(params, Linear),
        "compile_arguments": interface.compiled_loss or interface.optimizer_overrides is not None,
        "adversarial": isinstance(params, Linear) and params.adversarial > 0,
        "recalibration": isinstance(params, Mlp) and params.recalibrate,
    }
    required = ["batch_order", "schedules", "keras_fit", "scaling", "scores"]
    return required + [name for name, is_needed in optional.items() if is_needed]


def _read_modules(names: list[str]) -> tuple[str, str]:
    """The script's imports, and the modules' code without their docstrings and imports."""
    imports, definitions = set(_TEMPLATE_IMPORTS), []
    for name in names:
        source = resources.files("hpo.training").joinpath(f"{name}.py").read_text("utf-8")
        header: list[ast.stmt] = []
        for node in ast.parse(source).body:
            if isinstance(node, ast.ImportFrom):
                imports |= {f"from {node.module} import {alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                imports.add(ast.unparse(node))
            elif not isinstance(node, ast.Expr):
                break
            header.append(node)
        definitions.append(_remove_statements(source, header))
    groups: dict[bool, list[str]] = {True: [], False: []}
    for line in sorted(imports, key=lambda line: (line.startswith("from"), line)):
        if (package := line.split()[1].partition(".")[0]) != "hpo":
            groups[package in sys.stdlib_module_names].append(line)
    return "\n\n".join(map("\n".join, groups.values())), "\n\n\n".join(definitions)


def _remove_search_statements(builder: UserCode) -> str:
    """A builder's file without the statements that exist to start a search."""
    statements = [
        node
        for index, node in enumerate(ast.parse(builder.source).body)
        if index in builder.modules[0].skipped_statements
        or ast.unparse(node).split("\n")[0] in ("if __name__ == '__main__':", "import hpo")
    ]
    return _remove_statements(builder.source, statements)


def _remove_statements(source: str, statements: list[ast.stmt]) -> str:
    removed = {
        number
        for node in statements
        for number in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }
    lines = enumerate(source.split("\n"), 1)
    return "\n".join(line for number, line in lines if number not in removed).strip()
