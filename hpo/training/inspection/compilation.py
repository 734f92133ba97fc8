"""Which of a network's compile arguments apply, and how its loss takes the labels."""

from collections.abc import Collection
from typing import Any

import keras
import numpy as np

from hpo.data.dataset import Dataset, Scaling
from hpo.space.parameters import LOSS_PARAMETERS, OPTIMIZER_PARAMETERS
from hpo.training.adapter import Adapter
from hpo.training.compile_arguments import CompiledLoss

_SAMPLE_ROWS = 64


def uses_compiled_loss(network: keras.Model, unused_names: Collection[str]) -> bool:
    """`unused_names` are the config's parameters that the builder leaves to hpo."""
    return bool(network.compiled and network.loss and not set(LOSS_PARAMETERS) & set(unused_names))


def list_optimizer_overrides(
    network: keras.Model, unused_names: Collection[str]
) -> tuple[str, ...] | None:
    """As `ModelInterface.optimizer_overrides`."""
    if not network.compiled or network.optimizer is None or "optimizer" in unused_names:
        return None
    return tuple(name for name in OPTIMIZER_PARAMETERS if name in unused_names)


def inspect_loss(
    network: keras.Model, adapter: Adapter, data: Dataset, scaling: Scaling
) -> dict[str, Any]:
    """The fields `compiled_loss` and `loss_scale` of a `ModelInterface`."""
    if data.schema.task == "regression":
        loss = CompiledLoss(network, adapter, data.schema.task, takes_indices=False)
        return {"compiled_loss": "vectors", "loss_scale": _compute_loss_scale(loss, data, scaling)}
    if adapter.has_exclusive_classes and not adapter.is_binary:
        # More rows than classes, so that indices cannot broadcast where vectors are expected.
        count = data.schema.outputs
        y, outputs = np.arange(count + 1) % count, np.full((count + 1, count), 1 / count, "float32")
        try:
            CompiledLoss(network, adapter, data.schema.task, takes_indices=True)(y, outputs)
        except Exception:  # if it takes no vectors either, training reports that error
            return {"compiled_loss": "vectors"}
        return {"compiled_loss": "indices"}
    return {"compiled_loss": "vectors"}


def _compute_loss_scale(loss: CompiledLoss, data: Dataset, scaling: Scaling) -> float:
    """The loss of an error of 1, over that of an error of 1 in the network's scaled output.

    For the squared error, this gives the loss of standardized targets.
    """
    y = data.y[data.folds[0].train[:_SAMPLE_ROWS]].reshape(-1, data.schema.outputs)
    at_0, at_1, at_spread = (
        float(loss(y, keras.ops.convert_to_tensor(y + error, "float32")))
        for error in (0, 1, scaling.target_spread)
    )
    with np.errstate(all="ignore"):
        scale = np.float64(at_1 - at_0) / (at_spread - at_0)
    return float(scale) if np.isfinite(scale) and scale > 0 else 1.0
