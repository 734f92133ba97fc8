"""Converting a saved model to LiteRT, with built-in operations only, and running it there."""

import re
import tempfile
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as flatbuffer
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils

from hpo.export.tracing import OUTPUT_NAME, PortableModel
from hpo.schema import SCHEMA_ENTRY

if TYPE_CHECKING:
    from hpo.export.conversion import Runner


class _AlignedBuffer(flatbuffer.BufferT):
    """The format requires an alignment of 16 bytes, which its generated Python code omits."""

    def Pack(self, builder: Any) -> Any:
        if self.data is not None:
            builder.Prep(16, len(self.data))
        return super().Pack(builder)


def convert_model(model: keras.Model, schema_json: str) -> bytes:
    portable, archive = PortableModel(model, has_float64=False), keras.export.ExportArchive()
    archive.track(portable.rewritten)
    words, ids = ["", *portable.word_ids], tf.constant([0, *portable.word_ids.values()], tf.int64)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, ids), 0)
    if portable.word_ids:
        archive.track(table)
    function = portable.create_function(lambda texts: list(map(table.lookup, texts)))
    with tempfile.TemporaryDirectory() as directory:
        archive.add_endpoint("serve", function, function.input_signature)
        archive.write_out(directory, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(directory, ["serving_default"])
        converted: Any = flatbuffer_utils.read_model_from_bytearray(converter.convert())
    for tensor in converted.signatureDefs[0].inputs:
        tensor.name = portable.input_names[tensor.name.decode()]
    converted.metadata.append(flatbuffer.MetadataT(SCHEMA_ENTRY, len(converted.buffers)))
    contents = [buffer.data for buffer in converted.buffers]
    contents.append(np.frombuffer(schema_json.encode(), np.uint8))
    converted.buffers = list(map(_AlignedBuffer, contents))
    return bytes(flatbuffer_utils.convert_object_to_bytearray(converted))


def create_runner(content: bytes) -> Runner:
    run_signature = Interpreter(model_content=content).get_signature_runner()
    return lambda inputs: run_signature(**inputs)[OUTPUT_NAME]


def describe_error(error: Exception) -> str:
    if names := sorted(set(re.findall(r"'tf\.(\w+)' op", str(error)))):
        return f"it lacks these operations, at least for the model's types: {', '.join(names)}"
    return " ".join(str(error).split())[:300].rstrip(".")
