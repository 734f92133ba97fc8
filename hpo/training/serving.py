"""The exported model: raw inputs to probabilities or predicted values, in stock Keras."""

from typing import Any

import keras

from hpo.schema import InputSpec, Schema
from hpo.training.precision import choose_output_dtype
from hpo.training.scaling import apply_affine, average_outputs, center_inputs, scale_inputs
from hpo.training.structures import apply_for_saving
from hpo.training.table_inputs import MAX_COLUMN_INPUTS, build_table_model
from hpo.training.trainer import TrainingResult


def create_serving_schema(result: TrainingResult, schema: Schema) -> Schema:
    """The content of the archive's hpo.json."""
    weights = result.decision_weights
    return schema.model_copy(
        update={
            "decision_weights": None if weights is None else tuple(weights.tolist()),
            "grouped_inputs": schema.has_text and len(schema.columns) > MAX_COLUMN_INPUTS,
        }
    )


def build_serving_model(result: TrainingResult, schema: Schema) -> keras.Model:
    """Each fold's network between its scaling and its output transform, averaged over folds."""
    data, adapter = result.data, result.loop.adapter

    def compute_outputs(rows: Any) -> Any:
        outputs, dtype, preprocessing = [], choose_output_dtype(data), result.preprocessing
        features = preprocessing and preprocessing.encoder.encode_rows(keras.ops, rows)
        for index, (network, fold) in enumerate(result.members):
            network.name = f"network_{index}"  # a builder may give every fold's the same name
            scaling = fold.scaling
            if preprocessing:
                x = network(features)
            else:
                inputs = adapter.prepare_inputs(network, scale_inputs(rows, **scaling.input_arrays))
                x = adapter.convert_to_logits(adapter.join_heads(apply_for_saving(network, inputs)))
            if calibration := result.calibration:
                logits = apply_affine(x, calibration.scale, calibration.bias, "float32")
                outputs.append(keras.ops.softmax(logits))
            elif schema.is_multi_label:
                outputs.append(keras.ops.sigmoid(x))
            elif preprocessing and (target := preprocessing.target):
                x = x if dtype == "float32" else keras.ops.cast(x, dtype)
                outputs.append(target.invert_outputs(keras.ops, x, dtype))
            else:
                outputs.append(apply_affine(x, scaling.target_spread, scaling.target_center, dtype))
        return average_outputs(outputs)

    center = data.input_center
    if schema.has_text:
        return build_table_model(schema, center, compute_outputs)
    dtype = "float32" if center is None else "float64"
    if specs := schema.input_specs:
        inputs = [
            keras.Input(spec.shape, dtype=dtype, name=_get_input_name(spec)) for spec in specs
        ]
        blocks = [
            keras.ops.reshape(x, (-1, spec.size)) for x, spec in zip(inputs, specs, strict=True)
        ]
        rows = keras.ops.concatenate(blocks, 1)
    else:
        inputs = [keras.Input(schema.raw_shape, dtype=dtype, name="inputs")]
        rows = keras.ops.reshape(inputs[0], (-1, *data.schema.input_shape))
    return keras.Model(schema.nest_inputs(inputs), compute_outputs(center_inputs(rows, center)))


def _get_input_name(spec: InputSpec) -> str:
    return spec.key.replace("/", "_") if isinstance(spec.key, str) else f"input_{spec.key}"
