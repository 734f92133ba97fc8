"""A network's traced graph, which shows what custom layers and subclassed models do as well."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from hpo.data.dataset import Array
from hpo.training.adapter import Adapter

# These select or rearrange values, and change none.
MOVEMENT_OPS = frozenset({
    "Cast", "ConcatV2", "ExpandDims", "GatherV2", "Identity", "Pack", "Pad", "Reshape", "ReverseV2",
    "Slice", "Split", "SplitV", "Squeeze", "StopGradient", "StridedSlice", "Transpose", "Unpack",
})  # fmt: skip
_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
_THRESHOLD_OPS = ("Bucketize", "UpperBound", "Greater", "GreaterEqual", "Less", "LessEqual")


@dataclass
class InputUses:
    """Where an input's values end up, before they meet a weight matrix."""

    features: list[tf.Tensor] = field(default_factory=list)  # the operands of the first weights
    ids: list[tf.Tensor] = field(default_factory=list)  # cast to integers
    # Comparisons, as pairs of the operand and the result.
    thresholds: list[tuple[tf.Tensor, tf.Tensor]] = field(default_factory=list)
    equalities: list[tuple[tf.Tensor, tf.Tensor]] = field(default_factory=list)
    computed: set[str] = field(default_factory=set)  # names of the tensors that follow arithmetic

    def are_computed(self, tensors: Sequence[tf.Tensor]) -> bool:
        return any(tensor.name in self.computed for tensor in tensors)


class NetworkGraph:
    """The inference graph, with a float32 placeholder for each input."""

    def __init__(
        self, network: keras.Model, adapter: Adapter, shapes: Sequence[tuple[int, ...]]
    ) -> None:
        def call_network(*inputs: tf.Tensor) -> None:
            self.inputs = list(inputs)
            self.outputs = network(adapter.pack_inputs(network, self.inputs), training=False)

        specs = [tf.TensorSpec((None, *shape)) for shape in shapes]
        self._function = tf.compat.v1.wrap_function(call_network, specs)
        self._weighted: set[str] = set()
        for op in self._function.graph.get_operations():  # in topological order
            is_vector = op.type == "ReadVariableOp" and op.outputs[0].shape.rank < 2
            reads_weights = not is_vector and any(x.dtype == tf.resource for x in op.inputs)
            if op.type not in _SHAPE_OPS and (
                reads_weights or any(map(self.is_weighted, op.inputs))
            ):
                self._weighted.add(op.name)

    def is_weighted(self, tensor: tf.Tensor) -> bool:
        """Whether it depends on a weight of two or more dimensions, such as a kernel."""
        return tensor.op.name in self._weighted

    def create_function(self, tensors: Sequence[tf.Tensor]) -> Callable[[list[Array]], list[Array]]:
        """From a value for each input to `tensors`. No other part of the graph runs."""
        pruned = self._function.prune(self.inputs, list(tensors))
        return lambda inputs: [np.asarray(x, np.float64) for x in pruned(*map(tf.constant, inputs))]

    def find_channels(self, tensors: Sequence[tf.Tensor], index: int, inputs: list[Array]) -> Array:
        """A mask over the last axis of input `index`: what `tensors` are computed from."""
        with self._function.graph.as_default():
            [gradient] = tf.gradients(list(tensors), self.inputs[index])
            gradient = None if gradient is None else tf.convert_to_tensor(gradient)
        channel_count = inputs[index].shape[-1]
        if gradient is None:
            return np.ones(channel_count, bool)
        [values] = self.create_function([gradient])(inputs)
        return np.asarray(values.reshape(-1, channel_count).any(0))

    def list_late_factors(self) -> list[float]:
        """The constants that multiply whole feature maps after the first weights."""
        factors = []
        for op in self._function.graph.get_operations():
            if op.type in ("Mul", "RealDiv") and op.name in self._weighted:
                values = [tf.get_static_value(x) for x in op.inputs if x.shape.rank == 0]
                if op.outputs[0].shape.rank == 4 and values and values[0]:
                    factors.append(float(values[0]) ** (1 if op.type == "Mul" else -1))
        return factors

    def find_input_uses(self, index: int) -> InputUses:
        uses, pending = InputUses(), [self.inputs[index]]
        visited: set[tuple[str, bool]] = set()
        while pending:
            tensor = pending.pop()
            is_computed = tensor.name in uses.computed
            if (tensor.name, is_computed) in visited:
                continue
            visited.add((tensor.name, is_computed))
            for op in tensor.consumers():
                outputs = self._record_use(uses, tensor, op)
                if is_computed or op.type not in MOVEMENT_OPS:
                    uses.computed.update(output.name for output in outputs)
                pending += outputs
        return uses

    def _record_use(self, uses: InputUses, tensor: tf.Tensor, op: tf.Operation) -> list[Any]:
        """Returns the outputs of `op` if they are preprocessed values, and else nothing."""
        if op.type in _SHAPE_OPS or not op.outputs:
            return []
        result = op.outputs[0]
        if op.name in self._weighted or result.dtype == tf.variant:  # the steps of a recurrence
            uses.features.append(tensor)
        elif result.dtype.is_floating:
            return [output for output in op.outputs if output.dtype.is_floating]
        elif op.type == "Cast" and result.dtype.is_integer:
            uses.ids.append(tensor)
        elif op.type in ("Cast", "Equal", "NotEqual"):
            uses.equalities.append((tensor, result))
        elif op.type in _THRESHOLD_OPS:
            uses.thresholds.append((tensor, result))
        return []
