import duckdb
import numpy as np
import pytest

from hpo.column import Column
from hpo.data.inputs import read_input_chunks, read_inputs
from hpo.data.readers import chunks, tables
from hpo.errors import UsageError
from hpo.schema import Schema
from hpo.settings.table_format import DETECTED_FORMAT
from tests.support.samples import write_csv

COLUMNS = (
    Column(name="amount", format_version=2),
    Column(name="day", periods=(), date_order="month first", format_version=2),
    Column(name="city", categories=("Oslo",), format_version=2),
)
SCHEMA = Schema(task="regression", kind="table", raw_shape=(4,), input_shape=(4,), columns=COLUMNS)


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr(tables, "_MAX_SMALL_BYTES", 100)
    monkeypatch.setattr(chunks, "_CHUNK_CELLS", 250)


def make_rows():
    body = [[f"{row:05}", "1.200", "02/03/2024", ["Oslo", "Rome"][row % 2]] for row in range(400)]
    return [["id", "amount", "day", "city"], *body]


def read_and_compare(path):
    whole = read_inputs(path, SCHEMA, id_names=["id"])
    parts = list(read_input_chunks(path, SCHEMA, DETECTED_FORMAT, ["id"]))
    assert len(parts) > 3
    for name, values in whole.values.items():
        np.testing.assert_array_equal(np.concatenate([part.values[name] for part in parts]), values)
    assert [row_id for part in parts for row_id in part.ids["id"]] == whole.ids["id"]
    assert [note for part in parts for note in part.notes] == whole.notes
    return whole


def test_a_late_cell_decides_the_decimal_mark_and_date_order_of_every_chunk(tmp_path):
    rows = make_rows()
    rows[390][1:3] = "3,5", "31/01/2024"
    whole = read_and_compare(write_csv(tmp_path / "t.csv", [*rows[:50], [], *rows[50:]]))
    assert whole.values["amount"][0] == 1200
    assert whole.values["day"][0] == np.datetime64("2024-03-02", "s").astype(int)
    assert whole.ids["id"][7] == "00007"


@pytest.mark.parametrize(("amount", "row_count"), [("480", 400), ("1.2", 400), ("7", 401)])
def test_totals_are_compared_with_all_chunks(tmp_path, amount, row_count):
    rows = [*make_rows(), ["Total", amount, "", ""]]
    assert len(read_and_compare(write_csv(tmp_path / "t.csv", rows))) == row_count


def test_parquet_chunks_equal_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_CELLS", 50)
    duckdb.sql(
        "SELECT 9007199254740993 + range AS id, nullif(range % 7, 0) / 2 AS amount, "
        "DATE '2024-01-01' + range::INT AS day, 'Oslo' AS city FROM range(400)"
    ).write_parquet(str(tmp_path / "t.parquet"))
    assert read_and_compare(tmp_path / "t.parquet").ids["id"][0] == "9007199254740993"


def test_an_error_names_the_row_of_the_file(tmp_path):
    rows = make_rows()
    rows[333][1] = "in row 2"
    with pytest.raises(UsageError, match="row 333 has 'in row 2'"):
        list(read_input_chunks(write_csv(tmp_path / "t.csv", rows), SCHEMA, DETECTED_FORMAT, ()))


def test_npy_chunks_equal_the_whole_file(tmp_path):
    schema = Schema(task="regression", kind="array", raw_shape=(3,), input_shape=(3,))
    np.save(tmp_path / "x.npy", x := np.asfortranarray(np.arange(1200).reshape(400, 3)))
    parts = list(read_input_chunks(tmp_path / "x.npy", schema, DETECTED_FORMAT, ()))
    assert [part.first_row for part in parts] == [0, 80, 160, 240, 320]
    np.testing.assert_array_equal(np.concatenate([part.values for part in parts]), x)
