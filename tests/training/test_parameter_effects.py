"""A searched parameter changes the model, or the space is refused before training."""

from pathlib import Path

import pytest

from hpo.errors import UsageError
from hpo.space.effects import validate_parameter_effects
from hpo.space.reader import parse_space
from hpo.training.config import Config

DECAY = {"low": 0.5, "high": 0.9}


def validate_space(params, **document):
    space = parse_space({"model": "mlp", "params": params} | document, "space", Path())
    return validate_parameter_effects(space)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("beta_2", {"optimizer": ["sgd", "rmsprop"], "beta_2": [0.9, 0.99]}),
        ("lr_decay", {"lr_decay": DECAY}),
        ("lr_decay", {"lr_decay": DECAY, "lr_schedule": "exponential", "epochs": 1}),
        (
            "lr_decay",
            {
                "lr_schedule": ["cosine", "exponential"],
                "lr_decay": DECAY | {"when": {"lr_schedule": "cosine"}},
            },
        ),
        ("label_smoothing", {"loss": "mse", "label_smoothing": [0, 0.1]}),
        ("weight_scale", {"weight_scale": [0.1, 1]}),
        ("bias_scale", {"bias_scale": [0.1, 1]}),
        ("recalibrate", {"recalibrate": [True, False]}),
        ("optimizer", {"optimizer": ["adam", "adamw"]}),
    ],
)
def test_parameter_without_effect_is_refused(name, params):
    with pytest.raises(UsageError, match=f"searches {name}"):
        validate_space(params)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"loss": "mse", "optimizer": "sgd", "batch_norm": False, "lr_schedule": "constant"},
        {"lr_decay": DECAY},
        {"optimizer": "sgd", "beta_2": 0.9, "momentum": [0, 0.9]},
        {"optimizer": ["adam", "adamw"]},  # weight_decay is conditional on adamw
    ],
)
def test_fixed_inactive_and_conditionally_used_parameters_are_accepted(params):
    assert validate_space(params, extends="mlp") is None


def test_config_from_0_3_keeps_plain_sgd():
    config = Config(model="linear", params={"optimizer": "sgd", "momentum": 0.5})
    assert config.training.optimizer_momentum == 0.5
    stored = config.model_copy(update={"versions": {"hpo": "0.3.0"}})
    assert stored.training.optimizer_momentum == 0


BUILDER = """
import keras

def create_hidden_layer(params):
    return keras.layers.Dense(params["hidden_units"])

def build(params, input_shape, outputs):
    layers = [keras.layers.Flatten(), keras.layers.Dropout(params.get("dropout", 0.0))]
    for index in range(params["depth"]):
        layers += [create_hidden_layer(params), keras.layers.Dense(params[f"units_{index}"])]
    layers.append(keras.layers.Activation(params["activation"]))
    model = keras.Sequential([keras.Input(input_shape), *layers, keras.layers.Dense(outputs)])
    model.compile(keras.optimizers.get({"class_name": params["solver"], "config": {
        "learning_rate": 10 ** params["log_rate"], "name": "solver"}}), "mse")
    return model
"""
BUILDER_PARAMS = {"depth": 0, "hidden_units": 4, "units_1": 4, "dropout": 0.0, "activation": "tanh"}
BUILDER_PARAMS |= {"log_rate": -2.0, "solver": "SGD", "clipnorm": 1.0, "dropout_rate": 0.1}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("clipnorm", "never reads"),
        ("dropout_rate", "never reads"),
        ("log_rate", "only passes to compile"),
        ("solver", "only passes to compile"),
    ],
)
def test_builder_parameter_without_effect_is_refused(name, message, digits, run_trial):
    with pytest.raises(UsageError, match=f"searches {name}.*{message}"):
        params = BUILDER_PARAMS | {"optimizer": "adam"}
        run_trial(digits.data, params, source=BUILDER, searched_names=[name])


def test_builder_parameters_that_some_configs_use_are_accepted(digits, run_trial):
    names = ["depth", "hidden_units", "units_1", "dropout", "activation", "log_rate", "solver"]
    outcome = run_trial(digits.data, BUILDER_PARAMS, source=BUILDER, searched_names=names)
    assert outcome.ending == "finished", outcome.reason
    assert outcome.validation == run_trial(digits.data, BUILDER_PARAMS, source=BUILDER).validation
