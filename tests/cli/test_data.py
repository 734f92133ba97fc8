import subprocess
import sys

from tests.support.samples import write_csv


def write_orders(directory):
    rows = [["id", "price", "city", "day", "part", "y"]]
    for index in range(40):
        price = "" if index % 10 == 9 else f"${(7 * index) % 40 * 100 + 0.25:,}"
        city, day = ("Oslo", "Rome", "Bern")[index % 3], f"2024-03-{index % 20 + 1:02}"
        rows.append([index, price, city, day, (0, 0, 1, 2)[index % 4], "ab"[index >= 30]])
    rows.append([40, "$9,999.00", "Oslo", "2024-04-01", 0, ""])
    return write_csv(directory / "orders.csv", rows)


def test_json_has_rows_splits_classes_and_columns(hpo):
    summary = hpo.json(
        "data", write_orders(hpo.directory), "--label", "y", "--split-column", "part"
    )
    assert (summary["rows"], summary["task"]) == (40, "classification")
    assert summary["splits"] == {"train": 20, "validation": 10, "test": 10}
    assert (summary["classes"], summary["class_counts"]) == (["a", "b"], [30, 10])
    row_id, price, city, day, part = summary["columns"]
    assert (row_id["kind"], part["kind"]) == ("left out", "left out")
    assert "row" in row_id["why"]
    assert price == {"name": "price", "kind": "number", "min": 0.25, "max": 3900.25, "missing": 0.1}
    assert (city["kind"], city["categories"]) == ("category", 3)
    assert (day["kind"], day["min"], day["max"]) == ("date", "2024-03-01", "2024-03-20")


def test_study_file_is_summarized_without_tensorflow(tmp_path):
    write_orders(tmp_path)
    (tmp_path / "study.yaml").write_text("data: orders.csv\nlabel: price\ntrials: 5\n")
    command = [sys.executable, "-X", "importtime", "-m", "hpo", "data", tmp_path / "study.yaml"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "regression, 0.25 to 9999" in result.stdout
    assert not any(f" {name}\n" in result.stderr for name in ("tensorflow", "keras", "optuna"))
