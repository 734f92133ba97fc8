"""Which of its inputs a network expects raw: ids, masked values, and those that it preprocesses."""

from dataclasses import dataclass

import numpy as np

from hpo.data.dataset import Array
from hpo.errors import HpoError
from hpo.interface import InputHandling, ScalingMode
from hpo.training.inspection.graph import InputUses, NetworkGraph

_MAX_EXACT_ID = 2**24  # in float32
_MAX_SCALE_ERROR = 20
_MIN_GAIN = 0.2  # of `_measure_scale_error`, by which raw inputs must be better than scaled ones


@dataclass(frozen=True)
class InputSample:
    """Some training rows, with an array for each input."""

    scaled: list[Array]
    raw: list[Array]


def inspect_input(
    graph: NetworkGraph, index: int, sample: InputSample, is_image: bool
) -> InputHandling:
    uses, raw = graph.find_input_uses(index), sample.raw[index]
    is_id = _find_id_channels(graph, uses, index, sample)
    if is_id.all():
        is_integer = not (uses.features or uses.thresholds or uses.are_computed(uses.ids))
        return InputHandling(scaling="raw", is_integer=is_integer)
    scaled = _replace_item(sample.scaled, index, np.where(is_id, raw, sample.scaled[index]))
    scaling: ScalingMode = "scaled"
    if _has_preprocessing(graph, uses, scaled):
        expects_raw = _prefers_raw(graph, uses, scaled, _replace_item(scaled, index, raw), is_image)
    else:
        expects_raw = is_image and _rescales_late(graph)
    if expects_raw:
        scaling = "raw"
    elif uses.equalities:
        operands, results = zip(*uses.equalities, strict=True)
        if (graph.find_channels(operands, index, sample.raw) & ~is_id).any():
            compare = graph.create_function(results)
            at_0, at_half = (compare(_fill_inputs(scaled, value)) for value in (0, 0.5))
            scaling = (
                "raw" if all(map(np.array_equal, at_0, at_half, strict=True)) else "uncentered"
            )
    return InputHandling(scaling=scaling, id_channels=tuple(np.flatnonzero(is_id).tolist()))


def are_integers(values: Array) -> bool:
    return bool(np.allclose(values, values.round(), rtol=0, atol=1e-3))


def _find_id_channels(
    graph: NetworkGraph, uses: InputUses, index: int, sample: InputSample
) -> Array:
    """A mask of the channels that are looked up, or that fall into bins of raw values."""
    raw = sample.raw[index]
    tensors = [tensor for tensor in uses.ids if not uses.are_computed([tensor])]
    is_id = np.full(raw.shape[-1], bool(tensors))
    if tensors and not any(tensor is graph.inputs[index] for tensor in tensors):
        is_id = graph.find_channels(tensors, index, sample.raw)
    if not are_integers(raw[..., is_id]):
        raise HpoError(
            "the model reads inputs as integers, such as an Embedding's ids, but the data has "
            "fractions there. Give whole numbers, or set input_scaling to scaled or raw."
        )
    if (np.abs(raw[..., is_id]) >= _MAX_EXACT_ID).any():
        raise HpoError(f"integer inputs must be below {_MAX_EXACT_ID:,}: number the ids from 0.")

    # After arithmetic, the values may be meant to come from either raw or scaled inputs.
    pairs = [(tensor, tensor) for tensor in uses.ids if uses.are_computed([tensor])]
    for operand, result in pairs + uses.thresholds:
        compute_result = graph.create_function([result])
        from_scaled, from_raw = (
            (len(np.unique(values.round())), are_integers(values))
            for [values] in map(compute_result, (sample.scaled, sample.raw))
        )
        if from_raw[1] and from_raw > from_scaled:
            is_id |= graph.find_channels([operand], index, sample.raw)
    return is_id


def _has_preprocessing(graph: NetworkGraph, uses: InputUses, inputs: list[Array]) -> bool:
    """Pooling, resizing and a new batch normalization keep the scale, and do not count."""
    if not uses.are_computed(uses.features):
        return False
    preprocess = graph.create_function(uses.features)
    at_0, at_1 = (
        np.concatenate([values.ravel() for values in preprocess(_fill_inputs(inputs, value))])
        for value in (0, 1)
    )
    is_one = np.isclose(at_1, 1, atol=0.01)
    return not (np.allclose(at_0, 0) and is_one.any() and np.allclose(at_1[~is_one], 0))


def _rescales_late(graph: NetworkGraph) -> bool:
    """Whether pixels are scaled down after a first layer, such as one that adds channels."""
    exponents = np.log10(np.abs(graph.list_late_factors()))
    return bool(exponents[np.abs(exponents) >= 2].sum() <= -2)


def _prefers_raw(
    graph: NetworkGraph, uses: InputUses, scaled: list[Array], raw: list[Array], is_image: bool
) -> bool:
    """Whether the network's own preprocessing gives better features from raw inputs."""
    preprocess = graph.create_function(uses.features)
    scaled_error, raw_error = (
        np.concatenate([_measure_scale_error(values, is_image) for values in preprocess(inputs)])
        for inputs in (scaled, raw)
    )
    varies = np.minimum(scaled_error, raw_error) < _MAX_SCALE_ERROR
    return bool(varies.any() and raw_error[varies].mean() + _MIN_GAIN < scaled_error[varies].mean())


def _measure_scale_error(values: Array, is_image: bool) -> Array:
    """For each channel, or for a whole image: 0 if standardized, and the maximum if constant.

    It adds the logarithms of the magnitude and of the magnitude's ratio to the rows' variation.
    """
    values = np.atleast_1d(values)
    values = values.reshape(len(values), -1, 1 if is_image or values.ndim < 2 else values.shape[-1])
    with np.errstate(all="ignore"):
        magnitude = np.sqrt((values**2).mean((0, 1)))
        variation = np.sqrt(values.var(0).mean(0))
        errors = np.fmin(
            np.abs(np.log(magnitude)) + np.log(magnitude / variation), _MAX_SCALE_ERROR
        )
    return np.asarray(errors)


def _fill_inputs(inputs: list[Array], value: float) -> list[Array]:
    return [np.full_like(values[:1], value) for values in inputs]


def _replace_item(inputs: list[Array], index: int, values: Array) -> list[Array]:
    return [*inputs[:index], values, *inputs[index + 1 :]]
