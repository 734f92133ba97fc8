"""Several input arrays in memory, which a `Dataset` holds side by side as flat rows."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hpo.data.dataset import Array, split_inputs
from hpo.data.limits import check_memory
from hpo.data.numeric import convert_array, to_numeric_rows
from hpo.data.precision import check_range
from hpo.errors import UsageError
from hpo.files import expand_path
from hpo.schema import InputSpec, Schema


def has_several_inputs(x: Any, row_count: int) -> bool:
    """A dict of flat arrays is a table, and a list with an item for each label holds rows."""
    if isinstance(x, Mapping):
        return any(np.ndim(value) > 1 for value in x.values() if hasattr(value, "shape"))
    is_list = isinstance(x, list | tuple) and 0 < len(x) != row_count
    return is_list and all(getattr(item, "shape", ())[:1] == (row_count,) for item in x)


def pack_inputs(
    x: Any, origin: str, expected: tuple[InputSpec, ...] = ()
) -> tuple[Array, tuple[InputSpec, ...]]:
    """The flat rows and their layout, which must be `expected` if that is given."""
    items = (
        x.items() if isinstance(x, Mapping) else enumerate(x if isinstance(x, list | tuple) else ())
    )
    arrays: dict[str | int, Array] = {}
    for key, values in items:
        location = f"{origin}[{key!r}]"
        name = str(key) if isinstance(x, Mapping) else key
        arrays[name] = to_numeric_rows(np.atleast_1d(convert_array(values, location)), location)
    shapes = {key: array.shape[1:] for key, array in arrays.items()}
    specs = expected or tuple(InputSpec(key=key, shape=shape) for key, shape in shapes.items())
    if shapes != (expected_shapes := {spec.key: spec.shape for spec in specs}):
        raise UsageError(
            f"{origin} should have inputs with the row shapes {expected_shapes}, "
            f"not {shapes or 'one array'}."
        )
    if len(set((row_counts := {key: len(array) for key, array in arrays.items()}).values())) > 1:
        raise UsageError(f"The inputs of {origin} differ in their row counts: {row_counts}.")
    dtype = np.result_type(np.float32, *arrays.values())
    check_memory(dtype.itemsize * sum(array.size for array in arrays.values()), origin)
    blocks = [arrays[spec.key].reshape(len(arrays[spec.key]), spec.size) for spec in specs]
    return np.concatenate(blocks, 1, dtype=dtype), specs


def unpack_inputs(rows: Array, schema: Schema) -> Any:
    """Flat rows as the list or dict that the user's data had."""
    return schema.nest_inputs(split_inputs(rows, schema))


def read_several_inputs(source: Any, schema: Schema) -> Array:
    """Flat rows to predict, from a list or dict of arrays, or from an NPZ file of them."""
    origin = "The input"
    if isinstance(source, str | Path):
        origin = str(source)
        names = [key if isinstance(key, str) else f"arr_{key}" for key in schema.input_keys]
        try:
            with np.load(expand_path(source)) as arrays:
                source = schema.nest_inputs([arrays[name] for name in names])
        except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise UsageError(f"{origin} should be an .npz file with the arrays {names}.") from error
    rows = pack_inputs(source, origin, schema.input_specs)[0]
    check_range(rows, origin)
    return rows
