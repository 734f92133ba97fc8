"""Scripts and SavedModels, run where hpo cannot be imported.

Without dropout, noise or shifts, a script has the trial's initial weights and batches.
"""

import json

import numpy as np
import pytest

from hpo.errors import UsageError
from hpo.export.files import export_study
from tests.support.command import Command, run_without_hpo

BUILDER = '''\
"""A builder with a layer of its own, in a file that can also start a search."""
from __future__ import annotations

import keras


class Double(keras.Layer):
    def call(self, x):
        return 2 * x


def build(params, input_shape, outputs):
    hidden = keras.layers.Dense(params["units"], "relu")
    layers = [keras.layers.Flatten(), hidden, Double(), keras.layers.Dense(outputs)]
    return keras.Sequential([keras.Input(input_shape), *layers])


if __name__ == "__main__":
    raise SystemExit("the search")
'''


def run_script(directory, epilogue=""):
    run = "sys.argv[1:] = ['m.keras']; runpy.run_path('train.py', run_name='__main__')\n"
    lines = run_without_hpo(directory, run + epilogue).splitlines()
    return {line.split()[0]: float(line.split()[-1]) for line in lines}


def run_one_trial(hpo, model, params, *flags):
    (hpo.directory / "space.yaml").write_text(json.dumps({"model": model, "params": params}))
    return hpo.json("run", "--space", "space.yaml", "--trials", 1, "--workers", 1, *flags)


def get_expected_scores(best, tolerance):
    splits = [split for split in ("validation", "test") if best[split] is not None]
    return {split: pytest.approx(best[split], abs=tolerance) for split in splits}


@pytest.fixture(scope="module")
def pixel_table(tiny_data, tmp_path_factory):
    """Digits as plain arrays, which no processor trains in bfloat16."""
    path = tmp_path_factory.mktemp("pixels") / "pixels.npz"
    with np.load(tiny_data) as arrays:
        np.savez(path, x=arrays["x_train"][:, 4:10, 4:9].reshape(-1, 30), y=arrays["y_train"] % 4)
    return path


def test_saved_model_and_script_match_the_trial(hpo, tiny_data):
    params = {"label_smoothing": 0.1, "optimizer": "sgd", "momentum": 0.5, "epochs": 2}
    best = run_one_trial(hpo, "linear", params, "--data", tiny_data, "--metric", "log_loss")
    hpo("export", "--out", "train.py")
    export_arguments = ("export", "--out", "digits/1", "--format", "savedmodel")
    hpo(*export_arguments)
    scores = run_script(
        hpo.directory,
        f"""
import keras, numpy as np, tensorflow as tf
data = np.load({str(tiny_data)!r})
x, y = data["x_test"].astype("float32"), data["y_test"]
served = tf.saved_model.load("digits/1")
[probabilities] = served.signatures["serving_default"](inputs=tf.constant(x)).values()
print("served", np.mean(keras.losses.sparse_categorical_crossentropy(y, probabilities)))
probabilities = keras.saving.load_model("m.keras")(x[..., None])
print("reloaded", np.mean(keras.losses.sparse_categorical_crossentropy(y, probabilities)))
""",
    )
    expected = get_expected_scores(best, 2e-4)
    assert scores == expected | {"served": expected["test"], "reloaded": expected["test"]}
    assert "--force" in hpo(*export_arguments, code=2).stderr


def test_script_of_a_refitted_builder_matches_the_trial(hpo, pixel_table):
    (hpo.directory / "own.py").write_text(BUILDER)
    params = {"units": 32, "epochs": 4, "class_weight": "balanced", "loss": "mse", "lr_decay": 0.6}
    params |= {"optimizer": "rmsprop", "learning_rate": 0.01, "lr_schedule": "exponential"}
    flags = ("--data", pixel_table, "--metric", "macro_f1", "--folds", 1, "--refit")
    best = run_one_trial(hpo, "own.py:build", params, *flags)
    hpo("export", "--out", "train.py")
    (hpo.directory / "own.py").unlink()
    assert run_script(hpo.directory) == {"test": pytest.approx(best["test"], abs=0.005)}


def test_script_with_adversarial_training_and_recalibration_matches_the_trial(hpo, pixel_table):
    params = {"width": 32, "activation": "tanh", "batch_norm": True, "recalibrate": True}
    params |= {"adversarial": 0.05, "optimizer": "momentum", "epochs": 1}
    flags = ("--data", pixel_table, "--metric", "log_loss", "--folds", 2)
    best = run_one_trial(hpo, "mlp", params, *flags)
    hpo("export", "--out", "train.py")
    assert run_script(hpo.directory) == get_expected_scores(best, 5e-4)


def test_script_shifts_images(hpo, tiny_data):
    """The script draws other shifts than the trial, so only the effect's size can match."""
    params = {"shift": 2, "learning_rate": 0.02}
    best = run_one_trial(hpo, "linear", params, "--data", tiny_data, "--metric", "log_loss")
    hpo("export", "--out", "train.py")
    assert run_script(hpo.directory) == get_expected_scores(best, 0.08 * best["test"])
    assert best["test"] > 0.8  # far above the loss without shifts


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    """A cross-validated regression on a table with text, missing values and large offsets."""
    hpo, rng = Command(tmp_path_factory.mktemp("prices")), np.random.default_rng(0)
    rows = ["area,town,price"]
    for area, town in zip(rng.uniform(20, 200, 300), rng.integers(2, size=300), strict=True):
        price = 2e9 + 10 * area + 500 * town + rng.normal(0, 50)
        rows.append(f"{'' if rng.random() < 0.02 else 1e9 + area},{'ab'[town]},{price}")
    (hpo.directory / "prices.csv").write_text("\n".join(rows))
    params = {"optimizer": "momentum", "lr_schedule": "cosine", "batch_size": 32, "epochs": 60}
    flags = ("--data", "prices.csv", "--label", "price", "--folds", 2, "--task", "regression")
    return hpo, run_one_trial(hpo, "linear", params, *flags)


def test_script_and_saved_model_of_a_cross_validated_regression(prices):
    hpo, best = prices
    hpo("export", "--out", "train.py")
    expected = get_expected_scores(best, 0.01)
    hpo("export", "--out", "prices.savedmodel")
    scores = run_script(
        hpo.directory,
        """
import tensorflow as tf
served = tf.saved_model.load("prices.savedmodel")
row = {"area": tf.constant([[1e9 + 100]], tf.float64), "town": tf.constant([["b"]])}
[price] = served.signatures["serving_default"](**row).values()
print("served", float(price[0, 0]))
""",
    )
    assert scores == expected | {"served": pytest.approx(2e9 + 1500, abs=30)}
    hpo("report")
    page = (hpo.directory / "report.html").read_text()
    assert "folds trained" in page
    assert 'data-name="errors"' in page
    assert 'data-name="confusion"' not in page


def test_a_script_is_refused_once_its_data_has_changed(simulated, tiny_data, tmp_path):
    arrays, file = dict(np.load(tiny_data)), tmp_path / "mine.npz"
    np.savez(file, **arrays)
    study = simulated(trials=1, data=file)
    np.savez(file, **arrays | {"x_test": 255 - arrays["x_test"]})
    with pytest.raises(UsageError, match="has changed"):
        export_study(study, tmp_path / "train.py")
    assert not list(tmp_path.glob("train*"))
