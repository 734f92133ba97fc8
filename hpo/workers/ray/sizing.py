"""How many workers a cluster gets, and what each requests from Ray."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hpo.workers.resources import WORKER_BYTES, WORKERS_PER_GPU

CPUS_PER_WORKER = 1

type Resources = Mapping[str, float]  # one node's, by Ray's names


@dataclass(frozen=True)
class PoolSize:
    worker_count: int
    gpu_share: float = 0.0  # of one GPU, for each worker


def compute_pool_size(
    nodes: Sequence[Resources], requested_count: int | None, max_workers: int | None
) -> PoolSize:
    """If the cluster has GPUs, every worker is on one.

    Workers that do not fit wait in Ray's queue, which is also what makes an autoscaler add nodes.
    """
    gpu_count = _count_gpu_slots(nodes, 1)
    default_count = _count_gpu_slots(nodes, WORKERS_PER_GPU) or sum(map(_count_slots, nodes))
    count = requested_count or default_count or 1
    count = count if max_workers is None else min(count, max_workers)
    if not (gpu_count and count):
        return PoolSize(count)
    if not requested_count and count > gpu_count:
        count -= count % gpu_count  # the same number on each
    # Ray fills one GPU before the next, so the shares are as large as can be. It counts in 1/10000.
    return PoolSize(count, 10_000 // math.ceil(count / gpu_count) / 10_000)


def _count_gpu_slots(nodes: Sequence[Resources], workers_per_gpu: int) -> int:
    return sum(min(workers_per_gpu * int(node.get("GPU", 0)), _count_slots(node)) for node in nodes)


def _count_slots(node: Resources) -> int:
    return int(min(node.get("CPU", 0) // CPUS_PER_WORKER, node.get("memory", 0) // WORKER_BYTES))
