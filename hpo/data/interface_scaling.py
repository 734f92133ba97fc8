"""A fold's scaling, changed to what a builder's model expects."""

from dataclasses import replace

import numpy as np

from hpo.data.dataset import Dataset, Fold, Scaling, split_inputs
from hpo.interface import InputHandling, ModelInterface, ScalingMode


def adapt_fold(fold: Fold, data: Dataset, interface: ModelInterface) -> Fold:
    scaling = fold.scaling
    if interface.inputs:
        scaling = adapt_input_scaling(scaling, data, interface.inputs)
    if interface.target_scalings:
        scaling = _adapt_target_scaling(scaling, interface.target_scalings)
    return replace(fold, scaling=scaling)


def adapt_input_scaling(
    scaling: Scaling, data: Dataset, inputs: tuple[InputHandling, ...]
) -> Scaling:
    schema = data.schema
    # An image keeps one scale for all its pixels.
    is_uniform = schema.kind == "image" and not any(handling.id_channels for handling in inputs)
    shape = (1,) * len(schema.input_shape) if is_uniform else schema.input_shape
    center = np.float32(0) if data.input_center is None else data.input_center
    shape = np.broadcast_shapes(shape, center.shape)
    arrays = [
        np.array(np.broadcast_to(values, (1, *shape)), np.float32)
        for values in (scaling.scale, scaling.offset, 0, center)
    ]
    views = zip(inputs, *(split_inputs(array, schema) for array in arrays), strict=True)
    for handling, scale, offset, missing, raw_offset in views:
        is_raw = np.full(scale.shape, handling.scaling == "raw")
        if handling.scaling == "raw" and not handling.is_integer:
            missing[...] = raw_offset - offset / np.where(scale, scale, 1)
        is_raw[..., handling.id_channels] = True
        missing[..., handling.id_channels] = 0
        if handling.scaling == "uncentered":
            scale /= np.hypot(1, offset)  # the root mean square becomes 1
            offset[...] = raw_offset * scale
        scale[is_raw], offset[is_raw] = 1, raw_offset[is_raw]
    scale, offset, missing, _ = (array[0] for array in arrays)
    return replace(scaling, scale=scale, offset=offset, missing=missing if data.has_gaps else None)


def _adapt_target_scaling(scaling: Scaling, modes: tuple[ScalingMode, ...]) -> Scaling:
    center, spread = scaling.target_center, scaling.target_spread
    is_scaled, is_raw = (np.array(modes) == mode for mode in ("scaled", "raw"))
    spreads = np.select([is_scaled, is_raw], [spread, 1.0], np.hypot(center, spread))
    return replace(scaling, target_center=np.where(is_scaled, center, 0.0), target_spread=spreads)
