"""Tables that give the split, or list image files."""

import numpy as np
import pytest
from PIL import Image

from hpo.data.load import list_data_files
from hpo.data.readers.image_table import IMAGE_ROOT
from hpo.errors import UsageError
from hpo.settings.data import DataSource
from tests.support.samples import load_data, write_csv


def write_split_table(path, names):
    rows = [[(7 * index) % 41 + 0.5, names[index % 4], "ab"[index // 20]] for index in range(40)]
    return write_csv(path, [["x", "split", "y"], *rows])


def write_image_table(directory, image_directory="", prefix=""):
    (directory / image_directory).mkdir(parents=True, exist_ok=True)
    rows = [["file", "patient", "part", "y"]]
    for index in range(24):
        Image.new("L", (4, 4), index).save(directory / image_directory / f"{index}.png")
        rows.append([f"{prefix}{index}.png", index // 4, 2 * (index >= 20), "ab"[index % 2]])
    return write_csv(directory / "labels.csv", rows)


@pytest.mark.parametrize("names", [(0, 1, 0, 2), ("Training", "val", "train", "PrivateTest")])
def test_split_column_defines_the_split_and_is_no_feature(names, tmp_path):
    path = write_split_table(tmp_path / "a.csv", names)
    data = load_data(path, label="y", split_column="split")
    values = [(7 * index) % 41 + 0.5 for index in range(40)]
    assert data.x[data.folds[0].validation].tolist() == [[value] for value in values[1::4]]
    assert data.x[data.test].tolist() == [[value] for value in values[3::4]]
    assert any("--split-column split" in note for note in load_data(path, label="y").notes)


@pytest.mark.parametrize(
    ("names", "message"), [((0, 1, 3, 2), "'3' in row 3"), ((1, 2, 1, 2), "no labelled row")]
)
def test_invalid_split_column_is_refused(names, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        load_data(write_split_table(tmp_path / "a.csv", names), label="y", split_column="split")


@pytest.mark.parametrize(
    ("image_directory", "prefix"), [("", ""), ("images", ""), ("a/b", "a\\b\\")]
)
def test_listed_images_are_the_inputs(image_directory, prefix, tmp_path):
    path = write_image_table(tmp_path, image_directory, prefix)
    for location in (path, tmp_path):
        data = load_data(location, label="y")
        assert data.x[:, 0, 0, 0].tolist() == list(range(24))
        assert data.y.tolist() == [0, 1] * 12
    assert set(list_data_files(path, DataSource(label="y"))) == set(tmp_path.rglob("*.*"))


def test_listed_images_follow_split_and_group_columns(tmp_path):
    data = load_data(write_image_table(tmp_path), label="y", split_column="part", group="patient")
    assert data.test.tolist() == [20, 21, 22, 23]
    for fold in data.folds:
        assert set(fold.train // 4).isdisjoint(fold.validation // 4)


def test_missing_listed_images_are_named(tmp_path):
    path = write_image_table(tmp_path)
    for index in (0, 7):
        (tmp_path / f"{index}.png").unlink()
    with pytest.raises(UsageError, match=r"(?s)2 of 24 images.*0\.png.*7\.png"):
        load_data(path, label="y")
    assert load_data(path, label="y", drop="file").schema.kind == "table"


def test_image_outside_the_root_is_refused(tmp_path):
    path = write_image_table(tmp_path / "upload", "../other", "../other/")
    assert np.ptp(load_data(path, label="y").x) == 23
    with IMAGE_ROOT.set(lambda table: table.parent), pytest.raises(UsageError, match="outside"):
        load_data(path, label="y")
