import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from hpo.documents import list_built_in_files
from hpo.schema import DatasetMetadata, Schema
from hpo.space.parameters import Cnn, Training
from hpo.space.reader import load_space
from hpo.training.architecture import lay_out
from hpo.training.batch_order import BatchOrder
from hpo.training.checkpoints import get_checkpoints
from hpo.training.config import RECIPES, Config, load_config
from hpo.training.cost import estimate_cost
from hpo.training.forward import run_built_in_layers, shift_images
from hpo.training.kernels import Kernels, get_cpu_features
from hpo.training.networks import build_network
from hpo.training.schedules import compute_learning_rates
from hpo.training.trainer import DivergedError, train_model
from hpo.training.windows import draw_window_starts

BASE = {"depth": 1, "width": 8, "filters": 2, "epochs": 2, "lr_schedule": "exponential"}
BASE |= {"weight_init": "normal", "bias_init": "constant", "batch_size": 64}
CHANGES = {
    "depth": 2, "width": 9, "activation": "gelu", "batch_norm": True, "keep_prob": 0.7,
    "input_keep_prob": 0.8, "input_noise": 0.1, "loss": "mse", "label_smoothing": 0.1,
    "class_weight": "balanced", "optimizer": "rmsprop", "learning_rate": 0.01, "momentum": 0.5,
    "beta_2": 0.9, "weight_decay": 0.3, "lr_schedule": "cosine", "lr_decay": 0.5,
    "batch_size": 32, "epochs": 1.5, "shift": 1, "weight_init": "he_normal", "weight_scale": 0.3,
    "bias_init": "normal", "bias_scale": 0.3, "filters": 3, "kernel_size": 5, "convolutions": 2,
    "downsample": "stride", "adversarial": 0.05, "recalibrate": True,
}  # fmt: skip


def train_config(tensors, params, callback=lambda done, checkpoint: None, model="cnn", **fields):
    config = Config(model=model, params=params, **fields)
    build = functools.partial(build_network, config, tensors.data.schema)
    return train_model(config, tensors, build, callback)


@pytest.fixture(scope="module")
def baseline(digits):
    return train_config(digits, BASE).predictions


def test_changes_cover_every_parameter():
    # test_backend_contract.py has the one that applies only to regression.
    assert CHANGES.keys() == Cnn.model_fields.keys() - {"target_quantile"}
    assert all(load_space(name).cases.keys() <= CHANGES.keys() for name in ("linear", "mlp", "cnn"))


@pytest.mark.parametrize("name", [name for name in CHANGES if name != "recalibrate"])  # see below
def test_each_parameter_changes_the_predictions(name, digits, baseline):
    changed = train_config(digits, BASE | {name: CHANGES[name]}).predictions
    assert np.abs(changed - baseline).max() > 1e-5


def test_recalibration_uses_the_statistics_of_rows_without_noise(digits):
    params = {"depth": 1, "width": 8, "batch_norm": True, "input_noise": 1, "recalibrate": True}
    [(network, fold)] = train_config(digits, params, model="mlp").members
    *_, dense, batch_norm, _, _ = network.layers
    x = digits.data.x[fold.train].reshape(len(fold.train), -1) * fold.scaling.scale
    np.testing.assert_allclose(batch_norm.moving_variance, np.var(dense(x), axis=0), rtol=1e-3)


def test_result_depends_only_on_the_seed(digits, monkeypatch):
    noisy = BASE | {"keep_prob": 0.7, "shift": 1, "batch_size": 17}
    first = train_config(digits, noisy).predictions
    monkeypatch.setattr("hpo.training.loop._SECONDS_PER_CALL", 0)  # as on a far slower machine
    np.testing.assert_array_equal(train_config(digits, noisy).predictions, first)
    assert not np.array_equal(train_config(digits, noisy, seed=1).predictions, first)


def test_several_checkpoints_fall_within_the_first_epoch(digits):
    reports = []
    train_config(
        digits,
        BASE | {"batch_size": 16},
        lambda done, checkpoint: checkpoint and reports.append(checkpoint[0]),
    )
    assert reports == [10, 25, 50, 100, 150]
    assert max(get_checkpoints(Training(epochs=300), 55_000).values()) <= 27_000


