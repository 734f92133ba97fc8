"""Converting a saved model to ONNX, and running it in ONNX Runtime."""

import re
from typing import TYPE_CHECKING, Any

import keras
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx

from hpo.export.tracing import PortableModel
from hpo.schema import SCHEMA_ENTRY

if TYPE_CHECKING:
    from hpo.export.conversion import Runner

_OPSET = 18
_ML_DOMAIN = "ai.onnx.ml"
# tf2onnx converts no table of a function. So the lookup is traced as this operation, which has
# the same types, and is replaced after the conversion.
_LOOKUP_MARKER = "StringToHashBucketFast"


def convert_model(model: keras.Model, schema_json: str) -> bytes:
    def mark_lookup(texts: list[tf.Tensor]) -> list[tf.Tensor]:
        ids = tf.strings.to_hash_bucket_fast(tf.concat(texts, 1), 1)
        return list(tf.split(ids, [text.shape[1] for text in texts], 1))

    portable = PortableModel(model, has_float64=True)
    function = portable.create_function(mark_lookup)
    kept_operations = dict.fromkeys((_LOOKUP_MARKER, "Erfc"), _ML_DOMAIN)
    proto, _ = tf2onnx.convert.from_function(
        function, function.input_signature, _OPSET, kept_operations
    )
    nodes = [new for node in proto.graph.node for new in _convert_node(node, portable.word_ids)]
    proto.graph.ClearField("node")
    proto.graph.node.extend(nodes)
    _rename_inputs(proto.graph, portable.input_names)
    onnx.helper.set_model_props(proto, {SCHEMA_ENTRY: schema_json})
    return bytes(proto.SerializeToString())


def create_runner(content: bytes) -> Runner:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)[0]


def describe_error(error: Exception) -> str:
    if names := re.findall(r"No Op registered for (\w+)", str(error)):
        return f"it lacks the operation {names[0]}"
    return " ".join(str(error).split())[:300].rstrip(".")


def _convert_node(node: onnx.NodeProto, word_ids: dict[str, int]) -> list[onnx.NodeProto]:
    make_node = onnx.helper.make_node
    if node.op_type == _LOOKUP_MARKER:
        table: dict[str, Any] = {
            "cats_strings": ["", *word_ids],
            "cats_int64s": [0, *word_ids.values()],
            "default_int64": 0,
        }
        return [make_node("CategoryMapper", node.input, node.output, domain=_ML_DOMAIN, **table)]
    if node.op_type == "Erfc":  # of the activation gelu
        one, erf = f"{node.name}/one", f"{node.name}/erf"
        return [
            make_node("Constant", [], [one], value_float=1.0),
            make_node("Erf", node.input, [erf]),
            make_node("Sub", [one, erf], node.output),
        ]
    return [node]


def _rename_inputs(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """All inputs at once, since a column may have the name that another input had."""
    for value in graph.input:
        value.name = names[value.name]
        value.type.tensor_type.shape.dim[0].dim_param = "rows"
    graphs = [graph]
    for current in graphs:  # a loop's body may read an input directly
        for node in current.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            graphs += (attribute.g for attribute in node.attribute if attribute.HasField("g"))
