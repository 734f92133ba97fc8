import duckdb
import numpy as np
import pandas as pd
import pytest

from hpo.data.inputs import read_inputs
from hpo.data.memory import load_dataset_from_memory
from hpo.settings.data import DataSource
from tests.support.samples import load_data, write_csv

SECONDS = np.random.default_rng(0).uniform(0, 60, 200).round(3)
TIMESTAMPS = 1_700_000_000 + SECONDS
X = np.column_stack([TIMESTAMPS, SECONDS])
LABELS = np.arange(200) % 2


@pytest.fixture(params=["array", "frame", "csv"])
def inputs_and_data(request, tmp_path):
    if request.param == "csv":
        rows = [["time", "seconds", "y"], *np.column_stack([X, TIMESTAMPS + 1]).tolist()]
        path = write_csv(tmp_path / "t.csv", rows)
        return path, load_data(path, label="y")
    x = X if request.param == "array" else {"time": TIMESTAMPS, "seconds": SECONDS}
    return x, load_dataset_from_memory((x, TIMESTAMPS + 1), DataSource())


def test_large_inputs_and_targets_keep_their_digits(inputs_and_data):
    inputs, data = inputs_and_data
    assert (data.x.dtype, data.input_center[1]) == (np.float32, 0)
    np.testing.assert_allclose(data.x + data.input_center, X, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(data.y, TIMESTAMPS + 1)
    np.testing.assert_array_equal(read_inputs(inputs, data.schema).values, X)
    fold = data.folds[0]
    scaled = data.x * fold.scaling.scale + fold.scaling.offset
    np.testing.assert_allclose(scaled[:, 0], scaled[:, 1], atol=1e-5)
    assert fold.scaling.target_spread == pytest.approx(SECONDS[fold.train].std())


def test_center_comes_from_training_rows():
    source = DataSource(folds=1)
    data = load_dataset_from_memory((X, LABELS), source)
    x = X.copy()
    x[np.append(data.test, data.folds[0].validation), 0] += 1e9
    shifted = load_dataset_from_memory((x, LABELS), source)
    np.testing.assert_array_equal(shifted.input_center, data.input_center)


def test_center_is_aligned_with_one_hot_inputs():
    frame = {"city": np.array(["a", "b"])[LABELS], "time": TIMESTAMPS.astype(np.int64)}
    data = load_dataset_from_memory((frame, LABELS), DataSource())
    assert data.input_center[:3].tolist() == [0, 0, 0]
    np.testing.assert_array_equal((data.x + data.input_center)[:, 3], frame["time"])
    np.testing.assert_array_equal(read_inputs(frame, data.schema).values["time"], frame["time"])


@pytest.mark.parametrize("column", [1990 + SECONDS, np.where(LABELS, 0.3, 0.1 + 0.2)])
def test_ordinary_and_constant_inputs_have_no_center(column):
    x = np.column_stack([column, SECONDS])
    assert load_dataset_from_memory((x, LABELS), DataSource()).input_center is None


@pytest.mark.parametrize("first", [2**24, 2**60, -(2**60)])
def test_large_class_labels_stay_distinct(first, tmp_path):
    labels = first + np.arange(200) % 3
    path = write_csv(tmp_path / "t.csv", [["x", "y"], *zip(SECONDS, labels, strict=True)])
    parquet = tmp_path / "t.parquet"
    duckdb.read_csv(str(path), dtype={"y": "DECIMAL(20, 0)"}).write_parquet(str(parquet))
    nullable = pd.Series([*labels, None], dtype="Int64")
    for data in (
        load_data(path, label="y"),
        load_data(parquet, label="y"),
        load_dataset_from_memory((SECONDS, labels), DataSource()),
        load_dataset_from_memory((np.append(SECONDS, 0), nullable), DataSource()),
    ):
        assert [int(data.schema.classes[index]) for index in data.y] == labels.tolist()
