"""A model in the form that TensorFlow Serving loads."""

import re
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpo.errors import UsageError
from hpo.store.records import StudyRecord
from hpo.training.kernels import Kernels
from hpo.training.runtime import start_tensorflow
from hpo.training.tensorflow_process import call_with_tensorflow
from hpo.user_code.files import get_builder_reference


def load_in_own_process(record: StudyRecord, file: Path) -> Any:
    """Configures this process's TensorFlow."""
    start_tensorflow(Kernels(onednn=False))
    from hpo.training.archive import load_model

    builder = get_builder_reference(record.space["model"]) if record.space else None
    return load_model(file, builder, record.fingerprint)


def write_saved_model(load: Callable[[], Any], out: Path, force: bool) -> None:
    """Writes the directory `out` atomically."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        if not (out / "saved_model.pb").exists():
            raise UsageError(f"{out} exists and is not a SavedModel: name a new directory.")
        if not force:
            raise UsageError(f"{out} exists. Add --force to overwrite it.")
    with warnings.catch_warnings(action="ignore"):  # that a table's layers are not its columns
        model = load()
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".hpo-", dir=out.parent) as temporary_directory:
        staged = Path(temporary_directory, "new")
        call_with_tensorflow(_export_model, model, staged)
        if out.exists():
            out.rename(Path(temporary_directory, "old"))
        staged.rename(out)


def _export_model(model: Any, directory: Path) -> None:
    model.export(str(directory), "tf_saved_model", False, _create_input_signature(model))


def _create_input_signature(model: Any) -> list[Any] | None:
    """A table's inputs under the names of its columns, as far as TensorFlow allows."""
    import tensorflow as tf

    if not isinstance(getattr(model, "input", None), dict):  # a Sequential model may have none
        return None
    names = [re.sub(r"[^a-z0-9]", "_", column.lower()) for column in model.input]
    specs = {}
    for (column, tensor), name in zip(model.input.items(), names, strict=True):
        is_valid = name[:1].isalpha() and names.count(name) == 1
        specs[column] = tf.TensorSpec(tensor.shape, tensor.dtype, name if is_valid else tensor.name)
    return [specs]
