"""What hpo finds that a builder's model expects, without training it."""

import numpy as np
import pytest

from hpo.data.memory import load_dataset_from_memory
from hpo.errors import HpoError
from hpo.settings.data import DataSource
from hpo.training.batches import Tensors
from hpo.training.config import Config
from hpo.training.inspection import inspect_builder
from hpo.user_code.files import read_builder

pytestmark = pytest.mark.filterwarnings("ignore:.*(was passed an input with a mask|a softmax over)")

RNG = np.random.default_rng(0)
LABELS = np.arange(60) % 2
DATA = {
    "tokens": (RNG.integers(0, 50, (60, 6)), LABELS),
    "mixed": (np.c_[RNG.normal(500, 50, 60), RNG.integers(0, 50, 60)], LABELS),
    "images": (RNG.integers(0, 256, (60, 8, 8, 3), np.uint8), LABELS),
    "grey": (RNG.random((60, 8, 8)), LABELS),
    "sequences": (RNG.normal(5, 1, (60, 6, 2)) * [1, 1000], LABELS),
    "amounts": (RNG.normal(size=(60, 3)), RNG.normal(100, 20, 60)),
}
SOURCE = """\
import keras
from keras import ops
from keras.layers import *

class Table(keras.Layer):
    def build(self, shape):
        self.vectors = self.add_weight((50, 4))

    def call(self, x):
        return ops.take(self.vectors, ops.cast(x, "int32"), axis=0)

class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.head = Dense(2)

    def call(self, x):
        return self.head(ops.mean(ops.take(ops.eye(50), x, axis=0), 1))

def finish(x):
    return Dense(2)(Flatten()(x))

def compile_model(x, learning_rate=0.1, optimizer="sgd", **others):
    model = keras.Model(x, finish(x))
    optimizer_class = keras.optimizers.Adam if optimizer == "adam" else keras.optimizers.SGD
    model.compile(optimizer_class(learning_rate), "mse")
    return model

def build(params, input_shape, outputs):
    x = keras.Input(input_shape)
    y = {}
    return y if isinstance(y, keras.Model) else keras.Model(x, y)
"""
IDS, RAW = {"inputs": [{"scaling": "raw", "is_integer": True}]}, {"inputs": [{"scaling": "raw"}]}
PROBABILITIES = {"outputs_probabilities": True}


@pytest.fixture
def inspect_model(tmp_path):
    def inspect_expression(data_name, expression, **params):
        (tmp_path / "nets.py").write_text(SOURCE.format(expression))
        config = Config(model=f"{tmp_path}/nets.py:build", params=params)
        data = load_dataset_from_memory(DATA[data_name], DataSource(folds=1))
        interface = inspect_builder(config, Tensors(data), read_builder(config.model))
        return interface.model_dump(mode="json", exclude_defaults=True)

    return inspect_expression


@pytest.mark.parametrize(
    ("data_name", "expression", "expected"),
    [
        ("tokens", "finish(Embedding(50, 4, mask_zero=True)(x))", IDS),
        ("tokens", "finish(Table()(x))", IDS),
        ("tokens", "finish(CategoryEncoding(50)(x))", IDS),
        ("tokens", "finish(Embedding(8, 2)(Hashing(8)(x)))", IDS),
        ("tokens", "finish(Embedding(51, 4)(x + 1))", RAW),
        ("tokens", "finish(Embedding(3, 4)(Discretization([10, 30])(x)))", RAW),
        ("tokens", "Subclassed()", IDS),
        ("tokens", "finish(x)", {}),
        (
            "mixed",
            "finish(ops.concatenate([x[:, :1], Embedding(50, 4)(x[:, 1])], 1))",
            {"inputs": [{"id_channels": [1]}]},
        ),
        ("sequences", "finish(Normalization(mean=[5, 5e3], variance=[1, 1e6])(x))", RAW),
        ("sequences", "finish(GRU(2)(Masking()(x)))", {"inputs": [{"scaling": "uncentered"}]}),
        ("sequences", "finish(Dense(2)(Masking(-1.0)(x)))", RAW),
        ("sequences", "finish(Conv1D(2, 3)(LayerNormalization()(x)))", {}),
        ("sequences", "finish(Conv2D(2, 2)(x))", {"converts_layout": True}),
        ("grey", "finish(Conv1D(2, 3)(x))", {"converts_layout": True}),
        ("images", "finish(Rescaling(1 / 127.5, -1)(RandomFlip()(x)))", RAW),
        ("images", "finish(keras.applications.resnet.preprocess_input(x))", RAW),
        ("images", "finish(Lambda(lambda pixels: pixels / 255)(x))", RAW),
        ("images", "finish(Rescaling(1 / 255)(Conv2D(3, 1)(x)))", RAW),
        ("images", "finish(Rescaling(1 / 255)(x * 255))", {}),
        ("images", "finish(Rescaling(2, -1)(x))", {}),
        ("images", "finish(GlobalAveragePooling2D()(BatchNormalization()(x)))", {}),
        ("images", "Softmax()(finish(x))", PROBABILITIES),
        (
            "tokens",
            "Dense(1, 'sigmoid')(x)",
            PROBABILITIES | {"head_order": [0], "head_widths": [1]},
        ),
        ("tokens", "Dense(2, bias_initializer=keras.initializers.Constant(0.5))(x)", {}),
        ("amounts", "Dense(1)(x) + Dense(1)(Dense(4, 'relu')(x))", {}),
        ("amounts", "Dense(1, 'softplus')(x)", {"target_scalings": ["uncentered"]}),
        ("amounts", "Dense(1, 'sigmoid')(x) * 200", {"target_scalings": ["raw"]}),
        ("amounts", "Rescaling(20, 100)(Dense(1)(x))", {"target_scalings": ["raw"]}),
    ],
)
def test_interface(data_name, expression, expected, inspect_model):
    assert inspect_model(data_name, expression) == expected


def test_input_scaling_overrides_the_inspection(inspect_model):
    assert inspect_model("images", "finish(x)", input_scaling="raw") == RAW


@pytest.mark.parametrize(
    ("expression", "params", "expected"),
    [
        ("compile_model(x, **params)", {"optimizer": "sgd"}, ["weight_decay"]),
        ("compile_model(x, settings={**params})", {}, ["learning_rate", "weight_decay"]),
    ],
)
def test_parameter_that_is_only_copied_overrides_the_compiled_optimizer(
    expression, params, expected, inspect_model
):
    interface = inspect_model("tokens", expression, learning_rate=0.5, weight_decay=0.1, **params)
    assert interface["optimizer_overrides"] == expected


@pytest.mark.parametrize(
    ("data_name", "expression", "message"),
    [
        ("mixed", "finish(Embedding(1000, 2)(x))", "the data has fractions"),
        ("tokens", "Dense(1, 'softmax')(x)", "use a sigmoid"),
        ("tokens", "Dense(3)(x)", r"end in 2 outputs, not the shape \(3,\)"),
    ],
)
def test_unusable_model_is_refused(data_name, expression, message, inspect_model):
    with pytest.raises(HpoError, match=message):
        inspect_model(data_name, expression)
