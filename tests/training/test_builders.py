"""Builders whose scores would be wrong, and models that cannot be opened."""

import keras
import pytest

from hpo.errors import UsageError
from hpo.training.archive import load_model
from hpo.training.config import Config
from hpo.training.networks import build_network
from hpo.user_code.files import read_builder

SOURCE = """\
import keras
from keras.layers import Dense, Flatten

BODY = Dense(8)

def build(params, input_shape, outputs):
    BODY.trainable = params["tune"]
    return keras.Sequential([keras.Input(input_shape), Flatten(), {}])
"""


@pytest.fixture
def create_builder(tmp_path, digits):
    def write_builder(layers):
        (tmp_path / "nets.py").write_text(SOURCE.format(layers))
        model = f"{tmp_path}/nets.py:build"
        return lambda tune=True: build_network(
            Config(model=model, params={"tune": tune}), digits.data.schema, read_builder(model)
        )

    return write_builder


def test_only_frozen_layers_may_be_shared_between_trials(create_builder):
    build = create_builder("BODY, Dense(outputs)")
    assert build(False).layers[1] is build(False).layers[1] is build(True).layers[1]
    for tune in (True, False):
        with pytest.raises(ValueError, match="inside build"):
            build(tune)


@pytest.mark.parametrize("output_shape", [None, (2,)])
def test_unloadable_model_raises_usage_error(output_shape, tmp_path):
    inputs = keras.Input((2,))
    square = keras.layers.Lambda(lambda x: keras.ops.square(x), output_shape)
    keras.Model(inputs, square(inputs)).save(tmp_path / "m.keras")
    with pytest.raises(UsageError, match=r"Cannot open .* Lambda"):
        load_model(tmp_path / "m.keras", lambda: None)
