"""Builders and tasks beyond logits for one label, from the data to plain Keras and the script."""

import json
import runpy
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from sklearn import metrics

from hpo.data.load import load_dataset
from hpo.data.memory import load_dataset_from_memory
from hpo.export.predictions import format_predictions_csv
from hpo.export.script import render_script_files
from hpo.interface import ModelInterface
from hpo.settings.data import DataSource
from hpo.training.config import Config
from hpo.training.prediction import Predictions
from hpo.user_code.files import read_builder

SOURCE = """\
import keras
from keras import ops
from keras.layers import *

def pinball(y, predicted):
    return ops.maximum(0.9 * (y - predicted), 0.1 * (predicted - y))

def build(params, input_shape, outputs):
    x = keras.tree.map_shape_structure(keras.Input, input_shape)
    model = keras.Model(x, {})
    {}
    return model
"""
PARAMS = {"epochs": 15, "batch_size": 32, "learning_rate": 0.05}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
NOISE = RNG.normal(size=400)
TOKENS = RNG.integers(0, 10, (400, 4))


def compute_rmse(y, predictions):
    return metrics.mean_squared_error(y, predictions) ** 0.5


def compute_accuracy(y, probabilities):
    return metrics.accuracy_score(y, probabilities.argmax(1))


@pytest.fixture
def train_builder(tmp_path, run_trial):
    """Returns the outcome and the predictions of the saved model for the test rows."""

    def train_expression(x, y, outputs, statement="", params=PARAMS, weights=None, **flags):
        def select_rows(rows):
            return keras.tree.map_structure(lambda values: values[rows], (x, y))

        training, test = select_rows(slice(300)), select_rows(slice(300, None))
        source = DataSource(**{"folds": 1} | flags)
        data = load_dataset_from_memory(training, source, test=test, sample_weight=weights)
        outcome = run_trial(
            data,
            params,
            source=SOURCE.format(outputs, statement),
            metric=None if data.schema.classes else "rmse",
        )
        assert outcome.ending == "finished", outcome.reason
        return outcome, keras.saving.load_model(tmp_path / "model.keras").predict_on_batch(test[0])

    return train_expression


SEQUENCES = RNG.normal(size=(400, 5, 2))
PIXELS = RNG.integers(0, 200, (400, 4, 4, 3)) + 55 * np.eye(3, dtype=int)[TOKENS[:, :1, None] % 3]
FILE_CASES = {
    "tokens": (
        TOKENS,
        (TOKENS == 7).any(1),
        "Dense(1, 'sigmoid')(GlobalMaxPooling1D()(Embedding(10, 8)(x)))",
        "model.compile('adam', 'binary_crossentropy')",
        compute_accuracy,
        1,
    ),
    "sequences": (
        SEQUENCES * [1, 1e4] + [0, 1e9],
        100 + 5 * SEQUENCES[:, -1, 0],
        "Dense(outputs, 'softplus')(Conv1D(1, 1)(x)[:, -1])",
        "",
        compute_rmse,
        0,
    ),
    "pixels": (
        PIXELS.astype(np.uint8),
        TOKENS[:, 0] % 3,
        "Dense(outputs, 'softmax')(GlobalAveragePooling2D()(Rescaling(1 / 32, -4)(x)))",
        "",
        compute_accuracy,
        1,
    ),
    "multi-label": (
        X,
        (X[:, :2] > [0, 0.5]).astype(int),
        "Dense(outputs, 'sigmoid')(x)",
        "",
        lambda y, probabilities: np.mean((probabilities > 0.5) == y),
        1,
    ),
    "multi-target": (
        X,
        X[:, :2] * [10, 0.1] + [500, 0],
        "[Dense(1, name='a')(x), Dense(1, name='b')(x)]",
        "model.compile('adam', {'b': 'mse', 'a': 'mse'}, loss_weights={'a': 1, 'b': 1e4})",
        compute_rmse,
        0,
    ),
}


