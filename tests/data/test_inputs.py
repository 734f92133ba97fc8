import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hpo.data.inputs import read_inputs
from hpo.data.memory import load_dataset_from_memory
from hpo.errors import UsageError
from hpo.settings.data import DataSource
from tests.support.samples import write_csv

PIXELS = np.random.default_rng(0).integers(256, size=(20, 4, 5), dtype=np.uint8)


def infer_schema(x):
    return load_dataset_from_memory((x, np.arange(20) % 2), DataSource()).schema


def test_arrays_may_be_flat_single_or_in_a_file(tmp_path):
    schema = infer_schema(PIXELS)
    np.save(tmp_path / "x.npy", PIXELS)
    np.savez(tmp_path / "x.npz", x_train=PIXELS[:2], x_test=PIXELS)
    for value in (PIXELS.reshape(20, 20), PIXELS[..., None], *tmp_path.iterdir()):
        np.testing.assert_array_equal(read_inputs(value, schema).values, PIXELS)
    np.testing.assert_array_equal(read_inputs(PIXELS[3], schema).values, PIXELS[3:4])
    with pytest.raises(UsageError, match=r"takes rows of the shape \(4, 5\)"):
        read_inputs(PIXELS.transpose(0, 2, 1), schema)
    with pytest.raises(UsageError, match="no rows"):
        read_inputs(PIXELS[:0], schema)


def test_an_image_file_takes_the_pixel_range_of_training(tmp_path):
    Image.fromarray(PIXELS[0]).convert("RGB").save(path := tmp_path / "a.png")
    for x in (PIXELS, PIXELS / 255):
        np.testing.assert_allclose(read_inputs(path, infer_schema(x)).values, x[:1], rtol=1e-6)
    with pytest.raises(UsageError, match="cannot be scaled like them"):
        read_inputs(path, infer_schema(PIXELS / 255 - 0.5))


def test_columns_are_matched_by_name(tmp_path):
    schema = infer_schema(pd.DataFrame(PIXELS[:, 0, :2], columns=["a", "b"]))
    path = write_csv(tmp_path / "t.csv", [["B", "other", "a"], [1, "x", 2], ["", "", 3]])
    np.testing.assert_array_equal(read_inputs(path, schema).values, [[2, 1], [3, np.nan]])
    with pytest.raises(UsageError, match="unknown column 'b'"):
        read_inputs(pd.DataFrame({"a": [1]}), schema)
    with pytest.raises(UsageError, match="'b' should hold numbers, but row 1 has 'many'"):
        read_inputs({"a": [1], "b": ["many"]}, schema)


def test_a_text_column_stays_text_when_new_rows_have_only_digits(tmp_path):
    schema = infer_schema({"code": ["01", "A", "B", "b"] * 5, "n": PIXELS[:, 0, 0]})
    path = write_csv(tmp_path / "t.csv", [["code", "n"], ["01", 1], ["02", 1]])
    inputs = read_inputs(path, schema)
    assert inputs.values["code"].tolist() == ["01", "02"]
    assert "such as '02'" in inputs.notes[0]
    cased = read_inputs({"code": ["a", "B", "b"], "n": [1, 2, 3]}, schema)
    assert cased.values["code"].tolist() == ["A", "B", "b"]


def test_row_of_missing_values_is_kept_for_prediction(tmp_path):
    schema = infer_schema(pd.DataFrame(PIXELS[:, 0, :2], columns=["a", "b"]))
    path = write_csv(tmp_path / "t.csv", [["a", "b"], [1, 2], ["NA", "NA"], ["", ""], [3, 4]])
    inputs = read_inputs(path, schema)
    assert (len(inputs), inputs.notes) == (3, [f"Blank rows skipped in {path}: 1."])
