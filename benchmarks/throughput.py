"""Training samples per second on MNIST: hpo's workers against `model.fit`, on the same cores.

python -m benchmarks.throughput [NETWORK ...]
"""

import contextlib
import multiprocessing
import os
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

import psutil

from benchmarks.tables import format_table
from hpo.data.dataset import Dataset
from hpo.data.load import load_dataset
from hpo.machine import get_cpu_count
from hpo.objectives.keras_runtime import KerasJob, KerasPayload
from hpo.objectives.specs import get_keras_worker_spec
from hpo.settings.data import DataSource
from hpo.training.architecture import lay_out
from hpo.training.config import Config, load_config
from hpo.training.cost import estimate_cost
from hpo.training.kernels import choose_kernels
from hpo.workers.batch import Batch, BatchJob
from hpo.workers.dispatcher import Task, TaskDispatcher
from hpo.workers.local.pool import LocalPool

ROUNDS = 3
CORES = get_cpu_count()


def _network(model: str, **params: Any) -> Config:
    plain = {"learning_rate": 1e-3, "lr_schedule": "constant", "batch_size": 100}
    return Config(model=model, params=plain | params)


NETWORKS = {
    "linear": _network("linear"),
    "784-256-10": _network("mlp", depth=1),
    **{name: load_config(name) for name in ("tanh-mlp", "conv-strided", "conv-5x5")},
    "4x96 elu, RMSprop, batch 32": _network(
        "mlp", depth=4, width=96, activation="elu", optimizer="rmsprop", batch_size=32
    ),
    "2x700 gelu, batch norm, AdamW, batch 512": _network(
        "mlp", width=700, activation="gelu", batch_norm=True, keep_prob=0.8,
        optimizer="adamw", weight_decay=0.1, batch_size=512,
    ),
    "3 blocks from 8 filters, momentum, batch 64": _network(
        "cnn", depth=3, filters=8, batch_norm=True, optimizer="momentum", batch_size=64
    ),
}  # fmt: skip

_peer: dict[str, Any] = {}  # the state of a process that runs stock Keras


def _start_peer(onednn: str | None, threads: int, barrier: Any) -> None:
    os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3"} | (
        {"TF_ENABLE_ONEDNN_OPTS": onednn} if onednn else {}
    )
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    _peer.update(barrier=barrier, data=load_dataset(DataSource()))


def _fit(name: str, steps_per_call: int) -> float:
    """Samples per second within an epoch, once `fit` is traced."""
    import keras

    from benchmarks.stock import stock_arrays, stock_loss, stock_optimizer
    from hpo.training.networks import build_network

    config, data = NETWORKS[name], _peer["data"]
    params = config.training
    steps = round(0.5 / estimate_cost(params, data.metadata).step)
    steps = min(steps, data.metadata.train_rows // params.batch_size)
    steps_per_call = min(steps_per_call, steps)
    batch, steps = params.batch_size, steps // steps_per_call * steps_per_call
    x, y = stock_arrays(data, data.folds[0].train[: steps * batch])
    if _peer.get("name") != name:
        model = build_network(config, data.schema)
        optimizer = stock_optimizer(params, 100_000)
        model.compile(optimizer, stock_loss(params), steps_per_execution=steps_per_call)
        model.fit(x[: steps_per_call * batch], y[: steps_per_call * batch], batch, verbose=0)
        _peer.update(name=name, model=model)
    marks = []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: marks.append((_peer["barrier"].wait(), time.perf_counter())[1]),
        on_epoch_end=lambda *_: marks.append(time.perf_counter()),
    )
    _peer["model"].fit(x, y, batch, verbose=0, callbacks=[clock])
    return len(x) / (marks[1] - marks[0])


def _matrix_rate() -> float:
    """FLOP/s of a large float32 product."""
    import tensorflow as tf

    a = tf.random.normal((1024, 1024))
    product = tf.function(lambda x: x @ x)
    product(a)
    _peer["barrier"].wait()
    began = time.perf_counter()
    for _ in range(40):
        product(a)
    return 40 * 2 * 1024**3 / (time.perf_counter() - began)


class Peer:
    def __init__(self, processes: int, onednn: str | None) -> None:
        context = multiprocessing.get_context("spawn")
        setup = (onednn, int(onednn is not None), context.Barrier(processes))
        self._pool = ProcessPoolExecutor(processes, context, _start_peer, setup)
        self._processes = processes

    def total(self, measure: Any, *args: Any) -> float:
        runs = [self._pool.submit(measure, *args) for _ in range(self._processes)]
        return sum(run.result() for run in runs)


