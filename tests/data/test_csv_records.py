import gzip

import duckdb
import numpy as np
import pytest

from hpo.data.readers.tables import read_table
from hpo.errors import UsageError


def make_lines(count, width=2):
    return [",".join([f"{index}.5"] * width + [str(index % 2)]) for index in range(count)]


def read_lines(tmp_path, lines):
    (path := tmp_path / "t.csv").write_text("\n".join(lines) + "\n")
    return read_table(path, ["label"])


def insert_cells(cells, count=300):
    rows = (f"{cells.get(index, 'small')},{index}.5,{index % 2}" for index in range(count))
    return ["size,b,label", *rows]


@pytest.mark.parametrize(
    ("lines", "line_number"),
    [
        (["a,b,label", *make_lines(900), "a,b,c,label", *make_lines(100, 3)], 902),
        (["a,b,label", *make_lines(9), "a,b,c,label", *make_lines(100, 3)], 11),
        (["a,b,c,label", *make_lines(900, 3), "a,b,label", *make_lines(100)], 902),
        (["a,b,label", *make_lines(30_000), "1,2"], 30_002),
        (insert_cells({50: '"large', 150: '12"'}), 52),
        (insert_cells({50: '"large', 51: '12"'}), 52),
        (insert_cells({50: '"large'}), 52),
        (["a,b,label", *make_lines(9), "b,a,label", *make_lines(9)], 11),
        (["a,b,label", *make_lines(9), "Site south", *make_lines(9)], 11),
        (insert_cells({29_990: '"large'}, 30_000), 29_992),
    ],
)
def test_lines_that_would_be_lost_are_refused_with_line_number(lines, line_number, tmp_path):
    with pytest.raises(UsageError, match=f"line {line_number}:"):
        read_lines(tmp_path, lines)


def test_lines_that_are_not_rows_are_counted(tmp_path):
    lines = insert_cells({3: '"12 Main St, Apt 3, rear\nOslo"', 5: '12"'}, 20)
    table = read_lines(tmp_path, ["Sizes", "", *lines[:9], "", ",,", *lines[9:], ""])
    np.testing.assert_array_equal(table["b"], np.arange(20) + 0.5)
    assert table["size"][5] == '12"'
    assert [note.replace(str(tmp_path / "t.csv"), "FILE") for note in table.notes] == [
        "Lines skipped above the header of FILE: 2.",
        "Line breaks inside quoted cells in FILE: 1.",
        "Blank rows skipped in FILE: 3.",
    ]


def test_gzip_checksum_is_verified(tmp_path):
    content = "\n".join(["a,b,label", *make_lines(50)]).encode()
    compressed = gzip.compress(content, compresslevel=0)
    (path := tmp_path / "t.csv.gz").write_bytes(compressed.replace(b"17.5", b"18.5"))
    with pytest.raises(UsageError, match="CRC check failed"):
        read_table(path, ["label"])


def test_too_many_columns_are_refused_before_parsing(tmp_path):
    with pytest.raises(UsageError, match="at most 20,000 columns"):
        read_lines(tmp_path, ["Title", "label" + "," * 1_000_000])


def test_memory_limit_applies_to_expanded_parquet_text(tmp_path, monkeypatch):
    path = tmp_path / "t.parquet"
    duckdb.sql("SELECT repeat('a', 10000) AS label FROM range(1000)").write_parquet(str(path))
    monkeypatch.setattr("hpo.data.limits.get_total_memory", lambda: 3_000_000)
    with pytest.raises(UsageError, match="third of the memory"):
        read_table(path, ["label"])