@pytest.mark.parametrize("case", FILE_CASES)
def test_saved_model_and_script_get_the_score(case, tmp_path, run_trial, capsys):
    x, y, outputs, statement, compute_score, best_score = FILE_CASES[case]
    np.savez(tmp_path / "data.npz", x=x, y=y)
    source = DataSource(data=str(tmp_path / "data.npz"), folds=1)
    data = load_dataset(source)
    metric, tolerance = (
        ("accuracy", 0.05) if data.schema.classes else ("rmse", 0.05 * y.std(0).max())
    )
    outcome = run_trial(data, PARAMS, source=SOURCE.format(outputs, statement), metric=metric)
    assert outcome.ending == "finished", outcome.reason
    assert outcome.artifact.test == pytest.approx(best_score, abs=tolerance)
    predictions = keras.saving.load_model(tmp_path / "model.keras").predict(x[data.test], verbose=0)
    assert compute_score(y[data.test], predictions) == pytest.approx(
        outcome.artifact.test, abs=1e-3
    )
    losses = list(outcome.log.training_loss.values())
    assert losses[-1] < losses[0] / 2

    interface = ModelInterface.model_validate(json.loads(json.dumps(outcome.log.interface)))
    config = Config(
        model=f"{tmp_path}/builder.py:build", params=PARAMS, data=source, interface=interface
    )
    record = SimpleNamespace(
        data=data.metadata,
        metric=metric,
        metric_name=None,
        fingerprint=read_builder(config.model).fingerprint,
    )
    for path, content in render_script_files(config, record, tmp_path / "best.py").items():
        path.write_bytes(content)
    runpy.run_path(str(tmp_path / "best.py"))["train_and_score"]()
    score = float(capsys.readouterr().out.split()[-1])
    assert score == pytest.approx(outcome.artifact.test, abs=tolerance / 3)


def test_compiled_loss_gets_the_targets_own_unit(train_builder):
    y = 1000 + 50 * X[:, 0] + 20 * NOISE
    _, predictions = train_builder(X, y, "Dense(1)(x)", "model.compile('adam', pinball)")
    assert np.mean(predictions[:, 0] > y[300:]) == pytest.approx(0.9, abs=0.08)


def test_cross_entropy_gets_a_regression_s_outputs_unchanged(train_builder):
    y = 1 / (1 + np.exp(-X[:, 0]))
    statement = "model.compile('adam', 'binary_crossentropy')"
    _, predictions = train_builder(X, y, "Dense(1, 'sigmoid')(x)", statement)
    assert compute_rmse(y[300:], predictions) < 0.02


@pytest.mark.parametrize(
    ("loss", "activation"), [("sparse_categorical", "softmax"), ("categorical", None)]
)
def test_compiled_model_trains_as_under_fit(loss, activation, train_builder):
    x = np.tile(np.array([[-1.0, -1], [1, 1], [1, -1], [-1, 1]]), (100, 1))  # standardized
    y = np.tile([0, 1, 2, 2], 100)
    outputs = f"Dense(outputs, {activation!r}, kernel_initializer='zeros')(x)"
    statement = f"model.compile(keras.optimizers.Adagrad(0.3), '{loss}_crossentropy')"
    params = {"epochs": 5, "batch_size": 300}
    outcome, _ = train_builder(x, y, outputs, statement, params, folds=3)

    layer = keras.layers.Dense(3, "softmax", kernel_initializer="zeros")
    reference = keras.Sequential([keras.Input((2,)), layer])
    reference.compile(keras.optimizers.Adagrad(0.3), "sparse_categorical_crossentropy")
    reference.fit(x, y, batch_size=400, epochs=5, verbose=0)
    expected = reference.evaluate(x, y, verbose=0)
    assert list(outcome.log.training_loss.values()) == pytest.approx([expected] * 3, rel=0.02)


@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
@pytest.mark.parametrize("structure", [list, dict])
def test_several_inputs(structure, train_builder):
    inputs = {"words": TOKENS, "amounts": 1e4 + 1e3 * X}
    first, second = inputs if structure is dict else range(2)
    inputs = inputs if structure is dict else list(inputs.values())
    y = (TOKENS[:, 0] % 2) + X[:, 0]
    joined = f"Concatenate()([Flatten()(Embedding(10, 2)(x[{first!r}])), x[{second!r}]])"
    outcome, predictions = train_builder(inputs, y, f"Dense(1)({joined})", folds=2)
    assert compute_rmse(y[300:], predictions) == pytest.approx(outcome.artifact.test, abs=1e-4)
    assert outcome.artifact.test < 0.05


def test_sample_weights_apply_to_the_loss_and_the_score(train_builder):
    is_wrong = (np.arange(400) % 3 > 0) & (np.arange(400) < 300)
    y = (X[:, 0] > 0) ^ is_wrong
    outcome, predictions = train_builder(X, y, "Dense(outputs)(x)", weights=~is_wrong[:300])
    assert outcome.validation > 0.9
    assert compute_accuracy(y[300:], predictions) == outcome.artifact.test > 0.9


def test_predictions_csv_has_a_column_for_each_target():
    predictions = Predictions([[1.5, 2.0], [3.0, 4.5]], None, (), None, [], ("a", "b"))
    lines = format_predictions_csv(predictions).decode().splitlines()
    assert lines == ["label of a,label of b", "1.5,2.0", "3.0,4.5"]
