import csv
import json

import numpy as np
import pytest

from tests.support.command import Command, run_without_hpo
from tests.support.samples import load_data, make_customer_rows, write_csv

CONFIG = (
    "model: mlp\nparams: {depth: 1, width: 16, learning_rate: 0.02, batch_size: 32, epochs: 20}"
)
ROWS = [[*row[:-1], row[-1].replace("yes", "=1+1")] for row in make_customer_rows()]
ROWS[0][4] = "flatten"  # also what Keras calls a layer
for padded_row in ROWS[3:90:6]:
    padded_row[3] = " " + padded_row[3]

PLAIN_KERAS = """
import warnings
import csv, json, keras, numpy as np
rows = list(csv.DictReader(open("t.csv", encoding="utf-8")))
columns = {"city": np.array([row["city"] for row in rows], object)}
warnings.simplefilter("error", UserWarning)
for name in ("flatten", "rate (%/yr)", "income"):
    columns[name.replace("/", "_")] = np.array([float(row[name] or "nan") for row in rows])
print(json.dumps(keras.saving.load_model("m.keras").predict(columns, verbose=0).tolist()))
"""


def train_on_rows(hpo, rows, *flags, config=""):
    (hpo.directory / "c.yaml").write_text(f"{CONFIG}\n{config}")
    write_csv(hpo.directory / "t.csv", rows)
    return hpo.json("train", "c.yaml", "--data", "t.csv", "--out", "m.keras", *flags)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    hpo = Command(tmp_path_factory.mktemp("predict"))
    return hpo, train_on_rows(hpo, ROWS, "--label", "churned", config="metric: log_loss")


def test_a_model_with_text_columns_predicts_as_it_was_scored(trained):
    hpo, summary = trained
    ids = ["id", *(f"00{row[0]}" for row in ROWS[1:])]
    mirrored = [[*row[-2:0:-1], row_id] for row, row_id in zip(ROWS, ids, strict=True)]
    write_csv(hpo.directory / "mirrored.csv", mirrored, delimiter=";")
    records = hpo.json("predict", "m.keras", "mirrored.csv", "--out", "p.csv", "--id-column", "ID")
    assert [record["id"] for record in records] == ids[1:]
    truth = [row[-1] for row in ROWS[1:]]
    assert (
        np.mean([record["label"] == true for record, true in zip(records, truth, strict=True)])
        > 0.9
    )
    test = load_data(hpo.directory / "t.csv", label="churned").test
    loss = -np.mean([np.log(records[index]["probabilities"][truth[index]]) for index in test])
    assert loss == pytest.approx(summary["test"], rel=1e-3)

    header, *written = csv.reader((hpo.directory / "p.csv").read_text("utf-8-sig").splitlines())
    assert header == ["id", "label", "probability of =1+1", "probability of no"]
    assert [row[0] for row in written] == ids[1:]
    assert {row[1] for row in written} == {"'=1+1", "no"}

    plain = run_without_hpo(hpo.directory, PLAIN_KERAS)
    probabilities = [list(record["probabilities"].values()) for record in records]
    np.testing.assert_allclose(json.loads(plain), probabilities, atol=1e-5)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("none.keras", "t.csv"), "Cannot read the model none.keras"),
        (("t.csv", "t.csv"), "not a complete .keras file"),
        (("m.keras", "none.csv"), "none.csv"),
        (("m.keras", "."), "not trained on images"),
        (("m.keras", "t.csv", "--out", "p.txt"), "should end in .csv"),
        (("m.keras", "t.csv", "--id-column", "key"), "unknown column 'key'"),
    ],
)
def test_invalid_input_is_reported(trained, args, message):
    assert message in trained[0]("predict", *args, code=2).stderr


def test_regression_predicts_in_the_target_unit(hpo):
    x = np.random.default_rng(0).normal(size=(200, 2)) * [1e-3, 1e4]
    y = 5e5 + x @ [1e7, 1]
    summary = train_on_rows(
        hpo, [["a", "b", "price"], *np.c_[x, y]], "--label", "price", "--folds", 1
    )
    np.save(hpo.directory / "x.npy", x)
    errors = np.array(hpo("predict", "m.keras", "x.npy").stdout.split(), float) - y
    test = load_data(hpo.directory / "t.csv", label="price", folds=1).test
    assert np.sqrt(np.mean(errors[test] ** 2)) == pytest.approx(summary["test"], rel=1e-2)
    assert summary["test"] < 0.3 * y.std()


BUILDER = """
import keras

class Doubled(keras.Layer):
    def call(self, x):
        return 2 * x

def build(params, input_shape, outputs):
    layers = [keras.Input(input_shape), Doubled(), keras.layers.Flatten()]
    return keras.Sequential([*layers, keras.layers.Dense(outputs)])
"""


def test_model_with_custom_layers_loads_with_its_builder(hpo, tiny_data):
    (hpo.directory / "own.py").write_text(BUILDER)
    (hpo.directory / "c.yaml").write_text("model: own.py:build\nparams: {epochs: 1}")
    summary = hpo.json("train", "c.yaml", "--data", tiny_data, "--out", "m.keras")
    labels = hpo("predict", "m.keras", tiny_data, "--builder", "own.py").stdout.split()
    with np.load(tiny_data) as arrays:
        is_correct = np.array(labels, int) == arrays["y_test"]
    assert is_correct.mean() == pytest.approx(summary["test"], abs=0.005)
