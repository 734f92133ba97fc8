"""The loss and the optimizer that a builder has passed to `compile`."""

from typing import Any

import keras
import numpy as np

from hpo.training.adapter import Adapter


class _FunctionLoss(keras.losses.Loss):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__(name="function")
        self.call = function


class CompiledLoss(keras.losses.Loss):  # type: ignore[misc]
    """The model's loss, of `Dataset.y` and of what `Adapter.join_heads` returns."""

    def __init__(
        self,
        network: keras.Model,
        adapter: Adapter,
        task: str,
        takes_indices: bool,
        scale: float = 1.0,
    ) -> None:
        super().__init__(name="compiled")
        self._adapter, self._takes_indices, self._scale = adapter, takes_indices, scale
        self._outputs_logits = task != "regression" and not adapter.outputs_probabilities
        has_several_heads = len(adapter.head_order) > 1
        weights = network.get_compile_config()["loss_weights"] if has_several_heads else None
        self._losses = self._list_by_head(network, network.loss, None)
        self._head_weights = self._list_by_head(network, weights or 1.0, 1.0)

    def __call__(self, y: Any, outputs: Any, sample_weight: Any = None) -> Any:
        adapter, widths = self._adapter, self._adapter.head_widths
        if not self._takes_indices:
            if adapter.has_exclusive_classes and not adapter.is_binary:
                y = keras.ops.one_hot(keras.ops.cast(y, "int32"), sum(widths))
            y = keras.ops.reshape(y, (-1, sum(widths)))
        targets, heads = [y], [outputs]
        if widths[1:]:
            bounds = np.cumsum(widths[:-1]).tolist()
            targets, heads = keras.ops.split(y, bounds, 1), keras.ops.split(outputs, bounds, 1)
        terms = zip(self._losses, self._head_weights, targets, heads, strict=True)
        return self._scale * sum(
            weight * self._compute_term(keras.losses.get(loss), target, head, sample_weight)
            for loss, weight, target, head in terms
            if loss is not None
        )

    def _list_by_head(self, network: keras.Model, value: Any, default: Any) -> list[Any]:
        if isinstance(value, dict):
            names = sorted(value)
            if isinstance(network, keras.Function):
                is_dict = isinstance(network.output, dict)
                names = sorted(network.output) if is_dict else network.output_names
            if unknown := value.keys() - set(names):
                raise ValueError(f"compile names {sorted(unknown)}, but the outputs are {names}")
            value = [value.get(name, default) for name in names]
        is_list = isinstance(value, list | tuple)
        return [value[index] if is_list else value for index in self._adapter.head_order]

    def _compute_term(self, loss: Any, y: Any, outputs: Any, sample_weight: Any) -> Any:
        name = getattr(loss, "__name__", type(loss).__name__).lower()
        is_cross_entropy = loss.__module__.startswith("keras") and "crossentropy" in name
        loss = loss if isinstance(loss, keras.losses.Loss) else _FunctionLoss(loss)
        takes_probabilities = is_cross_entropy and not loss.get_config().get("from_logits")
        if takes_probabilities and self._outputs_logits:
            outputs = keras.activations.get("sigmoid" if "binary" in name else "softmax")(outputs)
        return keras.ops.mean(loss(y, outputs, sample_weight))


def override_optimizer(optimizer: keras.Optimizer, values: dict[str, float]) -> None:
    """Sets hpo's parameters `momentum`, `beta_2` and `weight_decay` in an unbuilt optimizer."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    for name, value in values.items():
        attribute = "beta_1" if name == "momentum" and hasattr(optimizer, "beta_1") else name
        if not hasattr(optimizer, attribute):
            raise ValueError(f"the space sets {name}, but {type(optimizer).__name__} has none")
        setattr(optimizer, attribute, value)
