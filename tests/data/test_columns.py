"""What a column means for training, and that it means the same at prediction."""

import datetime as dt

import duckdb
import numpy as np
import pytest

from hpo.data.inputs import read_inputs
from hpo.data.memory import load_dataset_from_memory
from hpo.errors import UsageError
from hpo.schema import Schema
from hpo.settings.data import DataSource
from tests.support.samples import load_data, write_csv

NAN = np.nan
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


def load_column(cells, name="a", row_count=120, **settings):
    """`cells` repeat, beside a column that makes every row distinct."""
    indices = np.arange(row_count)
    column = np.array([cells[index % len(cells)] for index in indices])
    frame = {name: column, "x": indices / 7, "y": indices % 2}
    return load_dataset_from_memory(frame, DataSource(label="y", **settings))


def read_first_input(cells, data):
    values = read_inputs({"a": cells, "x": np.zeros(len(cells))}, data.schema).values
    return values["a"] if isinstance(values, dict) else values[:, 0]


@pytest.mark.parametrize(
    "numbers",
    [
        {"$1,200.50": 1200.5, "$950": 950, "($3.25)": -3.25, "-$1,000": -1000, "$(2.00)": -2},
        {"1.200,50 €": 1200.5, "1.200 €": 1200, "7,- €": 7, "1 234 567,5 €": 1234567.5},
        {"₹1,20,000": 120_000, "₹1,200": 1200},
        {"1,200".translate(FULL_WIDTH): 1200, "1,234,567".translate(FULL_WIDTH): 1_234_567},
        {" $-   ": 0, " $ 12.00 ": 12},
        {"- €": 0, "12,50 €": 12.5},
        {"12.5%": 12.5, "7 %": 7},
        {"61.5 kg": 61.5, "75kg": 75, "80": 80, "3 KG": 3, **{f"{n} kg": n for n in range(9)}},
        {"1 year": 1, "2 years": 2, "10+ years": 10},
        {"<5": 5, "> 30": 30, "7.5": 7.5},
        {"1.2K": 1200, "3M": 3e6, **{str(n): n for n in range(10)}},
        {"1'234.5": 1234.5, "\u22122": -2, "3-": -3, "\uff11\uff0e\uff15": 1.5},
        {"#DIV/0!": NAN, "\\N": NAN, "inf": NAN, "-Infinity": NAN, "1.5": 1.5, "2": 2},
        {"pending": NAN, **{str(n): n for n in range(40)}},
    ],
)
def test_displayed_numbers_are_numbers(numbers):
    data, expected = load_column(list(numbers)), list(numbers.values())
    np.testing.assert_array_equal(data.x[: len(numbers), 0], np.float32(expected))
    for cell, number in numbers.items():  # alone, a cell proves no decimal mark
        np.testing.assert_array_equal(read_first_input([cell], data), [number])


@pytest.mark.parametrize(
    ("cell", "template"),
    [("300 g", "{} kg"), ("€5", "${}"), ("0.25", "{}%"), ("about 5", "{}"), ("1,23,4", "{}")],
)
def test_ambiguous_number_is_refused_with_row_and_cell(cell, template):
    with pytest.raises(UsageError, match=f"'a' should hold numbers, but row 41 has '{cell}'"):
        load_column([*map(template.format, range(40)), cell])


def test_another_unit_is_refused_at_prediction():
    with pytest.raises(UsageError, match="unit 'lb', but in training it had 'kg'"):
        read_first_input(["5 lb"], load_column(["1 kg", "2 kg"]))


@pytest.mark.parametrize(
    "cells",
    [
        ["<=50K", ">50K"],
        ["2", "3", "5more"],
        ["18-25", "<18", ">65"],
        ["00501", "01234", "10001"],
        [code.translate(FULL_WIDTH) for code in ("001", "002", "010")],
        ["1.2.3", "1.2.10", "2.0.1"],
        ["2018-19", "2019-20", "2010-11"],
        [f"{hour}:00" for hour in range(10, 24)],
        [f"{row}{seat}" for row in range(1, 12) for seat in "ABC"],
    ],
)
def test_categories_may_look_like_numbers_or_dates(cells):
    assert load_column(cells, row_count=400).schema.columns[0].categories == tuple(sorted(cells))


