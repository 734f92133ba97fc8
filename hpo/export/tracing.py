"""A saved model as a TensorFlow function of operations that other runtimes have too.

Neither runtime has a table from integers to integers, and LiteRT cannot concatenate strings. So
all text inputs pass through one table of words first, and the model's own lookups index arrays.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from hpo.training.graph_rewriting import rewrite_model

OUTPUT_NAME = "outputs"
_MIN_INEXACT_INTEGER = 2.0**24  # in float32


class PortableModel:
    def __init__(self, model: keras.Model, has_float64: bool) -> None:
        """Without `has_float64`, such inputs are centred in float32 arithmetic."""
        self.word_ids: dict[str, int] = {}  # 0 is for every other word
        # TensorFlow allows few of the names that a column may have.
        self.input_names = {f"input_{index}": x.name for index, x in enumerate(model.inputs)}
        self._signature = [
            tf.TensorSpec(x.shape, x.dtype, name)
            for name, x in zip(self.input_names, model.inputs, strict=True)
        ]
        dtypes = {"string": "int32"} | ({} if has_float64 else {"float64": "float32"})
        self._is_split = not has_float64 and any(x.dtype == "float64" for x in model.inputs)
        self.rewritten = rewrite_model(model, self._replace_operation, dtypes)

    def create_function(self, look_up_words: Callable[[list[tf.Tensor]], list[tf.Tensor]]) -> Any:
        """A `tf.function` with a signature. `look_up_words` maps the text inputs to `word_ids`."""

        def compute_outputs(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            texts = [x for x in inputs if x.dtype == tf.string]
            ids = iter(look_up_words(texts) if texts else ())

            def convert_input(x: tf.Tensor) -> tf.Tensor:
                if x.dtype == tf.string:
                    return tf.cast(next(ids), tf.int32)
                return _split_float64(x) if self._is_split else x

            arguments = list(map(convert_input, inputs))
            arguments = keras.tree.pack_sequence_as(self.rewritten.input, arguments)
            return {OUTPUT_NAME: self.rewritten(arguments, training=False)}

        return tf.function(compute_outputs, self._signature, autograph=False)

    def _replace_operation(self, operation: Any, args: tuple[Any, ...]) -> Any:
        # Index 0 of a vocabulary is for unknown values.
        if isinstance(operation, keras.layers.StringLookup):
            words, ids = operation.get_vocabulary()[1:], self.word_ids
            return _look_up_keys([ids.setdefault(word, len(ids) + 1) for word in words], args[0])
        if isinstance(operation, keras.layers.IntegerLookup):
            return _look_up_keys(operation.get_vocabulary()[1:], args[0])
        if isinstance(operation, keras.layers.Concatenate):  # which would cast to its own type
            return keras.ops.concatenate(args[0], operation.axis)
        kind = type(operation).__name__
        dtype = args[-1].dtype.name if isinstance(args[-1], np.ndarray) else ""
        if kind == "Add" and dtype.startswith("int"):  # LiteRT's BiasAdd takes only floats
            return keras.ops.subtract(args[0], -args[1])
        if kind == "Subtract" and dtype == "float64" and self._is_split:
            return _subtract_center(*args)
        return None


def _look_up_keys(vocabulary: list[int], keys: Any) -> Any:
    table = np.zeros(max(vocabulary, default=0) + 2, np.int32)
    table[vocabulary] = np.arange(1, len(vocabulary) + 1)
    indices = keras.ops.minimum(keras.ops.cast(keys, "int32"), len(table) - 1)
    return keras.ops.take(table, indices)


def _split_float64(x: tf.Tensor) -> tf.Tensor:
    """The rows as float32, followed by the whole part of their rounding errors."""
    rounded = tf.cast(x, tf.float32)
    errors = tf.cast(tf.cast(x, tf.int64) - tf.cast(rounded, tf.int64), tf.float32)
    return tf.concat([rounded, tf.where(abs(rounded) >= _MIN_INEXACT_INTEGER, errors, 0.0)], 0)


def _subtract_center(x: Any, center: Any) -> Any:
    """`center_inputs` for what `_split_float64` returns."""
    rounded, errors = keras.ops.split(x, 2)
    rounded_center = center.astype(np.float32)
    center_errors = (center - rounded_center).astype(np.float32)
    return keras.ops.subtract(rounded, rounded_center) + keras.ops.subtract(errors, center_errors)
