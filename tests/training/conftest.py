from types import SimpleNamespace

import numpy as np
import pytest

from hpo.data.dataset import Dataset, make_fold
from hpo.data.load import MNIST
from hpo.schema import Schema
from hpo.training.config import Config
from hpo.user_code.files import read_builder


@pytest.fixture(scope="session")
def digits():
    """400 small digits, in which the classes 2 and 3 are rare."""
    from hpo.training.batches import Tensors

    with np.load(MNIST) as mnist:
        x, y = mnist["x_train"][:400, 2::3, 2::3, None].copy(), mnist["y_train"][:400]
    y = np.where(y > 3, y % 2, y).astype(np.int32)
    shapes = {"raw_shape": (9, 9), "input_shape": (9, 9, 1)}
    schema = Schema(task="classification", kind="image", classes=(0, 1, 2, 3), **shapes)
    rows = np.arange(400, dtype=np.int32)
    fold = make_fold(x, y, schema, rows[:320], rows[320:])
    return Tensors(Dataset(x, y, schema, (fold,), rows[:0], False, "digits"))


@pytest.fixture
def run_trial(tmp_path):
    """Calls `run_training`, and writes the model, if there is one, to `tmp_path/model.keras`."""
    from hpo.training.batches import Tensors
    from hpo.training.execution import run_training

    def run_config(data, params, model="linear", source=None, searched_names=(), **fields):
        if source:
            (tmp_path / "builder.py").write_text(source)
            model = f"{tmp_path}/builder.py:build"
        monitor = SimpleNamespace(on_progress=lambda *_: None, should_save_model=lambda *_: True)
        config = Config(model=model, params=params, **fields)
        outcome = run_training(
            config, Tensors(data), read_builder(model), None, monitor, searched_names
        )
        if outcome.artifact:
            (tmp_path / "model.keras").write_bytes(outcome.artifact.archive)
        return outcome

    return run_config


@pytest.fixture
def predict_saved(tmp_path):
    """Predicts with the model that `run_trial` wrote, as `Result.predict` does."""
    from hpo.data.inputs import read_inputs
    from hpo.training.archive import load_model
    from hpo.training.prediction import predict, read_schema

    def predict_inputs(inputs):
        path = tmp_path / "model.keras"
        schema = read_schema(path)
        return predict(
            load_model(path, f"{tmp_path}/builder.py"), schema, read_inputs(inputs, schema)
        )

    return predict_inputs