def test_codes_and_words_match_in_other_spellings():
    assert read_first_input([501, 1234], load_column(["00501", "01234"])).tolist() == [
        "00501",
        "01234",
    ]
    data = load_column(["Oslo", "Bern", "Oslo", "OSLO", "Oslo", "oslo.", "NA"])
    assert data.schema.columns[0].categories == ("Bern", "Oslo")
    assert data.x[:7, :3].argmax(1).tolist() == [2, 1, 2, 2, 2, 2, 0]


def test_every_recurring_category_has_an_input():
    data = load_column([f"c{code}" for code in range(400)], row_count=8000)
    assert len(data.schema.columns[0].categories) == 400


DAYS = [dt.datetime(2023, 12, 1, tzinfo=dt.UTC) + dt.timedelta(9 * index) for index in range(40)]
GERMAN = "Januar Februar März April Mai Juni Juli August September Oktober November Dezember"
DATE_SPELLINGS = {
    "iso": "{0:%Y-%m-%d}",
    "offset": "{0:%Y-%m-%d}T05:30:00+05:30",
    "day first": "{0:%d/%m/%Y}",
    "month first": "{0.month}/{0.day}/{0:%y} 12:00 AM",
    "dots": "{0:%d.%m.%Y} 00:00:00",
    "year first": "{0:%Y/%m/%d}",
    "compact": "{0:%Y%m%d}",
    "month name": "{0:%d-%b-%y}",
    "sentence": "{0:%a, %B} {0.day}, {0.year}",
    "german": "{0.day}. {1} {0.year}",
    "chinese": "{0.year}年{0.month}月{0.day}日",
}


@pytest.mark.parametrize("name", DATE_SPELLINGS)
def test_dates_are_read_in_local_spellings(name):
    cells = [DATE_SPELLINGS[name].format(day, GERMAN.split()[day.month - 1]) for day in DAYS]
    data, seconds = load_column(cells), [day.timestamp() for day in DAYS]
    assert data.x[:40, 0].tolist() == seconds
    assert read_first_input(cells[:1], data).tolist() == seconds[:1]  # 01/12/2023, as in training
    by_time = load_column(cells, row_count=40, time_column="a")
    assert sorted(by_time.test) == list(range(32, 40))


def test_full_width_dates_are_dates():
    data = load_column([f"{day:%d/%m/%Y}".translate(FULL_WIDTH) for day in DAYS])
    assert data.x[:40, 0].tolist() == [day.timestamp() for day in DAYS]


def test_zero_date_is_one_missing_cell():
    data = load_column([*(f"{day:%Y-%m-%d}" for day in DAYS[:20]), *["0000-00-00"] * 20])
    assert "Empty cells (60)" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("date_format", "days"), [("%d/%m/%Y", range(1, 13)), ("%y/%m/%d", range(1, 29))]
)
def test_day_and_month_are_not_guessed(date_format, days):
    dates = [dt.datetime(2024, 2, day, tzinfo=dt.UTC) for day in days]
    cells = [date.strftime(date_format) for date in dates]
    assert "--date-format" in load_column(cells).left_out_columns["a"]
    data = load_column(cells, date_format=date_format)
    assert read_first_input(cells, data).tolist() == [date.timestamp() for date in dates]


@pytest.mark.parametrize("template", ["{} {} 3 4", "[{}, {}, 3, 4]", "{}.0;{};3;4"])
def test_vector_cells_are_several_inputs(template):
    data = load_column([template.format(1, 2), "", template.format(5, 6)])
    np.testing.assert_array_equal(data.x[:3, :4], [[1, 2, 3, 4], [NAN] * 4, [5, 6, 3, 4]])
    assert read_inputs({"a": [template.format(7, 8)], "x": [0]}, data.schema).values.tolist() == [
        [7, 8, 3, 4, 0]
    ]
    with pytest.raises(UsageError, match="vectors of 4 numbers, but row 1 has '1 2'"):
        read_first_input(["1 2"], data)


