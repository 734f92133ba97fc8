"""NPZ, NPY and IDX files."""

import contextlib
import functools
import gzip
import math
import os
import re
import struct
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from hpo.data.dataset import Array
from hpo.data.limits import check_memory
from hpo.data.parts import Part, Parts, infer_role
from hpo.data.progress import report_progress
from hpo.data.readers.array_names import choose_input_array, pair_arrays, parse_array_name
from hpo.data.table import format_names
from hpo.errors import UsageError

_IDX_NAME = re.compile(r"(?i)[^.].*idx\d.*")
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


@contextlib.contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise UsageError(
                f"{path} is corrupt, or holds Python objects, which could run code when read. "
                "Save arrays of numbers or text, such as labels.astype(str)."
            ) from error
        raise UsageError(
            f"Cannot read {path}, which may be truncated or corrupt: {error}"
        ) from error


def _check_array(values: object, path: Path) -> Array:
    """Rows of zero bytes pass every size limit, whatever their number."""
    if not isinstance(values, np.ndarray):
        raise UsageError(f"{path} has an entry that is not an array.")
    if values.ndim and len(values) and not values.nbytes:
        raise UsageError(f"{path} has an array of the shape {values.shape}, whose rows are empty.")
    return values


def is_array_file(path: Path) -> bool:
    return (_is_numpy_name(path.name) and path.is_file()) or is_idx_file(path)


def is_idx_file(path: Path) -> bool:
    return bool(_IDX_NAME.fullmatch(path.name)) and path.is_file()


def is_single_array(path: Path) -> bool:
    """Whether it is an NPY or IDX file, whose labels or inputs lie beside it."""
    return is_array_file(path) and path.suffix.lower() != ".npz"


def _is_numpy_name(name: str) -> bool:
    return name.lower().endswith((".npy", ".npz")) and not name.startswith(".")


def _strip_suffix(name: str) -> str:
    return re.sub(r"(?i)\.(gz|np[yz])$", "", name)


def find_array_files(directory: Path) -> dict[str, Path]:
    """By name, the array files in `directory` and in its train, validation and test directories."""
    role_directories = (path for path in directory.iterdir() if infer_role(path.name))
    parents = [directory, *filter(Path.is_dir, role_directories)]
    paths = sorted(path for parent in parents for path in parent.iterdir() if is_array_file(path))
    # Decompressing often leaves the .gz file beside its content.
    return {
        _strip_suffix(path.relative_to(directory).as_posix()): path
        for path in paths
        if _is_numpy_name(path.name) or parse_array_name(path.name)
    }


@contextlib.contextmanager
def _open_arrays(path: Path) -> Iterator[tuple[list[str], Callable[[str], Array]]]:
    """The names of the arrays in an NPZ file or a directory, and a function that reads one."""
    if path.is_dir():
        files = find_array_files(path)
        yield list(files), functools.cache(lambda name: read_array(files[name]))
        return
    with _translate_errors(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        with zipfile.ZipFile(path) as archive:
            check_memory(sum(entry.file_size for entry in archive.infolist()), path)

        def read_entry(name: str) -> Array:
            report_progress(f"reading {name} from {path}")
            return _check_array(arrays[name], path)

        yield arrays.files, functools.cache(read_entry)


def read_array_parts(path: Path, choice: str | None, notes: list[str]) -> Parts:
    """`path` is an NPZ file, a directory, or one array file of a set in its directory.

    `choice` is the value of --arrays.
    """
    required_name = None
    if is_single_array(path):
        required_name, parsed = _strip_suffix(path.name), parse_array_name(path.name)
        path, choice = path.parent, choice or "-".join(parsed.set_words if parsed else ())
    with _open_arrays(path) as (names, read):
        pairs = pair_arrays(names, lambda name: read(name).shape, choice, path)
        used = {name for pair in pairs.values() for name in pair}
        if required_name and required_name not in used:
            raise UsageError(f"{path} has no labels for the single array {required_name}.")
        if not all(map(parse_array_name, used)):
            roles = "; ".join(f"{role} {x}, {y}" for role, (x, y) in pairs.items())
            notes.append(f"Inputs and labels in {path} (--arrays overrides): {roles}.")
        if unused := [name for name in names if name not in used]:
            notes.append(f"Arrays skipped in {path}: {format_names(unused)}.")
        return {
            role: Part(f"{path} ({x}, {y})", read(x), read(y)) for role, (x, y) in pairs.items()
        }


def read_array(path: Path) -> Array:
    """One array. Of several in an NPZ file or a directory, that is `x_test` or else `x`."""
    report_progress(f"reading {path}")
    if path.is_dir() or path.suffix.lower() == ".npz":
        with _open_arrays(path) as (names, read):
            if name := choose_input_array(names, lambda name: read(name).shape):
                return read(name)
        raise UsageError(f"{path} should hold one array, or one called x: it has {names}.")
    if path.suffix.lower() != ".npy":
        return _read_idx(path)
    check_memory(path.stat().st_size, path)
    with _translate_errors(path), path.open("rb") as file:
        return _check_array(np.lib.format.read_array(file), path)


def _read_idx(path: Path) -> Array:
    with (
        _translate_errors(path),
        gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file,
    ):
        try:
            zero, code, rank = struct.unpack(">HBB", file.read(4))
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
        except struct.error as error:
            raise EOFError("it ends within its header") from error
        if zero or code not in _IDX_TYPES or not rank:
            raise UsageError(f"{path} is not an IDX file.")
        dtype = np.dtype(_IDX_TYPES[code])
        check_memory(size := math.prod(shape) * dtype.itemsize, path)
        # Reading past the end makes gzip verify its checksum.
        if len(content := file.read(size + 1)) != size:
            raise EOFError(f"its header declares exactly {size:,} bytes of data")
        values = _check_array(np.frombuffer(content, dtype).reshape(shape), path)
    return values.astype(dtype.newbyteorder("="))


def fetch_fashion_mnist() -> Path:
    """The directory in Keras' cache, which Keras' loader fills on first use."""
    home = Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser()
    directory = home / "datasets" / "fashion-mnist"
    if len(list(directory.glob("*-ubyte.gz"))) < 4:
        _download_fashion_mnist()
    if len(list(directory.glob("*-ubyte.gz"))) < 4:
        raise UsageError(
            "Keras could not download Fashion-MNIST. Put its four IDX files (such as "
            f"train-images-idx3-ubyte.gz) in {directory}, or give --data the directory that has "
            "them. Debian and Ubuntu have them in the package dataset-fashion-mnist."
        )
    return directory


def _download_fashion_mnist() -> None:
    """In a process of its own, which keeps TensorFlow out of this one."""
    code = "import keras; keras.datasets.fashion_mnist.load_data()"
    subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, check=False)
