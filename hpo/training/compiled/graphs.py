"""A step function repeated over a chunk inside one graph, traced and run with little overhead."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from hpo.training.compiled.sources import Chunk, list_arrays, map_arrays

_DEFAULT_EXECUTOR = ""
_SEQUENTIAL_EXECUTOR = "SINGLE_THREADED_EXECUTOR"  # less overhead for each operation
# The sequential executor can wait forever for these operations: they call a function
# asynchronously, on a thread that it may occupy itself.
_ASYNCHRONOUS_CALLS = ("If", "Case", "For", "Call", "Dataset", "MapDefun")


class StepGraph:
    """Calls `step` on each batch of a chunk.

    Args:
        step: A function of one batch. If it returns a tensor of floats, the graph collects them.
        chunk: An example, which gives the structure, the types and the shape of a row.
        batch_size: None for a graph that accepts any.
        loss: If given, the loop ends after the step that makes its result infinite or NaN.
    """

    def __init__(
        self,
        step: Callable[[Any], Any],
        chunk: Chunk,
        batch_size: int | None,
        loss: keras.Metric | None = None,
    ) -> None:
        specs = map_arrays(
            lambda tensor: tf.TensorSpec((None, batch_size, *tensor.shape[2:]), tensor.dtype), chunk
        )
        function = tf.function(functools.partial(_run_loop, step, loss), autograph=False)
        self._function = function.get_concrete_function(specs)
        is_asynchronous = _has_asynchronous_calls(self._function.graph)
        self._executor = _DEFAULT_EXECUTOR if is_asynchronous else _SEQUENTIAL_EXECUTOR

    def __call__(self, chunk: Chunk) -> tuple[int, tf.Tensor | None]:
        """The number of steps that ran, and their stacked outputs."""
        with _disable_grappler(), tf.experimental.function_executor_type(self._executor):
            step_count, outputs = self._function(chunk)
        return int(step_count), outputs


def _run_loop(step: Callable[[Any], Any], loss: keras.Metric | None, chunk: Chunk) -> Any:
    step_count = tf.shape(list_arrays(chunk)[0])[0]
    has_output = False

    def should_continue(index: tf.Tensor, _: tf.TensorArray) -> tf.Tensor:
        has_steps = index < step_count
        return has_steps if loss is None else has_steps & tf.math.is_finite(loss.result())

    def run_iteration(index: tf.Tensor, outputs: tf.TensorArray) -> tuple[Any, ...]:
        nonlocal has_output
        # A call of a `tf.function` in `step` would keep the executor under which it was traced.
        with tf.experimental.function_executor_type(_DEFAULT_EXECUTOR):
            output = step(map_arrays(lambda tensor: tf.gather(tensor, index), chunk))
        has_output = tf.is_tensor(output)
        return index + 1, outputs.write(index, output) if has_output else outputs

    # Traced under this executor, the loop stays one operation, which either executor can run.
    with tf.experimental.function_executor_type(_SEQUENTIAL_EXECUTOR):
        index, outputs = tf.while_loop(
            should_continue, run_iteration, (0, tf.TensorArray(keras.config.floatx(), step_count))
        )
    return index, outputs.stack() if has_output else None


def _has_asynchronous_calls(graph: tf.Graph) -> bool:
    definition = graph.as_graph_def()
    nodes = itertools.chain(definition.node, *(f.node_def for f in definition.library.function))
    return any(node.op.endswith(_ASYNCHRONOUS_CALLS) for node in nodes)


@contextlib.contextmanager
def _disable_grappler() -> Iterator[None]:
    """Its passes over the graph take longer than they save on a short fit."""
    optimizer = tf.config.optimizer
    was_disabled = optimizer.get_experimental_options().get("disable_meta_optimizer", False)
    optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        optimizer.set_experimental_options({"disable_meta_optimizer": was_disabled})
