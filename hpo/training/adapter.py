"""Between hpo's one tensor of rows and of logits, and the structures of a builder's model."""

import math
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

# Added to a probability and to its complement before the logarithm.
_TINY, _EPSILON = np.array([1e-30], "float32"), np.array([1e-7], "float32")


@dataclass(frozen=True)
class Adapter:
    """Uses only `keras.ops`, so it serves a training step and a saved model alike."""

    has_exclusive_classes: bool
    head_widths: tuple[int, ...]
    head_order: tuple[int, ...] = (0,)  # indices in the model's flattened outputs
    outputs_probabilities: bool = False
    input_shapes: tuple[tuple[int, ...], ...] = ()  # of several inputs
    input_names: tuple[str, ...] = ()  # if those are a dict
    integer_inputs: tuple[int, ...] = ()  # indices

    def prepare_inputs(self, network: keras.Model, x: Any) -> Any:
        """Scaled rows as the argument of `network`."""
        inputs = [x]
        if self.input_shapes:
            bounds = np.cumsum([0, *map(math.prod, self.input_shapes)]).tolist()
            inputs = [
                keras.ops.reshape(x[:, start:stop], (-1, *shape))
                for start, stop, shape in zip(bounds, bounds[1:], self.input_shapes, strict=False)
            ]
        return self.pack_inputs(network, inputs)

    def pack_inputs(self, network: keras.Model, inputs: list[Any]) -> Any:
        """A dict's arrays go to a functional model's inputs by name, or else in their order."""
        inputs = [
            keras.ops.cast(x, "int32") if index in self.integer_inputs else x
            for index, x in enumerate(inputs)
        ]
        named = dict(zip(self.input_names, inputs, strict=False))
        if not isinstance(network, keras.Function):  # subclassed or Sequential
            return named or (inputs if self.input_shapes else inputs[0])
        if len(network.inputs) != len(inputs):
            raise ValueError(
                f"the model has {len(network.inputs)} inputs, but the data has {len(inputs)}: give "
                "x as a list or a dict with an array for each input"
            )
        is_dict = isinstance(network.input, dict)
        names = sorted(network.input) if is_dict else [tensor.name for tensor in network.inputs]
        if named.keys() == set(names):
            inputs = [named[name] for name in names]
        elif len(inputs) > 1 and (is_dict or named.keys() & set(names)):
            raise ValueError(f"x should be a dict with the model's input names, {names}")
        return keras.tree.pack_sequence_as(network.input, inputs)

    def join_heads(self, outputs: Any) -> Any:
        """The model's outputs side by side, in float32."""
        heads = keras.tree.flatten(outputs)
        heads = [keras.ops.cast(heads[index], "float32") for index in self.head_order]
        heads = [head if head.ndim == 2 else keras.ops.reshape(head, (-1, 1)) for head in heads]
        return keras.ops.concatenate(heads, 1) if heads[1:] else heads[0]

    @property
    def is_binary(self) -> bool:
        """Whether one output stands for two classes."""
        return self.has_exclusive_classes and sum(self.head_widths) == 1

    def convert_to_logits(self, x: Any) -> Any:
        """Of what `join_heads` returns. A regression's values are unchanged."""
        if self.outputs_probabilities:
            logarithm = keras.ops.log(keras.ops.add(x, _TINY))
            if self.has_exclusive_classes and not self.is_binary:
                return logarithm
            complement = keras.ops.add(keras.ops.subtract(np.array([1], "float32"), x), _EPSILON)
            x = keras.ops.subtract(logarithm, keras.ops.log(complement))
        return keras.ops.multiply(x, np.array([0, 1], "float32")) if self.is_binary else x

    def convert_from_logits(self, x: Any) -> Any:
        """The inverse of `convert_to_logits`."""
        x = x[:, 1:] if self.is_binary else x
        if not self.outputs_probabilities:
            return x
        is_categorical = self.has_exclusive_classes and not self.is_binary
        return keras.ops.exp(x) if is_categorical else keras.ops.sigmoid(x)
