import shutil
import subprocess
import sys

import pytest

from hpo.data.load import list_data_files
from tests.data.test_arrays import write_idx
from tests.support.samples import load_data, write_images


def assert_copy_reads_the_same(source, copy):
    for file in list_data_files(source):
        (target := copy / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    assert load_data(copy).fingerprint == load_data(source).fingerprint


@pytest.mark.parametrize("root", ["", "train", "archive/train"])
def test_only_images_that_are_read_are_listed(root, tmp_path):
    source, external = tmp_path / "source", write_images(tmp_path / "external", seed=1)
    write_images(source / root)
    (source / root / "dark" / "linked").symlink_to(external / "dark")
    expected = sorted(
        path for pattern in ("*/*.*", "*/linked/*") for path in (source / root).glob(pattern)
    )
    (source / "docs").mkdir()
    for name in ("patients.csv", "docs/notes.txt", f"./{root}/dark/.hidden.png", "cover.png"):
        (source / name).write_text("private")
    if root:
        write_images((source / root).parent / "extra", seed=2)
    assert list_data_files(source) == expected
    assert_copy_reads_the_same(source, tmp_path / "copy")


def test_linked_class_directories_are_listed(tmp_path):
    (source := tmp_path / "source" / "train").mkdir(parents=True)
    for directory in write_images(tmp_path / "external").iterdir():
        (source / directory.name).symlink_to(directory)
    assert len(list_data_files(source.parent)) == 24
    assert_copy_reads_the_same(source.parent, tmp_path / "copy")


def test_only_paired_idx_files_are_listed(tmp_path):
    expected = sorted(write_idx(source := tmp_path / "source", ".gz").iterdir())
    write_idx(source)
    (source / "notes-idx1.txt").write_text("private")
    assert list_data_files(source) == list_data_files(expected[0]) == expected
    assert_copy_reads_the_same(source, tmp_path / "copy")


def test_listing_imports_no_reader_library(tmp_path):
    code = (
        "import sys, pathlib; from hpo.data.load import list_data_files;"
        "print(len(list_data_files(pathlib.Path(sys.argv[1]))),"
        " {'tensorflow', 'duckdb', 'PIL'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, write_images(tmp_path)]
    assert subprocess.check_output(command, text=True) == "24 set()\n"
