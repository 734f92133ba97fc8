"""The trainable part of a `tabular` model, in stock Keras layers."""

import functools
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from hpo.data.dataset import Dataset
from hpo.space.parameters import Tabular
from hpo.training.tabular.layout import Layout, create_layout

_EMBEDDING_DEVIATION = 0.1


def build_tabular_network(params: Tabular, data: Dataset) -> keras.Model:
    """From encoded rows to logits or transformed targets."""
    layout = create_layout(params, data)
    layers = {layer.name: layer for layer in _create_layers(layout, data)}
    inputs = keras.Input((layout.encoded_width,))
    return keras.Model(inputs, run_layers(layout, layers.__getitem__, inputs))


def run_layers(
    layout: Layout,
    get_layer: Callable[[str], keras.Layer],
    features: Any,
    apply_dropout: Callable[[Any, float], Any] | None = None,
) -> Any:
    """`apply_dropout` takes a tensor and its `keep_prob`, and makes this a training pass.

    The members of a weight-sharing ensemble (TabM) differ in a scale of each input and of each
    last hidden unit. In training each row goes to one member; otherwise all are averaged.
    """
    params, ops = layout.params, keras.ops
    fixed = features[:, : layout.fixed_width] if layout.embedded else features
    blocks = [fixed] if layout.fixed_width else []
    if layout.frequency_count:
        angles = get_layer("periodic")(features[:, : layout.continuous_count])
        blocks.append(ops.cos(ops.reshape(angles, (-1, layout.periodic_width))))
    if layout.embedded:
        vectors = get_layer("categories")(features[:, layout.fixed_width :])
        blocks.append(ops.reshape(vectors, (-1, math.prod(vectors.shape[1:]))))
    x = ops.concatenate(blocks, 1) if blocks[1:] else blocks[0]
    if apply_dropout:
        x = apply_dropout(x, params.input_keep_prob)
    if params.members > 1:
        if apply_dropout:
            members = ops.arange(x.shape[0])[:, None] % params.members
        else:
            members = ops.add(ops.zeros_like(x[:, :1]), np.arange(params.members, dtype="float32"))
        x = ops.multiply(ops.expand_dims(x, 1), get_layer("member_inputs")(members))
        x = ops.reshape(x, (-1, x.shape[-1]))
    for index in range(params.depth):
        x = get_layer(f"hidden_{index}")(x)
        if apply_dropout:
            x = apply_dropout(x, params.keep_prob)
    if params.members > 1:
        x = ops.reshape(x, (-1, members.shape[1], x.shape[-1]))
        x = ops.mean(ops.multiply(x, get_layer("member_outputs")(members)), 1)
    outputs = get_layer("output")(x)
    return ops.add(outputs, get_layer("skip")(fixed)) if layout.has_skip else outputs


def _create_layers(layout: Layout, data: Dataset) -> list[keras.Layer]:
    params, layers, initializers = layout.params, keras.layers, keras.initializers
    # As in the lasso, the penalty follows the sampling error of a gradient. That of the squared
    # error is twice the residual.
    penalty = params.l1_penalty / math.sqrt(len(data.folds[0].train))
    penalty *= 2 if data.schema.task == "regression" else 1
    create_input_dense = functools.partial(
        layers.Dense, kernel_regularizer=keras.regularizers.L1(penalty) if penalty else None
    )
    create_linear = functools.partial(
        create_input_dense, layout.outputs, kernel_initializer="zeros"
    )
    created = [
        (layers.Dense if index else create_input_dense)(
            params.width, params.activation, name=f"hidden_{index}"
        )
        for index in range(params.depth)
    ]
    created.append(
        layers.Dense(layout.outputs, name="output") if created else create_linear(name="output")
    )
    if layout.has_skip:
        created.append(create_linear(use_bias=False, name="skip"))
    if layout.frequency_count:
        created.append(
            layers.EinsumDense(
                "bn,nf->bnf",
                (layout.continuous_count, layout.frequency_count),
                bias_axes="nf",
                kernel_initializer=initializers.RandomNormal(0, math.tau * params.frequency_scale),
                bias_initializer=initializers.RandomUniform(-math.pi, math.pi),
                name="periodic",
            )
        )
    tables = {}
    if layout.embedded:
        shape = layout.category_count, params.category_embedding_size
        tables["categories"] = *shape, initializers.RandomNormal(0, _EMBEDDING_DEVIATION)
    if params.members > 1:
        for name, index in (("member_inputs", 0), ("member_outputs", -2)):
            tables[name] = (
                params.members,
                layout.layer_widths[index],
                initializers.RandomNormal(0, 1),
            )
    return created + [layers.Embedding(*arguments, name=name) for name, arguments in tables.items()]
