"""Variants of a saved model that share its weights, with some of hpo's own operations replaced."""

from collections.abc import Callable, Mapping
from typing import Any

import keras

# Gets an operation and its arguments. Returns the outputs that replace its own, or None.
type Replacement = Callable[[Any, tuple[Any, ...]], Any]


def rewrite_model(
    model: keras.Model, replace_operation: Replacement, dtypes: Mapping[str, str]
) -> keras.Model:
    """Descends into nested models, except for the trained networks, which may be the user's.

    `dtypes` maps the types of inputs to those that replace them.
    """

    def call_operation(operation: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(operation, keras.Function) and not operation.name.startswith("network_"):
            return rewrite_model(operation, replace_operation, dtypes)(*args, **kwargs)
        outputs = replace_operation(operation, args)
        return operation(*args, **kwargs) if outputs is None else outputs

    # Loading does not advance Keras' counters, so new operations could repeat the loaded names.
    for operation in model.operations:
        if not isinstance(operation, keras.Layer):
            operation.name = f"loaded_{operation.name}"
    inputs = keras.tree.map_structure(
        lambda x: keras.Input(batch_shape=x.shape, dtype=dtypes.get(x.dtype, x.dtype), name=x.name),
        model.input,
    )
    return keras.models.clone_model(
        model,
        inputs,
        clone_function=lambda operation: operation,
        call_function=call_operation,
    )


def select_fold(model: keras.Model, fold_index: int, fold_count: int) -> keras.Model:
    """The model without the networks of other folds, which trained on this fold's rows."""

    def replace_stack(operation: Any, args: tuple[Any, ...]) -> Any:
        if isinstance(operation, keras.layers.Average):  # as format 1 joined its folds
            return args[0][fold_index]
        is_fold_stack = type(operation).__name__ == "Stack" and len(args[0]) == fold_count
        return keras.ops.stack([args[0][fold_index]]) if is_fold_stack else None

    return rewrite_model(model, replace_stack, {}) if fold_count > 1 else model
