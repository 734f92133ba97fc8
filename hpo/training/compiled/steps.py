"""One epoch of a compiled model's training or test steps, which are Keras' own."""

import math
import operator
from typing import Any

import keras
import tensorflow as tf

from hpo.training.compiled.graphs import StepGraph
from hpo.training.compiled.layer_kernels import use_fused_layers
from hpo.training.compiled.overrides import list_layers, override_methods
from hpo.training.compiled.row_independence import (
    are_metrics_additive,
    count_outputs,
    get_largest_activation_size,
    get_metric_container,
    has_only_additive_metrics,
    is_evaluation_row_wise,
)
from hpo.training.compiled.sources import (
    ArraySource,
    BatchSource,
    Chunk,
    get_chunk_shape,
    map_arrays,
)
from hpo.training.compiled.updates import use_fused_updates

_MAX_PENDING_VALUES = 2**20  # of predictions that wait for an update of the metrics
_VALUES_PER_ACTIVATION = 2**21  # in one merged validation batch
_MAX_EAGER_STEPS = 8  # which take about as long as one trace


class _Steps:
    """Traces a step for the batch shapes that occur, and retraces only when Keras would."""

    def __init__(self, model: keras.Model, source: BatchSource, stops_on_nan: bool = False) -> None:
        self._model = model
        self._source = source
        self._checked_loss = model.metrics[0] if stops_on_nan else None

    def _run_step(self, batch: Any) -> Any:
        raise NotImplementedError

    def _trace_graph(self, chunk: Chunk, batch_size: int | None) -> StepGraph:
        with use_fused_layers(self._model):
            return StepGraph(self._run_step, chunk, batch_size, self._checked_loss)

    def _get_graph(self, keras_function: Any, chunk: Chunk) -> StepGraph:
        # Stored on Keras' function, the graphs serve further fits and are dropped by `compile`.
        rows = map_arrays(lambda tensor: (tensor.shape[2:], tensor.dtype), chunk)
        key = repr(rows), self._checked_loss is None
        graphs = vars(keras_function).setdefault("fused_graphs", {}).setdefault(key, {})
        batch_size: int | None = get_chunk_shape(chunk)[1]
        if batch_size not in graphs and (graphs or self._should_trace_any_batch_size()):
            batch_size = None
        if batch_size not in graphs:
            graphs[batch_size] = self._trace_graph(chunk, batch_size)
        return graphs[batch_size]  # type: ignore[no-any-return]

    def _should_trace_any_batch_size(self) -> bool:
        """Keras traces the first batch size, and an undefined one when a second size occurs.

        The second trace alone is enough, except with several outputs: Keras weights the logged
        loss of each output by the static batch size. If only one size occurs, a custom layer, loss
        or metric may read it too.
        """
        model = self._model
        if self._source.has_two_batch_sizes:
            return count_outputs(model) == 1
        return is_evaluation_row_wise(model) and has_only_additive_metrics(model)


class TrainSteps(_Steps):
    def run_epoch(self) -> int:
        """Returns the number of steps."""
        model = self._model
        step_count, pending_size = 0, 0
        pending: list[Chunk] = []
        for chunk in self._source.iterate_epoch():
            if step_count == 0:
                _build_variables(model, chunk)
            if model.stop_training:  # Keras reads the flag only after a step
                chunk = _truncate_steps(chunk, 1)
            run_count, predictions = self._get_graph(model.train_function, chunk)(chunk)
            step_count += run_count
            if predictions is not None:
                pending.append(_truncate_steps((chunk[1], predictions, chunk[2]), run_count))
                pending_size += predictions.shape.num_elements()
            if pending_size > _MAX_PENDING_VALUES:
                self._update_metrics(pending)
                pending, pending_size = [], 0
            loss = self._checked_loss
            if model.stop_training or (loss is not None and not math.isfinite(loss.result())):
                break
        self._update_metrics(pending)
        return step_count

    def _trace_graph(self, chunk: Chunk, batch_size: int | None) -> StepGraph:
        with use_fused_updates(self._model):
            return super()._trace_graph(chunk, batch_size)

    def _run_step(self, batch: Any) -> Any:
        """Returns the predictions if the metrics can be updated later, for many steps at once."""
        model = self._model

        def compute_metrics(x: Any, y: Any, y_pred: Any, sample_weight: Any) -> Any:
            is_additive = are_metrics_additive(model, y, y_pred, sample_weight)
            if is_additive and y_pred.dtype == keras.config.floatx():
                return y_pred
            return keras.Model.compute_metrics(model, x, y, y_pred, sample_weight)

        with override_methods(model, compute_metrics=compute_metrics, get_metrics_result=dict):
            return model.train_step(batch)

    def _update_metrics(self, chunks: list[Chunk]) -> None:
        if not chunks:
            return

        def concatenate_rows(*tensors: tf.Tensor) -> tf.Tensor:
            return tf.concat([tf.reshape(t, (-1, *t.shape[2:])) for t in tensors], axis=0)

        arguments = map_arrays(concatenate_rows, *chunks)
        with override_methods(self._model, get_metrics_result=dict):
            self._model.compute_metrics(None, *arguments)


class TestSteps(_Steps):
    def __init__(self, model: keras.Model, source: BatchSource, epoch_count: int) -> None:
        super().__init__(model, source)
        self._epoch_count = epoch_count
        self._is_eager: bool | None = None

    def run_epoch(self) -> None:
        if self._is_eager is None:
            self._is_eager = self._merge_batches() and self._is_trace_too_slow()
        self._source.reset_position()
        for chunk in self._source.iterate_epoch():
            if self._is_eager:
                for index in range(get_chunk_shape(chunk)[0]):
                    with use_fused_layers(self._model):
                        self._run_step(map_arrays(operator.itemgetter(index), chunk))
            else:
                self._get_graph(self._model.test_function, chunk)(chunk)

    def _merge_batches(self) -> bool:
        """Enlarges the batches if that changes no result, and returns whether it did."""
        model, source = self._model, self._source
        if not isinstance(source, ArraySource) or not is_evaluation_row_wise(model):
            return False
        _, y, weights = source.arrays
        if not are_metrics_additive(model, y, model.outputs[0], weights):
            return False
        source.merge_batches(_VALUES_PER_ACTIVATION // get_largest_activation_size(model))
        return True

    def _is_trace_too_slow(self) -> bool:
        step_count = self._epoch_count * (self._source.step_count or 0)
        has_loop = any(isinstance(layer, keras.layers.RNN) for layer in list_layers(self._model))
        return step_count <= _MAX_EAGER_STEPS and not has_loop

    def _run_step(self, batch: Any) -> None:
        with override_methods(self._model, get_metrics_result=dict):
            self._model.test_step(batch)


def _truncate_steps(chunk: Chunk, step_count: int) -> Chunk:
    return map_arrays(lambda t: t if len(t) == step_count else t[:step_count], chunk)


def _build_variables(model: keras.Model, chunk: Chunk) -> None:
    """`tf.function` traces a second time if the first trace creates a variable."""
    x, y, _ = map_arrays(lambda tensor: tf.TensorSpec(tensor.shape[1:]), chunk)
    if type(model) is keras.Sequential and not model.built and isinstance(x, tf.TensorSpec):
        model.build(tuple(x.shape))
    is_built = all(layer.built for layer in list_layers(model))
    if is_built and model.trainable_weights and not model.optimizer.built:
        model.optimizer.build(model.trainable_weights)
    container = get_metric_container(model)
    if container and not container.built and count_outputs(model) == 1 and y is not None:
        container.build(y, model.outputs[0])
