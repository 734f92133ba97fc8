"""Sequences, several inputs, several label columns and sample weights, as data."""

import numpy as np
import pandas as pd
import pytest

from hpo.data.format_1 import FORMAT_1_RULES
from hpo.data.memory import load_dataset_from_memory
from hpo.data.rules import RULES
from hpo.errors import UsageError
from hpo.settings.data import DataSource

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(60, 3)), np.arange(60) % 2
WINDOWS = RNG.normal(size=(60, 12, 2)) * [0.01, 1e4] + [0, 1e5]


def load_data(data, fingerprint=None, test=None, **flags):
    return load_dataset_from_memory(data, DataSource(folds=1, **flags), None, test, fingerprint)


@pytest.mark.parametrize(
    ("x", "kind"),
    [
        (RNG.normal(size=(60, 30, 10)), "sequence"),
        (RNG.random((60, 8, 8)) * np.logspace(0, 4, 8), "sequence"),
        (RNG.normal(size=(60, 8, 8)), "image"),
        (RNG.random((60, 8, 20)), "image"),
        (RNG.integers(256, size=(60, 12, 2), dtype=np.uint8), "image"),
    ],
)
def test_kind_of_two_dimensional_rows(x, kind):
    assert load_data((x, LABELS)).schema.kind == kind


def test_each_channel_of_a_sequence_is_standardized():
    data = load_data((WINDOWS, LABELS))
    [fold] = data.folds
    scaled = data.x[fold.train] * fold.scaling.scale + fold.scaling.offset
    assert (data.schema.input_shape, fold.scaling.scale.shape) == ((12, 2), (2,))
    assert scaled.mean((0, 1)) == pytest.approx([0, 0], abs=1e-4)
    assert scaled.std((0, 1)) == pytest.approx([1, 1], abs=1e-4)


def test_format_1_study_keeps_its_sequences_as_images():
    with RULES.set(FORMAT_1_RULES):
        fingerprint = load_data((WINDOWS, LABELS)).fingerprint
    assert load_data((WINDOWS, LABELS), fingerprint).schema.input_shape == (12, 2, 1)


def test_held_out_inputs_and_targets_are_matched_by_name():
    training = {"a": X[:40], "b": WINDOWS[:40]}, pd.DataFrame({"p": X[:40, 0], "q": X[:40, 1]})
    test = {"b": WINDOWS[40:], "a": X[40:]}, {"q": X[40:, 1], "p": X[40:, 0]}
    data = load_data(training, test=test)
    assert [spec.kind for spec in data.schema.input_specs] == ["array", "sequence"]
    np.testing.assert_allclose(data.x[data.test, :3], X[40:], rtol=1e-6)
    np.testing.assert_array_equal(data.y[data.test], X[40:, :2])


def test_weight_column_is_no_input_and_follows_the_labelled_rows():
    labels = np.r_[np.nan, LABELS[1:]]
    frame = pd.DataFrame({"a": X[:, 0], "w": 1.0 + 2 * LABELS, "y": labels})
    data = load_data(frame, label="y", sample_weight="w")
    assert [column.name for column in data.schema.columns] == ["a"]
    assert data.weights / data.weights.min() == pytest.approx(1 + 2 * data.y)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, LABELS, np.ones(59)), "one number for each of 60 rows"),
        ((X, LABELS, -np.ones(60)), "is -1 in row 1"),
        ((X, LABELS, np.zeros(60)), "0 for every"),
        (({"a": X, "b": X[1:]}, LABELS), "differ in their row counts"),
        ((X, np.c_[LABELS, 2 * LABELS]), "--task regression"),
    ],
)
def test_invalid_arrays_are_refused(data, message):
    with pytest.raises(UsageError, match=message):
        load_data(data)