def test_divergence_ends_the_trial(digits):
    with pytest.raises(DivergedError):
        train_config(digits, BASE | {"optimizer": "sgd", "learning_rate": 1e30})


@pytest.mark.skipif("avx512_bf16" not in get_cpu_features(), reason="needs bfloat16")
def test_bfloat16_matches_float32_and_leaves_a_float32_model(digits, baseline):
    trained = train_config(digits, BASE, kernels=Kernels(onednn=True, bfloat16=True))
    assert 0 < np.abs(trained.predictions - baseline).max() < 0.02
    assert {layer.compute_dtype for layer in trained.members[0][0].layers} == {"float32"}


def test_keep_prob_is_the_fraction_of_units_kept(digits):
    config = Config(model="mlp", params={"depth": 1, "keep_prob": 0.8})
    [dropout] = [
        layer for layer in build_network(config, digits.data.schema).layers if "drop" in layer.name
    ]
    assert dropout.rate == 0.2
    network = keras.Sequential([keras.Input((200,)), dropout, keras.layers.Identity()])
    rng, ones = np.random.default_rng(0), tf.ones((100, 200))
    first, second = (
        run_built_in_layers(
            network, ones, start, np.random.default_rng(1), Kernels(onednn=False)
        ).numpy()
        for start in draw_window_starts(rng, 2)
    )
    assert set(np.unique(first)) == {0, 1.25}
    assert np.mean(first > 0) == pytest.approx(0.8, abs=0.01)
    assert np.mean((first > 0) & (second > 0)) == pytest.approx(0.64, abs=0.015)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [1, 1, 1, 1]),
        ("exponential", [1, 1, 0.25, 0.125]),
        ("cosine", [1, 0.9455, 0.5, 0]),
        ("one_cycle", [0, 1, 0.588, 0]),
    ],
)
def test_schedules(schedule, expected):
    params = Training(lr_schedule=schedule, learning_rate=1, lr_decay=0.5, epochs=4)
    rates = compute_learning_rates(
        np.array([0, 1500, 5000, 9999]), 10_000, *params.schedule_arguments
    )
    np.testing.assert_allclose(rates, expected, atol=1e-3)


def test_every_row_is_visited_once_per_epoch():
    order = BatchOrder(np.arange(10), 4, np.random.default_rng(0))
    stream = np.concatenate([order.take_batches(1), order.take_batches(4)]).ravel()
    assert sorted(stream[:10]) == sorted(stream[10:]) == list(range(10))


def test_images_are_shifted_independently():
    images = np.zeros((2, 3, 3, 1), np.uint8)
    images[:, 1, 1] = 9
    moved = shift_images(tf.constant(images), tf.constant([[1, 1], [0, 2]]), 1).numpy()
    assert np.argwhere(moved[..., 0]).tolist() == [[0, 1, 1], [1, 2, 0]]


SHAPES = {"raw_shape": (28, 28), "input_shape": (28, 28, 1)}
MNIST_SCHEMA = Schema(task="classification", kind="image", classes=tuple(range(10)), **SHAPES)
RECIPE_SIZES = {
    "softmax-mse": 7850, "softmax-xent": 7850, "tanh-mlp": 1_290_510, "conv-5x5": 3_274_634,
    "conv-strided": 816_570,
}  # fmt: skip


@pytest.mark.parametrize("name", list_built_in_files(RECIPES))
def test_recipes_are_the_tutorials_networks(name):
    config = load_config(name)
    rows = {"train_rows": 55_000, "validation_rows": 5000, "test_rows": 0, "folds": 1}
    planned = estimate_cost(
        config.training, DatasetMetadata(fingerprint="", inputs=MNIST_SCHEMA, **rows)
    )
    assert build_network(config, MNIST_SCHEMA).count_params() == RECIPE_SIZES[name]
    assert planned.parameters == RECIPE_SIZES[name]


def test_the_layout_has_the_shapes_and_size_that_keras_builds():
    params = {"depth": 3, "convolutions": 2, "batch_norm": True, "downsample": "stride"}
    config = Config(model="cnn", params=params | {"width": "20-10"})
    planned, built = lay_out(config.training, MNIST_SCHEMA), build_network(config, MNIST_SCHEMA)
    assert [layer.shape for layer in planned] == [layer.output.shape[1:] for layer in built.layers]
    assert sum(layer.parameters for layer in planned) == built.count_params()
