import gzip

import duckdb
import numpy as np
import pandas as pd
import pytest

from hpo.data.memory import load_dataset_from_memory
from hpo.errors import UsageError
from hpo.machine import get_total_memory
from hpo.settings.data import DataSource
from tests.support.samples import load_data, make_customer_rows, write_csv

ROWS = make_customer_rows()


@pytest.fixture(scope="module")
def clean_file(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("clean") / "clean.csv", ROWS)


@pytest.fixture(scope="module")
def clean(clean_file):
    return load_data(clean_file, label="churned")


def replace_cell(row, column, value):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = value
    return rows


def test_a_table_is_read_cell_for_cell(clean):
    assert [(column.name, column.categories) for column in clean.schema.columns] == [
        ("income", None),
        ("rate (%/yr)", None),
        ("city", ("New York", "Oslo", "Zürich")),
        ("version", None),
    ]
    assert clean.schema.classes == ("no", "yes")
    assert [clean.schema.classes[index] for index in clean.y] == [row[-1] for row in ROWS[1:]]
    np.testing.assert_allclose(clean.x[0], [np.nan, float(ROWS[1][2]), 1, 0, 0, 0, 3])
    np.testing.assert_allclose(clean.x[2], [*map(float, ROWS[3][1:3]), 0, 0, 1, 0, 3])
    notes = "\n".join(clean.notes)
    assert "row id (--keep overrides): 'id'" in notes
    assert "Held out of 200 rows: 40 to test" in notes
    assert "no effect: 'version'" in notes
    assert "Empty cells (12)" in notes


COMMAS = [[cell.replace(".", ",") for cell in row] for row in ROWS]
DIALECTS = {
    "semicolons and decimal commas": (COMMAS, {"delimiter": ";"}),
    "tabs and decimal commas": (COMMAS, {"delimiter": "\t"}),
    "byte-order mark and CRLF": (ROWS, {"encoding": "utf-8-sig", "lineterminator": "\r\n"}),
    "all quoted": (ROWS, {"quoting": 1}),
    "title": ([["Customers"], [], *ROWS], {}),
    "padded title": ([["Churned", *[""] * 5], [""] * 6, *ROWS], {}),
    "blank rows": ([*ROWS[:9], [], [""] * 6, *ROWS[9:], [""] * 6], {}),
    "upper-case header": ([[name.upper() for name in ROWS[0]], *ROWS[1:]], {}),
    "spaces": ([[f" {cell} " for cell in row] for row in ROWS], {}),
    "empty last column": ([[*row, ""] for row in ROWS], {}),
    "pandas index": ([[index - 1 if index else "", *row] for index, row in enumerate(ROWS)], {}),
    "no-break space": (replace_cell(2, 3, "New\u00a0York"), {}),
    "N/A": (replace_cell(1, 1, "N/A"), {}),
    "a row that starts with #": ([ROWS[0], *([f"#{row[0]}a", *row[1:]] for row in ROWS[1:])], {}),
}


@pytest.mark.parametrize("spelling", DIALECTS)
def test_other_dialects_have_equal_fingerprints(spelling, clean, tmp_path):
    rows, dialect = DIALECTS[spelling]
    data = load_data(write_csv(tmp_path / "other.csv", rows, **dialect), label="churned")
    assert data.fingerprint == clean.fingerprint


def test_every_container_gives_the_same_data(clean, clean_file, tmp_path):
    duckdb.read_csv(str(clean_file), dtype={"churned": "VARCHAR"}).write_parquet(
        str(tmp_path / "t.parquet")
    )
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(clean_file.read_bytes()))
    frame = pd.read_csv(clean_file)
    others = [
        load_data(tmp_path / "t.parquet", label="churned"),
        load_data(tmp_path / "t.csv.gz", label="churned"),
        load_dataset_from_memory(frame, DataSource(label="churned")),
        load_dataset_from_memory(frame.convert_dtypes(), DataSource(label="churned")),
        load_dataset_from_memory((frame.drop(columns="churned"), frame["churned"]), DataSource()),
    ]
    assert [other.fingerprint for other in others] == [clean.fingerprint] * len(others)


def test_the_fingerprint_follows_content_and_split(clean, clean_file, tmp_path):
    edited = load_data(write_csv(tmp_path / "e.csv", replace_cell(5, 1, "7")), label="churned")
    resplit = load_data(clean_file, label="churned", folds=3)
    assert len({clean.fingerprint, edited.fingerprint, resplit.fingerprint}) == 3