class TimedBatch(Batch):
    """Notes when each task reported, through the same pool and messages as a study."""

    def on_trial_progress(self, task: Task) -> None:
        self.marks[task].append((task.seconds, task.done))


def measure_hpo(
    dispatcher: TaskDispatcher, config: Config, data: Dataset, bfloat16: bool
) -> tuple[float, float]:
    """Samples per second after the first step, and the seconds until then."""
    params = config.training
    epochs = 2.0 / estimate_cost(params, data.metadata).step * params.batch_size / 60_000
    kernels = choose_kernels(config.model, images=bfloat16)
    changes = {"params": config.params | {"epochs": epochs}, "kernels": kernels}
    config = config.model_copy(update=changes)
    cost = estimate_cost(config.training, data.metadata)
    batch = TimedBatch(
        dispatcher, [BatchJob(KerasJob(config), "", cost.step, False) for _ in range(CORES)]
    )
    batch.marks = defaultdict(list)
    dispatcher.process_events(0)  # so that the wait for the peers is not counted as a pause
    list(batch.run(lambda: True))
    spans = [(marks[0], marks[-1]) for marks in batch.marks.values()]
    rate = sum((end[1] - start[1]) * epochs * 60_000 / (end[0] - start[0]) for start, end in spans)
    return rate, max(start[0] for start, _ in spans)


def flops_per_sample(config: Config, data: Dataset) -> float:
    products = [layer.multiplications for layer in lay_out(config.training, data.schema)]
    return 2 * (3 * sum(products) - next(filter(None, products)))


def measure(name: str, data: Dataset, stock: Peer, tuned: list[Peer]) -> list[str]:
    config, seen = NETWORKS[name], defaultdict(list)
    with contextlib.closing(LocalPool()) as pool:
        pool.start(CORES, get_keras_worker_spec(choose_kernels(config.model)))
        pool.share(KerasPayload(data, None))
        dispatcher = TaskDispatcher(pool, time.monotonic())
        while len(dispatcher.idle_workers) < CORES:
            dispatcher.process_events(1)
        for _ in range(ROUNDS):
            seen["fit"].append(stock.total(_fit, name, 1))
            seen["best"].append(max(peer.total(_fit, name, 50) for peer in tuned))
            seen["matrix"].append(max(peer.total(_matrix_rate) for peer in tuned))
            rate, setup = measure_hpo(dispatcher, config, data, bfloat16=False)
            seen["float32"].append(rate)
            if choose_kernels(config.model, images=True).bfloat16:
                rate, setup = measure_hpo(dispatcher, config, data, bfloat16=True)
            seen["default"].append(rate)
            seen["setup"].append(setup)
        workers = [
            child for child in psutil.Process().children() if "hpo.workers" in str(child.cmdline())
        ]
        memory = max(worker.memory_info().rss for worker in workers)
    medians = {key: statistics.median(values) for key, values in seen.items()}
    share = medians["float32"] * flops_per_sample(config, data) / medians["matrix"]
    return [
        name,
        f"{medians['default']:,.0f}",
        f"{medians['default'] / medians['fit']:.1f}x",
        f"{medians['default'] / medians['best']:.1f}x",
        f"{medians['float32'] / medians['fit']:.1f}x",
        f"{share:.0%} of {medians['matrix'] / 1e9:.0f}",
        f"{medians['setup']:.2f} s",
        f"{memory / 1e9:.2f} GB",
    ]


def main() -> None:
    data = load_dataset(DataSource())
    # All 60,000 rows train, and so few validate that checkpoints take no measurable time.
    fold = data.refit_fold()
    data = replace(data, folds=(replace(fold, validation=fold.train[:16]),))
    stock, tuned = Peer(1, None), [Peer(CORES, onednn) for onednn in "01"]
    header = [
        "network", "hpo, samples/s", "against `fit`", "against `fit` at its best",
        "in float32, against `fit`", "in float32, share of the matrix rate (GFLOP/s)",
        "set-up", "worker",
    ]  # fmt: skip
    print(
        format_table(
            header, [measure(name, data, stock, tuned) for name in sys.argv[1:] or NETWORKS]
        )
    )


if __name__ == "__main__":
    main()