def test_parquet_lists_are_vectors(tmp_path):
    query = "SELECT CASE WHEN i > 0 THEN [i, NULL, 2] END AS v, i % 2 AS y FROM range(30) t(i)"
    duckdb.sql(query).write_parquet(str(path := tmp_path / "t.parquet"))
    np.testing.assert_array_equal(load_data(path, label="y").x[:2], [[NAN] * 3, [1, NAN, 2]])


def test_counters_are_left_out_and_measurements_are_not():
    rng = np.random.default_rng(0)
    for counter in (
        np.arange(1001, 1401),
        rng.permutation(400) + 7,
        rng.integers(1, 6, 400).cumsum(),
    ):
        assert load_column(counter, row_count=400).left_out_columns == {"a": "a row id"}
    for measurements in (rng.integers(500, size=400), np.sort(rng.integers(10**7, size=400))):
        assert not load_column(measurements, row_count=400).left_out_columns
    assert not load_column(np.arange(1900, 2020), name="year").left_out_columns


def test_day_numbers_of_a_spreadsheet_are_pointed_out():
    assert "lost their format: 'Date'" in " ".join(load_column([45_300, 45_301], "Date").notes)


def test_one_or_empty_is_a_flag():
    data = load_column(["1", ""])
    scaling = data.folds[0].scaling
    assert np.nan_to_num(data.x * scaling.scale + scaling.offset)[:2, 0].tolist() == [1, 0]


def test_missing_marker_is_pointed_out_and_can_be_named():
    cells = [-200, 1.5, 2.5, 4]
    assert "add --missing -200" in " ".join(load_column(cells).notes)
    data = load_column(cells, missing="-200")
    np.testing.assert_array_equal(data.x[:2, 0], [NAN, 1.5])
    np.testing.assert_array_equal(read_first_input(["-200.0", "3"], data), [NAN, 3])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (
            [f"${index},000.50" for index in range(1, 41)] + ["#N/A", "inf"],
            np.arange(1, 41) * 1e3 + 0.5,
        ),
        (["yes", "no", "NA", "\\N"] * 10, ("no", "yes")),
        (["EU", "AS", "NA"] * 10, ("AS", "EU", "NA")),
        (["<=50K", ">50K"] * 10, ("<=50K", ">50K")),
    ],
)
def test_labels_are_read_as_displayed(labels, expected):
    frame = {"x": np.arange(len(labels)) / 7, "y": labels}
    data = load_dataset_from_memory(frame, DataSource(label="y"))
    np.testing.assert_array_equal(data.schema.classes or data.y, expected)


def test_model_of_format_1_reads_its_columns_as_it_did(tmp_path):
    columns = [{"name": "day", "categories": ["2024-01-01", "NA", "Total"]}, {"name": "n"}]
    schema = Schema(
        task="regression", kind="table", raw_shape=(5,), input_shape=(5,), columns=columns
    )
    rows = [["day", "n"], ["2024-01-01", "01"], ["NA", 2], ["Total", 3]]
    values = read_inputs(write_csv(tmp_path / "t.csv", rows), schema).values
    assert values["day"].tolist() == ["2024-01-01", "NA", "Total"]
    assert values["n"].tolist() == [1, 2, 3]


def test_model_of_format_1_matches_categories_as_it_did():
    columns = [{"name": "a", "categories": ["7", "Null", "Oslo"]}]
    schema = Schema(
        task="regression", kind="table", raw_shape=(4,), input_shape=(4,), columns=columns
    )
    values = read_inputs({"a": ["07", "7.0", "OSLO", "oslo.", "NULL"]}, schema).values
    assert values["a"].tolist() == ["07", "7", "Oslo", "oslo.", "Null"]