def test_path_is_neither_glob_nor_partition(clean, tmp_path):
    (directory := tmp_path / "year=2024").mkdir()
    write_csv(directory / "a1.csv", make_customer_rows(seed=1))
    data = load_data(write_csv(directory / "a[1]*.csv", ROWS), label="churned")
    assert data.fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (ROWS, {"label": None}, "--label: id, income"),
        (ROWS, {"label": "churn"}, "Did you mean churned"),
        (ROWS, {"drop": "citty"}, "Did you mean city"),
        (ROWS, {"label": "version"}, "same label in every row"),
        (ROWS, {"task": "regression"}, "should hold numbers, but row 1"),
        (ROWS, {"image_shape": "2x2"}, "'city' is text"),
        (replace_cell(7, 1, "1_2"), {}, "row 7 has '1_2'"),
        (replace_cell(7, 1, "1e39"), {}, "beyond 3e38, in row 7"),
        (replace_cell(0, 2, "income"), {}, "two columns are named 'income'"),
        ([*ROWS[:50], ["1", "2"], *ROWS[50:]], {}, "line 51: expected 6 cells"),
        ([*ROWS, [*ROWS[1], "extra"]], {}, "line 202"),
        (ROWS[1:], {}, "no header row, so its columns are column1 to column6"),
        (ROWS[:1], {}, "no row with a label"),
        (ROWS[:6], {}, "10 or more"),
        ([], {}, "is empty"),
    ],
)
def test_invalid_table_is_refused(rows, settings, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        load_data(write_csv(tmp_path / "t.csv", rows), **{"label": "churned"} | settings)


def test_invalid_encoding_and_corrupt_parquet_are_refused(tmp_path):
    with pytest.raises(UsageError, match=r"old\.csv as utf-8.*--encoding"):
        load_data(write_csv(tmp_path / "old.csv", ROWS, "cp1252"), label="y", encoding="utf-8")
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(UsageError, match=r"cut\.parquet"):
        load_data(tmp_path / "cut.parquet", label="churned")


def test_drop_keep_and_categorical_options_apply(clean_file):
    data = load_data(
        clean_file, label="Churned", drop="income,CITY", keep="id", categorical="version"
    )
    columns = [(column.name, column.categories) for column in data.schema.columns]
    assert columns == [("id", None), ("rate (%/yr)", None), ("version", ("3",))]


def test_rows_without_a_label_are_left_out_and_counted(tmp_path):
    data = load_data(write_csv(tmp_path / "t.csv", replace_cell(3, 5, "")), label="churned")
    assert len(data.y) == 199
    assert "no label: 1." in data.notes[0]


def test_nothing_is_learned_from_held_out_rows(clean_file, tmp_path):
    before = load_data(clean_file, label="churned", folds=1)
    rows = [list(row) for row in ROWS]
    for index in [*before.test, *before.folds[0].validation]:
        rows[index + 1][1:5] = [f"{1e9 + 1000 * index}", "", "Lima", "4"]
    after = load_data(write_csv(tmp_path / "t.csv", rows), label="churned", folds=1)
    assert after.schema == before.schema
    np.testing.assert_array_equal(after.folds[0].scaling.scale, before.folds[0].scaling.scale)
    np.testing.assert_array_equal(after.folds[0].scaling.offset, before.folds[0].scaling.offset)


def test_scaling_standardizes_numbers_and_zeroes_constants(clean):
    fold = clean.folds[0]
    scaled = clean.x[fold.train] * fold.scaling.scale + fold.scaling.offset
    np.testing.assert_allclose(np.nanmean(scaled, 0), 0, atol=1e-4)
    np.testing.assert_allclose(np.nanstd(scaled[:, :2], 0), 1, atol=1e-4)
    assert fold.scaling.scale[2:].tolist() == [1, 1, 1, 1, 0]


def test_separate_files_are_matched_by_column_name(clean_file, tmp_path):
    reversed_columns = write_csv(
        tmp_path / "v.csv", [row[::-1] for row in make_customer_rows(30, seed=1)]
    )
    plain = load_data(
        write_csv(tmp_path / "plain.csv", make_customer_rows(30, seed=1)), label="churned"
    )
    test = write_csv(tmp_path / "t.csv", make_customer_rows(20, seed=2))
    data = load_data(
        clean_file, label="churned", validation_data=str(reversed_columns), test_data=str(test)
    )
    [fold] = data.folds
    assert (len(fold.train), len(fold.validation), len(data.test)) == (200, 30, 20)
    np.testing.assert_array_equal(data.x[fold.validation], plain.x)


def test_a_table_of_pixels_takes_an_image_shape(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(30, 6))
    rows = [["y", *"abcdef"], *([index % 2, *row] for index, row in enumerate(pixels))]
    data = load_data(write_csv(tmp_path / "t.csv", rows), label="y", image_shape="2x3")
    assert (data.schema.kind, data.schema.raw_shape, data.x.dtype) == ("image", (6,), np.uint8)
    np.testing.assert_array_equal(data.x, pixels.reshape(30, 2, 3, 1))


def test_labels_left_among_the_inputs_are_refused(clean_file):
    frame = pd.read_csv(clean_file)
    with pytest.raises(UsageError, match="still has the labels"):
        load_dataset_from_memory((frame, frame["churned"]), DataSource())


def test_table_over_memory_limit_is_refused_before_reading(tmp_path):
    with (path := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(get_total_memory())
    with pytest.raises(UsageError, match="third of the memory"):
        load_data(path, label="y")


def test_label_column_in_inputs_is_found_despite_missing_values():
    frame = pd.DataFrame({"a": np.arange(40.0) % 7, "y": [np.nan, *np.arange(39) % 2]})
    with pytest.raises(UsageError, match="its column 'y'"):
        load_dataset_from_memory((frame, frame["y"].to_numpy()), DataSource())


def test_a_stored_index_is_no_feature():
    index = np.random.default_rng(0).permutation(40)
    frame = pd.DataFrame({"a": index % 7, "__index_level_0__": index, "y": index > 20})
    data = load_dataset_from_memory(frame, DataSource(label="y"))
    assert [column.name for column in data.schema.columns] == ["a"]


def test_one_file_cannot_both_validate_and_test(clean_file, tmp_path):
    held = str(write_csv(tmp_path / "t.csv", make_customer_rows(20, seed=2)))
    with pytest.raises(UsageError, match="have the same rows"):
        load_data(clean_file, label="churned", validation_data=held, test_data=held)


def test_dots_that_may_be_thousands_are_refused_between_semicolons(tmp_path):
    rows = [
        ["price", "y"],
        *([["950", "1.200", "12.500"][index % 3], index % 2] for index in range(30)),
    ]
    with pytest.raises(UsageError, match=r"row 2 has '1\.200'.*--decimal"):
        load_data(write_csv(tmp_path / "t.csv", rows, delimiter=";"), label="y")
    assert load_data(write_csv(tmp_path / "t.csv", rows), label="y").x[2, 0] == 12.5


def test_codes_match_across_files_and_new_ones_are_noted(tmp_path):
    train = [["zip", "y"], *([f"{1010 + index % 3}.0", index % 2] for index in range(30))]
    test = write_csv(tmp_path / "t.csv", [["zip", "y"], [1011, 0], [9999, 1]])
    flags = {"label": "y", "categorical": "zip", "test_data": str(test)}
    data = load_data(write_csv(tmp_path / "train.csv", train), **flags)
    assert data.x[data.test].argmax(1).tolist() == [2, 0]
    assert "such as '9999'" in data.notes[-1]


def test_memory_limit_applies_to_decompressed_size(tmp_path, monkeypatch):
    monkeypatch.setattr("hpo.data.limits.get_total_memory", lambda: 3_000_000)
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,y\n" + b"1,2\n" * 500_000))
    with pytest.raises(UsageError, match="third of the memory"):
        load_data(path, label="y")


def load_column(cells, tmp_path, **dialect):
    rows = [
        ["a", "x", "y"],
        *([cell, index % 7 + 0.25, index % 2] for index, cell in enumerate(cells)),
    ]
    return load_data(write_csv(tmp_path / "t.csv", rows, **dialect), label="y").schema.columns


def test_commas_in_text_do_not_change_how_numbers_are_read(tmp_path):
    text, numbers = load_column(["1,3", "2", "a"] * 20, tmp_path, delimiter="\t")
    assert (text.categories, numbers.categories) == (("1,3", "2", "a"), None)


def test_classes_that_are_equal_as_numbers_stay_apart(tmp_path):
    rows = [["a", "y"], *([index % 7, ["1.1", "1.10", "1.2"][index % 3]] for index in range(30))]
    data = load_data(write_csv(tmp_path / "t.csv", rows), label="y", task="classification")
    assert data.schema.classes == ("1.1", "1.10", "1.2")


def test_unordered_numeric_categories_are_categorical():
    codes = np.arange(40) % 3 * 100
    columns = {"zip": pd.Categorical(codes), "grade": pd.Categorical(codes, ordered=True)}
    frame = pd.DataFrame(columns | {"id": codes, "Y": np.arange(40) % 2})
    data = load_dataset_from_memory((frame, frame["Y"]), DataSource(drop="y,id"))
    assert [column.categories for column in data.schema.columns] == [("0", "100", "200"), None]


def test_a_frames_id_is_left_out_even_as_a_category():
    columns = {"customer_id": pd.Categorical(np.arange(99) * 7), "x": np.arange(99) % 7}
    data = load_dataset_from_memory((pd.DataFrame(columns), np.arange(99) % 2), DataSource())
    assert [column.name for column in data.schema.columns] == ["x"]


def test_a_dropped_column_need_not_be_in_the_test_frame():
    frame = pd.DataFrame({"id": range(60), "x": np.arange(60) / 7, "y": np.arange(60) % 2})
    train, test = frame[:40], frame[40:].drop(columns="id")
    data = load_dataset_from_memory(
        (train, train.y), DataSource(drop=["y", "id"]), test=(test, test.y)
    )
    assert len(data.test) == 20


def test_dotted_codes_do_not_hide_decimal_commas(tmp_path):
    rows = [
        ["month", "x", "y"],
        *([f"{index:02}.2024", f"{index % 3},5", index % 2] for index in range(30)),
    ]
    data = load_data(write_csv(tmp_path / "t.csv", rows, delimiter=";"), label="y", drop="month")
    assert set(data.x.ravel()) == {0.5, 1.5, 2.5}


@pytest.mark.parametrize(
    ("trained", "tested", "classes"),
    [
        (["1.00", "1.50", "2.00"], ["1.5", "2"], (1, 1.5, 2)),
        (["1.1", "1.10", "1.2"], ["1.10", "1.2"], ("1.1", "1.10", "1.2")),
    ],
)
def test_padded_labels_are_read_alike_in_every_file(trained, tested, classes, tmp_path):
    def write_labels(name, labels, start):
        rows = ([(start + index) / 7, label] for index, label in enumerate(labels * 10))
        return str(write_csv(tmp_path / name, [["a", "y"], *rows]))

    test = write_labels("test.csv", tested, 100)
    data = load_data(
        write_labels("t.csv", trained, 0), label="y", task="classification", test_data=test
    )
    assert (data.schema.classes, set(data.y[data.test])) == (classes, {1, 2})


def test_text_is_unicode_normalized():
    def make_columns(words, start=0):
        return {"town": words * 10, "x": start + np.arange(10 * len(words)) / 7, "y": words * 10}

    train, test = (
        make_columns(["Gen\u00e8ve", "Gene\u0300ve", "Bern"]),
        make_columns(["Gene\u0300ve"], 100),
    )
    data = load_dataset_from_memory(train, DataSource(label="y"), test=test)
    town = data.schema.columns[0]
    assert data.schema.classes == town.categories == ("Bern", "Gen\u00e8ve")
    assert town.spellings == (("Gene\u0300ve", "Gen\u00e8ve"),)
    assert data.x[data.test, 2].all()


def test_booleans_missing_words_and_wide_digits_are_numbers(tmp_path):
    cells = ["TRUE", "false", "N/A", "\uff11\uff12", "-1e2"] * 6
    columns = {"a": cells, "b": np.arange(30) / 7, "y": np.arange(30) % 2}
    path = write_csv(tmp_path / "t.csv", [list(columns), *zip(*columns.values(), strict=True)])
    for data in (
        load_data(path, label="y"),
        load_dataset_from_memory(columns, DataSource(label="y")),
    ):
        np.testing.assert_array_equal(data.x[:5, 0], [1, 0, np.nan, 12, -100])
