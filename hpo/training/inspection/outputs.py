"""What a network's outputs mean: logits or probabilities, and a target in which unit."""

from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from hpo.data.dataset import Array, Scaling
from hpo.errors import HpoError
from hpo.interface import ScalingMode
from hpo.schema import Schema
from hpo.training.inspection.graph import MOVEMENT_OPS, NetworkGraph

type _Range = Literal["unbounded", "non-negative", "sigmoid", "softmax", "other"]
_RANGES: dict[str, _Range] = {
    **dict.fromkeys(("MatMul", "BatchMatMulV2", "Einsum", "Conv2D", "ResourceGather"), "unbounded"),
    **dict.fromkeys(("Relu", "Softplus", "Exp", "Abs", "Square"), "non-negative"),
    "Sigmoid": "sigmoid",
    "Softmax": "softmax",
}
_SUM_OPS = ("AddV2", "AddN", "Sub")
_ARITHMETIC_OPS = (*_SUM_OPS, "Mul", "RealDiv", "Neg", "BiasAdd", "Mean", "Sum")
_MAX_INITIAL_MAGNITUDE = 5  # of a linear layer's outputs under any usual initializer


def find_heads(graph: NetworkGraph, network: keras.Model, schema: Schema) -> dict[int, int]:
    """The width of each flattened output, by its index, in the order of the targets."""
    heads = keras.tree.flatten(graph.outputs)
    shapes = [tuple(head.shape[1:]) or (1,) for head in heads]
    allowed = (
        (schema.outputs, 1)
        if schema.has_exclusive_classes and schema.outputs == 2
        else (schema.outputs,)
    )
    if any(shape[1:] for shape in shapes) or sum(width or 0 for (width,) in shapes) not in allowed:
        actual = " and ".join(map(str, shapes))
        raise HpoError(f"the model should end in {schema.outputs} outputs, not the shape {actual}")
    is_dict = isinstance(graph.outputs, dict)
    names = sorted(graph.outputs) if is_dict else getattr(network, "output_names", [])
    if set(names) == set(schema.targets):
        order = [names.index(name) for name in schema.targets]
    elif is_dict:
        order = [names.index(name) for name in graph.outputs]
    else:
        order = []
    return {index: shapes[index][0] for index in order or range(len(heads))}


def detect_probabilities(graph: NetworkGraph, schema: Schema, inputs: list[Array]) -> bool:
    heads = keras.tree.flatten(graph.outputs)
    ranges = {_find_range(graph, head) for head in heads}
    if ranges == {"unbounded"}:
        return False
    outputs = np.column_stack(graph.create_function(heads)(inputs))
    if "softmax" in ranges and (schema.is_multi_label or outputs.shape[1] == 1):
        raise HpoError(
            "the model ends in a softmax, which makes its outputs sum to 1, but each output is a "
            "class of its own here: use a sigmoid or no activation"
        )
    if "sigmoid" in ranges and len(ranges) > 1:
        raise HpoError("either all of the model's outputs should end in a sigmoid, or none")
    is_normalized = outputs.shape[1] > 1 and np.allclose(outputs.sum(1), 1, atol=0.02)
    is_in_range = outputs.min() >= 0 and outputs.max() <= 1
    return bool(is_in_range and (is_normalized or ranges <= {"sigmoid", "softmax"}))


def choose_target_scalings(
    graph: NetworkGraph, heads: dict[int, int], scaling: Scaling, inputs: list[Array]
) -> tuple[ScalingMode, ...]:
    """Only a linear output is standardized: any other layer defines values in the target's unit."""
    tensors = [keras.tree.flatten(graph.outputs)[index] for index in heads]
    magnitudes = np.atleast_1d(np.hypot(scaling.target_center, scaling.target_spread))
    modes: list[ScalingMode] = []
    for head, outputs, width in zip(
        tensors, graph.create_function(tensors)(inputs), heads.values(), strict=True
    ):
        has_constant = _ends_in_constant(graph, head)
        output_range = _find_range(graph, head)
        mode: ScalingMode = "raw"
        if output_range == "unbounded" or (output_range == "non-negative" and not has_constant):
            # A final Rescaling or a bias may already have brought the outputs to the target's unit.
            magnitude = float(np.sqrt(np.mean(outputs**2))) or 1.0
            target = magnitudes[len(modes) : len(modes) + width].mean()
            is_converted = has_constant or magnitude > _MAX_INITIAL_MAGNITUDE
            if not (is_converted and abs(np.log(magnitude / target)) < abs(np.log(magnitude))):
                mode = "scaled" if output_range == "unbounded" else "uncentered"
        modes += [mode] * width
    return tuple(modes)


def _find_range(graph: NetworkGraph, tensor: tf.Tensor) -> _Range:
    """Of the last nonlinearity before `tensor`, if there is one after the last weights."""
    op = tensor.op
    if op.type not in MOVEMENT_OPS and op.type not in _ARITHMETIC_OPS:
        return _RANGES.get(op.type, "other")
    ranges: set[_Range] = set()
    for operand in _list_weighted_operands(graph, op):
        ranges.add(_find_range(graph, operand))
        if op.type in _SUM_OPS and "unbounded" in ranges:
            return "unbounded"
    if op.type in ("Neg", "Sub") and ranges != {"unbounded"}:
        return "other"
    return ranges.pop() if len(ranges) == 1 else "other"


def _ends_in_constant(graph: NetworkGraph, tensor: tf.Tensor) -> bool:
    """Whether the last arithmetic before `tensor` has a constant operand."""
    op = tensor.op
    if op.type in MOVEMENT_OPS:
        return any(_ends_in_constant(graph, x) for x in _list_weighted_operands(graph, op))
    is_binary = op.type in (*_SUM_OPS, "Mul", "RealDiv")
    return is_binary and any(tf.get_static_value(operand) is not None for operand in op.inputs)


def _list_weighted_operands(graph: NetworkGraph, op: tf.Operation) -> list[Any]:
    return [x for x in op.inputs if x.dtype.is_floating and graph.is_weighted(x)]
