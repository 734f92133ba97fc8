"""The fingerprints here were recorded from hpo 0.3.0."""

import numpy as np
import pytest

from hpo.data.load import load_dataset
from hpo.data.memory import load_dataset_from_memory
from hpo.settings.data import DataSource
from tests.support.samples import make_customer_rows, write_csv

INDICES = np.arange(300)
X = np.column_stack([INDICES * 37 % 101 / 7, INDICES * 53 % 307 / 3])
Y = INDICES % 2
SIZES = np.array(["1 kg", "500 g", "NA"])[INDICES % 3]
DAYS = np.char.mod("2024-01-%02d", 1 + INDICES % 20)
LARGE = np.arange(70_000.0), np.arange(70_000) % 4

UNAFFECTED = {
    "classification": ({"data": (X, Y)}, "bfec3a4c6b2f11f8"),
    "regression": ({"data": (X, X.sum(1))}, "d7b0506af0f671c4"),
    "few distinct rows": ({"data": (X > 9, Y)}, "3f3ffb7c3073269c"),
    "own test data": ({"data": (X[:200], Y[:200]), "test": (X[200:], Y[200:])}, "d79491166a15e819"),
    "groups": (
        {"data": ({"x": X[:, 1], "g": INDICES // 5}, Y), "source": DataSource(group="g")},
        "da1e53505279643d",
    ),
    "times": (
        {"data": ({"x": X[:, 1], "t": X[:, 0]}, Y), "source": DataSource(time_column="t")},
        "841f3bc3dfba3c2a",
    ),
}
AFFECTED = {
    "large inputs": ({"data": (X + 1.7e9, Y)}, "434545a5c4e3dfbe"),
    "large targets": ({"data": (X, X.sum(1) + 1.7e9)}, "7c75f077ba669682"),
    "copies": ({"data": (np.tile(X, (3, 1)), np.tile(Y, 3))}, "ba20ec202c3aefe4"),
    "own validation data": (
        {"data": (X[:200], Y[:200]), "validation": (X[200:], Y[200:])},
        "259e14405fd2a817",
    ),
    "decomposed accents": (
        {"data": (X, np.array(["e\u0301te\u0301", "hiver"])[Y])},
        "26affae0db7ae2bb",
    ),
    "units, dates and codes": (
        {"data": ({"x": X[:, 1], "size": SIZES, "day": DAYS, "zip": np.char.mod("%03d", Y)}, Y)},
        "9204bda3e21cd53e",
    ),
    "row counts of MNIST": (
        {"data": [array[:60_000] for array in LARGE], "test": [array[60_000:] for array in LARGE]},
        "310f474734fcdbfc",
    ),
}


def load_case(arguments, expected_fingerprint=None):
    arguments = {"source": DataSource()} | arguments
    return load_dataset_from_memory(**arguments, expected_fingerprint=expected_fingerprint)


@pytest.mark.parametrize("name", UNAFFECTED)
def test_unaffected_data_keeps_its_fingerprint(name):
    arguments, fingerprint = UNAFFECTED[name]
    assert load_case(arguments).fingerprint == fingerprint


@pytest.mark.parametrize("name", AFFECTED)
def test_affected_data_is_read_as_format_1_only_on_request(name):
    arguments, fingerprint = AFFECTED[name]
    assert load_case(arguments, fingerprint).fingerprint == fingerprint
    current = load_case(arguments).fingerprint
    assert current != fingerprint
    assert load_case(arguments, current).fingerprint == current
    assert load_case(arguments, "other data").fingerprint == current


def test_format_1_keeps_narrowed_values():
    data = load_case(*AFFECTED["large targets"])
    np.testing.assert_array_equal(data.y, (X.sum(1) + 1.7e9).astype(np.float32))
    assert data.y.dtype == np.float64
    assert load_case(*AFFECTED["large inputs"]).input_center is None


def test_files_keep_their_fingerprints(tmp_path):
    path = write_csv(tmp_path / "t.csv", make_customer_rows())
    assert (
        load_dataset(DataSource(data=str(path), label="churned")).fingerprint == "440f9624807b5183"
    )
    assert load_dataset(DataSource(data="mnist")).fingerprint == "a95f3287c975fbb8"
