"""The operations before and after a network, for a functional Keras model.

They are `keras.ops` with typed constants: unlike layers such as `Rescaling`, these read neither
the dtype policy nor the image data format of the process that loads the model.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from hpo.data.dataset import Array


def center_inputs(x: Any, center: Array | None) -> Any:
    """Subtracts `center` from float64 inputs, and only then narrows them to float32."""
    return x if center is None else keras.ops.cast(keras.ops.subtract(x, center), "float32")


def apply_affine(x: Any, scale: Array | float, offset: Array | float, dtype: str) -> Any:
    """`x * scale + offset`, computed in `dtype`."""
    product = keras.ops.multiply(keras.ops.cast(x, dtype), np.array(scale, dtype, ndmin=1))
    return keras.ops.add(product, np.array(offset, dtype, ndmin=1))


def scale_inputs(x: Any, scale: Array, offset: Array, missing: Array | None = None) -> Any:
    """A missing value becomes `missing`, or else 0, which is the training mean."""
    x = apply_affine(x, scale, offset, "float32")
    if missing is not None:
        x = keras.ops.where(keras.ops.isnan(x), missing, x)
    return keras.ops.nan_to_num(x)


def average_outputs(outputs: Sequence[Any]) -> Any:
    return keras.ops.mean(keras.ops.stack(outputs), 0) if len(outputs) > 1 else outputs[0]
