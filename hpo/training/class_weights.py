"""The weight of each class in the training loss."""

import numpy as np

from hpo.data.dataset import Array


def compute_class_weights(class_weight: str, labels: Array, class_count: int) -> Array:
    """1 for `none`; for `balanced`, inversely proportional to the class's count in `labels`."""
    if class_weight == "none":
        return np.ones(class_count, np.float32)
    counts = np.bincount(labels, minlength=class_count)
    return np.asarray(len(labels) / (np.count_nonzero(counts) * np.maximum(counts, 1)), np.float32)
