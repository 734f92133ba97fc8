import gzip
import struct
import subprocess
import sys

import numpy as np
import pytest

from hpo.data.memory import load_dataset_from_memory
from hpo.data.readers import arrays
from hpo.errors import UsageError
from hpo.settings.data import DataSource
from tests.support.samples import load_data

X = np.random.default_rng(0).integers(256, size=(50, 4, 5), dtype=np.uint8)
Y = np.arange(50, dtype=np.uint8) % 3


def write_idx(directory, suffix=""):
    directory.mkdir(parents=True, exist_ok=True)
    for part, rows in (("train", slice(40)), ("t10k", slice(40, 50))):
        for name, array in (("images-idx3", X[rows]), ("labels-idx1", Y[rows])):
            content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            content += array.tobytes()
            path = directory / f"{part}-{name}-ubyte{suffix}"
            path.write_bytes(gzip.compress(content) if suffix else content)
    return directory


def test_idx_npz_and_memory_have_equal_fingerprints(tmp_path):
    np.savez(tmp_path / "a.npz", X_train=X[:40], y_train=Y[:40], X_test=X[40:], y_test=Y[40:])
    np.savez(tmp_path / "b.npz", images=X[:40].astype(float), labels=np.eye(3)[Y[:40]])
    np.savez(tmp_path / "c.npz", X[40:], Y[40:])
    data = load_data(write_idx(tmp_path / "plain"))
    np.testing.assert_array_equal(data.x[..., 0], X)
    assert data.test.tolist() == list(range(40, 50))
    others = [
        load_data(write_idx(tmp_path / "packed", ".gz")),
        load_data(tmp_path / "a.npz"),
        load_data(tmp_path / "b.npz", test_data=str(tmp_path / "c.npz")),
        load_dataset_from_memory((X[:40], Y[:40]), DataSource(), test=(X[40:], Y[40:])),
    ]
    assert {other.fingerprint for other in others} == {data.fingerprint}


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("length", [0, 6, 300])
def test_truncated_idx_file_is_refused(suffix, length, tmp_path):
    path = write_idx(tmp_path, suffix) / f"train-images-idx3-ubyte{suffix}"
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(UsageError, match=r"train-images-idx3-ubyte.*truncated or corrupt"):
        load_data(tmp_path)


def test_idx_header_over_memory_limit_is_refused(tmp_path):
    header = struct.pack(">HBB3I", 0, 8, 3, 10**9, 1000, 1000)
    (write_idx(tmp_path) / "train-images-idx3-ubyte").write_bytes(header)
    with pytest.raises(UsageError, match="third of the memory"):
        load_data(tmp_path)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X, "y": Y.astype(object)}, "Python objects"),
        ({"x": X, "answers": Y, "ids": Y}, "It holds: x, answers, ids. .*--arrays"),
        ({"x": X, "y": Y[:9]}, "50 rows of inputs but 9 labels"),
        ({"x": X, "y": np.ones((50, 3, 2))}, "one label a row"),
        ({"x": np.full(50, "a"), "y": Y}, "should be numbers"),
        ({"x": np.full((50, 2), np.inf), "y": Y}, "infinite"),
        ({"x": X, "y": Y, "x_test": X[:, :2], "y_test": Y}, r"shape \(2, 5\)"),
        ({"x_test": X, "y_test": Y}, "no training rows"),
    ],
)
def test_invalid_npz_file_is_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(UsageError, match=rf"bad\.npz.*{message}"):
        load_data(tmp_path / "bad.npz")


def test_a_truncated_npz_file_ends_a_run_before_any_trial(hpo, tiny_data):
    (hpo.directory / "cut.npz").write_bytes(tiny_data.read_bytes()[:5000])
    assert "cut.npz" in hpo("run", "--data", "cut.npz", "--workers", 1, code=2).stderr


def test_input_array_is_not_modified():
    x = np.full((50, 2), -0.0, np.float32)
    data = load_dataset_from_memory((x, Y), DataSource())
    assert np.signbit(x).all()
    assert not np.shares_memory(x, data.x)


