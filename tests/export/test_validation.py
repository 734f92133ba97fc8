import io

import numpy as np
import pandas as pd
import pytest

from hpo.data.memory import load_dataset_from_memory
from hpo.export.validation import format_validation_csv
from hpo.settings.data import DataSource
from hpo.training.evidence import evaluate_outputs
from tests.support.samples import load_data, write_images


def export_predictions(data, outputs, metric):
    artifact = evaluate_outputs(b"", data, metric, outputs, None, None)
    return pd.read_csv(io.BytesIO(format_validation_csv(artifact.evidence, data.schema)))


@pytest.mark.parametrize("is_large", [False, True])
def test_row_numbers_survive_a_split_column_and_skipped_rows(is_large, tmp_path, monkeypatch):
    if is_large:
        monkeypatch.setattr("hpo.data.readers.delimited._MIN_PARALLEL_BYTES", 0)
    values = np.random.default_rng(0).normal(size=(60, 2)).round(6)
    lines = [f"{x},{y},{'validation' if x > 0 else 'train'}" for x, y in values]
    lines[3], lines[7], lines[11] = "", ",,", "1.5,,validation"
    (path := tmp_path / "table.csv").write_text("\n".join(["x,y,part", *lines, ""]))
    data = load_data(path, label="y", split_column="part")
    exported = export_predictions(data, data.x[data.validation_rows], "rmse")
    expected = pd.read_csv(path).query("part == 'validation'").dropna()
    assert list(exported) == ["row", "true label", "label"]
    np.testing.assert_array_equal(exported["row"] - 1, expected.index)
    np.testing.assert_allclose(exported[["label", "true label"]], expected[["x", "y"]], atol=1e-6)


def test_several_labels_have_a_column_each():
    x = np.random.default_rng(0).uniform(size=(60, 2))
    y = pd.DataFrame(x > 0.3, columns=["red", "round"]).astype(int)
    data = load_dataset_from_memory((x, y), DataSource())
    exported = export_predictions(data, data.x[data.validation_rows], "log_loss")
    rows = exported["row"] - 1
    np.testing.assert_array_equal(exported["true label of round"], y["round"][rows])
    np.testing.assert_array_equal(exported["label of red"], x[rows, 0] > 0.5)
    np.testing.assert_allclose(exported["probability of round"], x[rows, 1], atol=1e-6)


def test_images_are_named_by_their_files(tmp_path):
    data = load_data(write_images(tmp_path))
    exported = export_predictions(data, np.eye(2)[data.y[data.validation_rows]], "accuracy")
    assert [file.split("/")[-2] for file in exported["file"]] == list(exported["label"])
