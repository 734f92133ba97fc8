"""Pickling a `tf.data` pipeline as its graph, as the tf.data service sends one."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

_IGNORE_RANDOM_OPERATIONS = 1  # an `external_state_policy`
_SUBSET_OPERATIONS = ("TakeDataset", "SkipDataset", "ShardDataset", "FilterDataset")


def reduce_dataset(dataset: Any) -> tuple[Any, ...]:
    content = tf.raw_ops.DatasetToGraphV2(
        input_dataset=tf.data.experimental.to_variant(dataset),
        external_state_policy=_IGNORE_RANDOM_OPERATIONS,
    ).numpy()
    graph = tf.compat.v1.GraphDef.FromString(content)
    operations = {node.op for node in _list_nodes(graph)}
    if any("PyFunc" in operation for operation in operations):
        raise TypeError("a tf.data pipeline calls Python code")
    if any(operation.startswith("Snapshot") for operation in operations) or _has_file_cache(graph):
        raise TypeError("a tf.data pipeline writes a cache file")
    if _splits_random_order(graph):
        raise TypeError("a tf.data pipeline takes a subset of a cached or unseeded shuffle")
    return _restore_dataset, (content, dataset.element_spec, dataset.options())


def _list_nodes(graph: Any) -> Iterator[Any]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def _has_file_cache(graph: Any) -> bool:
    nodes = {node.name: node for node in graph.node}
    file_names = (nodes[node.input[1]] for node in graph.node if node.op.startswith("CacheDataset"))
    return any(map(_read_constant, file_names))


def _splits_random_order(graph: Any) -> bool:
    """Whether it takes a subset of a fixed random order, which each copy would draw anew.

    The training and the validation subset of such an order would then overlap.
    """
    nodes = {node.name: node for node in graph.node}
    is_random = is_fixed = False
    for node in graph.node:  # each follows its inputs
        if node.op == "ShuffleDatasetV3":
            if node.attr["reshuffle_each_iteration"].b:
                is_random = True
            elif not any(_read_constant(nodes[name]) for name in node.input[2:4]):  # the seeds
                is_random = is_fixed = True
        elif node.op.startswith("CacheDataset"):
            is_fixed = is_random
        elif is_fixed and node.op in _SUBSET_OPERATIONS:
            return True
    return False


def _read_constant(node: Any) -> Any:
    return tf.make_ndarray(node.attr["value"].tensor).item()


def _restore_dataset(content: bytes, element_spec: Any, options: Any) -> Any:
    variant = tf.raw_ops.DatasetFromGraph(graph_def=content)
    dataset = tf.data.experimental.from_variant(variant, element_spec).with_options(options)
    for _ in dataset.take(1):  # a resource that did not come along fails here, and not in a trial
        pass
    return dataset