def test_fashion_mnist_comes_from_keras_cache_without_heavy_imports(tmp_path, monkeypatch):
    write_idx(tmp_path / "datasets" / "fashion-mnist", ".gz")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    code = (
        "import sys; from hpo.data.load import DataSource, load_dataset;"
        "print(len(load_dataset(DataSource(data='fashion-mnist')).y),"
        " {'tensorflow', 'keras', 'duckdb', 'PIL'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "50 set()\n"


def test_offline_fashion_mnist_error_names_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setattr(arrays, "_download_fashion_mnist", lambda: None)
    with pytest.raises(UsageError, match=f"four IDX files.*{tmp_path}/datasets/fashion-mnist"):
        load_data("fashion-mnist")


def test_idx_gzip_checksum_is_verified(tmp_path):
    path = write_idx(tmp_path, ".gz") / "train-images-idx3-ubyte.gz"
    content = bytearray(gzip.compress(gzip.decompress(path.read_bytes()), compresslevel=0))
    content[100] ^= 1
    path.write_bytes(content)
    with pytest.raises(UsageError, match="CRC check failed"):
        load_data(tmp_path)


def test_many_empty_rows_are_refused(tmp_path):
    np.savez(tmp_path / "bad.npz", x=X, y=np.empty((10**12, 0)))
    with pytest.raises(UsageError, match="whose rows are empty"):
        load_data(tmp_path / "bad.npz")


def test_labels_in_invalid_utf8_are_refused():
    labels = np.array([b"caf\xe9", b"caf\xe8"] * 25)
    with pytest.raises(UsageError, match="is not UTF-8"):
        load_dataset_from_memory((X, labels), DataSource())


@pytest.mark.parametrize(
    "names",
    [
        "arr_0 arr_1 arr_2 arr_3",
        "arr_0 arr_2 arr_1 arr_3",
        "trainX trainY testX testY",
        "Xtr Ytr Xte Yte",
        "train_set_x train_set_y test_set_x test_set_y",
        "x_data y_data x_test_scaled y_test",
        "train_imgs train_lbls test_imgs test_lbls",
    ],
)
def test_usual_array_names_are_paired(names, tmp_path):
    values = dict(sorted(zip(names.split(), (X[:40], Y[:40], X[40:], Y[40:]), strict=True)))
    np.savez(tmp_path / "a.npz", **values)
    (directory := tmp_path / "arrays").mkdir()
    for name, array in values.items():
        np.save(directory / name, array)
    for path in (tmp_path / "a.npz", directory):
        data = load_data(path)
        np.testing.assert_array_equal(data.x[..., 0], X)
        assert (data.y.tolist(), data.test.tolist()) == (Y.tolist(), list(range(40, 50)))
        np.testing.assert_array_equal(arrays.read_array(path), X[40:])


def test_one_of_several_idx_sets_is_chosen(tmp_path):
    for name in ("digits", "letters"):
        for path in write_idx(tmp_path / name).iterdir():
            path.rename(tmp_path / f"emnist-{name}-{path.name}")
    (tmp_path / "emnist-letters-t10k-labels-idx1-ubyte").unlink()
    with pytest.raises(UsageError, match="--arrays emnist-digits or --arrays emnist-letters"):
        load_data(tmp_path)
    assert len(load_data(tmp_path, arrays="digits").y) == 50
    assert len(load_data(tmp_path / "emnist-letters-train-images-idx3-ubyte").y) == 40


def test_arrays_flag_names_inputs_and_labels(tmp_path):
    np.savez(tmp_path / "a.npz", images=X, fine_labels=Y, coarse_labels=Y % 2)
    with pytest.raises(UsageError, match="--arrays INPUTS,LABELS"):
        load_data(tmp_path / "a.npz")
    data = load_data(tmp_path / "a.npz", arrays="images,coarse_labels")
    assert data.y.tolist() == (Y % 2).tolist()
    assert "skipped in" in data.notes[0]
