"""A built-in network as a list of Keras layers, laid out without loading Keras.

The model, its size, its cost and the exported script all come from this one list.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from hpo.errors import InfeasibleConfigError
from hpo.schema import Schema
from hpo.space.parameters import Cnn, Linear, Mlp

# Short trials need statistics that keep up with the weights; Keras' 0.99 lags by 100 steps.
BATCH_NORM_MOMENTUM = 0.9


@dataclass(frozen=True)
class Layer:
    """`keras.layers.<kind>(**options)`, with its size and its work for one row."""

    kind: str
    options: dict[str, Any]
    shape: tuple[int, ...]
    parameters: int = 0
    multiplications: int = 0


@dataclass
class _LayerStack:
    params: Linear
    shape: tuple[int, ...]
    layers: list[Layer] = field(default_factory=list)

    def add_layer(
        self, kind: str, parameters: int = 0, multiplications: int = 0, **options: Any
    ) -> None:
        self.layers.append(Layer(kind, options, self.shape, parameters, multiplications))

    def add_weighted_layer(self, kind: str, fan_in: int, normalized: bool, **options: Any) -> None:
        # Batch normalization cancels a bias.
        options |= _get_initializer_options(self.params) | (
            {"use_bias": False} if normalized else {}
        )
        parameters = (fan_in + (not normalized)) * self.shape[-1]
        self.add_layer(kind, parameters, fan_in * math.prod(self.shape), **options)

    def add_dense(self, units: int, normalized: bool = False) -> None:
        if len(self.shape) > 1:
            self.shape = (math.prod(self.shape),)
            self.add_layer("Flatten")
        fan_in, self.shape = self.shape[0], (units,)
        self.add_weighted_layer("Dense", fan_in, normalized, units=units)

    def add_convolution(self, filters: int, kernel: int, stride: int, normalized: bool) -> None:
        height, width, channels = self.shape
        self.shape = (math.ceil(height / stride), math.ceil(width / stride), filters)
        options = {"filters": filters, "kernel_size": kernel, "strides": stride, "padding": "same"}
        self.add_weighted_layer("Conv2D", kernel * kernel * channels, normalized, **options)

    def add_pooling(self) -> None:
        height, width, channels = self.shape
        if min(height, width) < 2:
            raise InfeasibleConfigError(
                f"more pooling than the image has pixels ({height}x{width} left)"
            )
        self.shape = (height // 2, width // 2, channels)
        self.add_layer("MaxPooling2D")

    def add_activation(self, activation: str, normalized: bool) -> None:
        if normalized:
            self.add_layer("BatchNormalization", 4 * self.shape[-1], momentum=BATCH_NORM_MOMENTUM)
        self.add_layer("Activation", activation=activation)

    def add_dropout(self, keep_prob: float) -> None:
        if keep_prob < 1:
            self.add_layer("Dropout", rate=round(1 - keep_prob, 12))


def lay_out(params: Linear, schema: Schema) -> list[Layer]:
    """The layers from scaled inputs to logits."""
    stack = _LayerStack(params, schema.input_shape)
    stack.add_dropout(params.input_keep_prob)
    if params.input_noise > 1:
        raise InfeasibleConfigError(
            f"input_noise is {params.input_noise:g}, and Keras allows up to 1"
        )
    if params.input_noise:
        stack.add_layer("GaussianNoise", stddev=params.input_noise)
    if isinstance(params, Cnn):
        _add_blocks(stack, params)
    if isinstance(params, Mlp):
        depth = _get_depth(None, params.width, 1) if isinstance(params, Cnn) else None
        for units in _get_layer_sizes(
            "width", params.width, depth or _get_depth(params.depth, params.width)
        ):
            stack.add_dense(units, params.batch_norm)
            stack.add_activation(params.activation, params.batch_norm)
            stack.add_dropout(params.keep_prob)
    stack.add_dense(schema.outputs)
    return stack.layers


def _add_blocks(stack: _LayerStack, params: Cnn) -> None:
    if len(stack.shape) != 3:
        raise InfeasibleConfigError(
            f"cnn needs images, and these rows have the shape {stack.shape}"
        )
    depth = _get_depth(params.depth, params.filters)
    pooled = params.downsample == "max_pool"
    for filters, kernel in zip(
        _get_layer_sizes("filters", params.filters, depth, growth=2),
        _get_layer_sizes("kernel_size", params.kernel_size, depth),
        strict=True,
    ):
        # Downsampling first leaves a quarter of the work to the rest of the block.
        stack.add_convolution(filters, kernel, 1 if pooled else 2, params.batch_norm)
        if pooled:
            stack.add_pooling()
        stack.add_activation(params.activation, params.batch_norm)
        for _ in range(params.convolutions - 1):
            stack.add_convolution(filters, 3, 1, params.batch_norm)
            stack.add_activation(params.activation, params.batch_norm)


def _get_depth(depth: int | None, sizes: int | str, default: int = 2) -> int:
    return depth or (len(sizes.split("-")) if isinstance(sizes, str) else default)


def _get_layer_sizes(name: str, sizes: int | str, depth: int, growth: int = 1) -> list[int]:
    if isinstance(sizes, int):
        return [sizes * growth**layer for layer in range(depth)]
    parsed_sizes = [int(size) for size in sizes.split("-")]
    if len(parsed_sizes) != depth:
        raise InfeasibleConfigError(
            f"{name} {sizes} lists {len(parsed_sizes)} layers, but depth is {depth}"
        )
    return parsed_sizes


def _get_initializer_options(params: Linear) -> dict[str, Any]:
    def describe_initializer(class_name: str, **config: float) -> dict[str, Any]:
        return {"class_name": class_name, "config": config}

    weights = {
        "normal": describe_initializer("RandomNormal", stddev=params.weight_scale),
        "truncated_normal": describe_initializer("TruncatedNormal", stddev=params.weight_scale),
    }
    biases = {
        "normal": describe_initializer("RandomNormal", stddev=params.bias_scale),
        "constant": describe_initializer("Constant", value=params.bias_scale),
    }
    options: dict[str, Any] = {}
    if params.weight_init != "glorot_uniform":
        options["kernel_initializer"] = weights.get(params.weight_init, params.weight_init)
    if params.bias_init != "zeros":
        options["bias_initializer"] = biases[params.bias_init]
    return options
