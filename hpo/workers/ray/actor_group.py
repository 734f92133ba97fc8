"""A run's actors, kept at the number that fits the cluster as nodes join and leave."""

import functools
import itertools
import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hpo.workers.protocol import Lost, WorkerSpec
from hpo.workers.ray.actor import NodeInfo, RunInfo, WorkerActor
from hpo.workers.ray.mailbox import WorkerState
from hpo.workers.ray.messages import DriverMessage, LastOutput, Note
from hpo.workers.ray.sizing import CPUS_PER_WORKER, Resources, compute_pool_size
from hpo.workers.resources import WORKER_BYTES

_WAIT_NOTE_SECONDS = 20.0
_STOP_TIMEOUT_SECONDS = 2.0
# The worker process exits when its actor does. Killed by Ray, it would leave its files behind.
_ACTOR_ENVIRONMENT = {"RAY_kill_child_processes_on_worker_exit": "false"}
_RemoteActor: Any = ray.remote(WorkerActor)
_probe_node: Any = ray.remote(num_cpus=0, max_retries=0)(lambda: None)


@dataclass(eq=False)
class _Worker:
    name: str
    actor: Any
    has_gpu: bool
    node: NodeInfo | None = None  # once Ray has scheduled it
    is_ready: bool = False
    has_failed: bool = False
    is_receiving: bool = False  # an `exchange` call is pending
    command_count: int = 0


class ActorGroup:
    """Not thread-safe: the results of Ray's threads return to its own through `schedule`."""

    def __init__(
        self,
        run: RunInfo,
        emit: Callable[[DriverMessage], None],
        schedule: Callable[[Callable[[], None]], None],
    ) -> None:
        self._run = run
        self._emit = emit
        self._schedule = schedule
        self._workers: dict[str, _Worker] = {}
        self._names = map(str, itertools.count(1))
        self._nodes: Sequence[Resources] = ()
        self._spec: WorkerSpec | None = None
        self._requested_count: int | None = None
        self._max_workers: int | None = 0
        self._payload: Any = None
        self._wait_start_time = time.monotonic()
        self._has_noted_wait = False

    def start(self, worker_count: int | None, spec: WorkerSpec, max_workers: int | None) -> None:
        if spec != self._spec:
            for worker in list(self._workers.values()):
                self._evict(worker, "its worker was restarted")
        self._spec, self._requested_count, self._max_workers = spec, worker_count, max_workers
        self.resize()

    def share(self, payload: Any) -> None:
        self._payload = ray.put(payload)
        for worker in self._workers.values():
            self._send_payload(worker)

    def send(self, name: str, command: bytes) -> None:
        if (worker := self._workers.get(name)) and not worker.has_failed:
            if worker.is_receiving:
                worker.actor.deliver.remote(worker.command_count, command)
            else:
                self._exchange(worker, command)
            worker.command_count += 1

    def replace(self, name: str) -> None:
        """The next `resize` starts another worker."""
        if (worker := self._workers.pop(name, None)) is None:
            self._emit(LastOutput(name, ""))
            return

        def on_stopped(future: Future[Lost]) -> None:
            self._emit(LastOutput(name, "" if future.exception() else future.result().output))
            self.kill_actor(worker.actor)

        self._add_callback(worker.actor.stop.remote(), on_stopped)

    def stop_workers(self) -> None:
        """From any thread. A worker that holds the GIL would not notice its actor's exit."""
        calls = [worker.actor.stop.remote() for worker in [*self._workers.values()] if worker.node]
        if calls:
            ray.wait(calls, num_returns=len(calls), timeout=_STOP_TIMEOUT_SECONDS)

    def update_nodes(self, nodes: Sequence[Resources]) -> None:
        """Called periodically."""
        self._nodes = nodes
        self.resize()
        scheduled = [worker for worker in self._workers.values() if worker.node]
        for worker in scheduled:
            if not (worker.is_receiving or worker.has_failed):  # an idle one may die too
                self._exchange(worker)
        if scheduled or not self._workers:
            self._wait_start_time = time.monotonic()
        elif time.monotonic() - self._wait_start_time > _WAIT_NOTE_SECONDS:
            self._note_wait()

    def resize(self) -> None:
        if not self._nodes:
            return
        size = compute_pool_size(self._nodes, self._requested_count, self._max_workers)
        has_gpu = size.gpu_share > 0
        for worker in list(self._workers.values()):
            if worker.has_gpu != has_gpu and not worker.has_failed:
                self._evict(worker, "the cluster's GPUs changed")
        # A ready worker stays: if its node is the one that left, Ray is about to report that.
        starting = [worker for worker in self._workers.values() if not worker.is_ready]
        starting.sort(key=lambda worker: worker.node is None)
        while starting and len(self._workers) > size.worker_count:
            self._remove(starting.pop())
        while len(self._workers) < size.worker_count:
            worker = _Worker(next(self._names), self.create_actor(size.gpu_share), has_gpu)
            self._workers[worker.name] = worker
            self._await_result(worker, worker.actor.get_node.remote(), self._on_scheduled)

    def create_actor(self, gpu_share: float) -> Any:
        return _RemoteActor.options(
            num_cpus=CPUS_PER_WORKER,
            num_gpus=gpu_share,
            memory=WORKER_BYTES,
            max_concurrency=3,  # `exchange`, `share` or `deliver`, and `stop`
            scheduling_strategy="SPREAD",
            runtime_env={"env_vars": _ACTOR_ENVIRONMENT},
            enable_task_events=False,
        ).remote(self._spec, self._run)

    def kill_actor(self, actor: Any) -> None:
        ray.kill(actor)

    def _on_scheduled(self, worker: _Worker, node: NodeInfo) -> None:
        worker.node = node
        self._send_payload(worker)
        self._exchange(worker)

    def _send_payload(self, worker: _Worker) -> None:
        if worker.node and self._payload is not None:
            self._await_result(worker, worker.actor.share.remote([self._payload]), lambda *_: None)

    def _exchange(self, worker: _Worker, command: bytes | None = None) -> None:
        worker.is_receiving = True
        call = worker.actor.exchange.remote(worker.command_count, command)
        self._await_result(worker, call, self._on_events)

    def _on_events(self, worker: _Worker, result: tuple[bytes, WorkerState]) -> None:
        events, state = result
        self._emit((worker.name, events))
        if state == "exited":
            self._await_result(worker, worker.actor.stop.remote(), self._on_lost)
            return
        worker.is_ready = True
        if state == "running":
            self._exchange(worker)
        else:  # one call will carry both the next command and the events that follow it
            worker.is_receiving = False

    def _await_result(
        self, worker: _Worker, call: Any, on_result: Callable[[_Worker, Any], None]
    ) -> None:
        def on_done(future: Future[Any]) -> None:
            if worker.name not in self._workers or worker.has_failed:
                return
            if (error := future.exception()) is None:
                on_result(worker, future.result())
            elif not worker.node and "node has died" in str(error):
                self._remove(worker)
            else:
                self._on_lost(worker, Lost(_describe_failure(error)))

        self._add_callback(call, on_done)

    def _add_callback(self, call: Any, on_done: Callable[[Future[Any]], None]) -> None:
        call.future().add_done_callback(
            lambda future: self._schedule(functools.partial(on_done, future))
        )

    def _on_lost(self, worker: _Worker, lost: Lost) -> None:
        """A worker's death looks the same as the start of its node's, so the node is probed."""
        worker.has_failed = True

        def on_probed(probe: Future[None] | None) -> None:
            if worker.name not in self._workers:
                return
            if worker.node and probe and probe.exception():
                self._evict(worker, f"its node {worker.node.host} died")
            else:
                self._remove(worker)
                self._emit((worker.name, pickle.dumps([lost])))

        if worker.node:
            strategy = NodeAffinitySchedulingStrategy(worker.node.id, soft=False)
            self._add_callback(
                _probe_node.options(scheduling_strategy=strategy).remote(), on_probed
            )
        else:
            on_probed(None)

    def _evict(self, worker: _Worker, reason: str) -> None:
        """Removes a worker whose trial is not the cause, and will run again."""
        self._remove(worker)
        if worker.is_ready:
            self._emit((worker.name, pickle.dumps([Lost(reason, blameless=True)])))

    def _remove(self, worker: _Worker) -> None:
        del self._workers[worker.name]
        self.kill_actor(worker.actor)

    def _note_wait(self) -> None:
        if not self._has_noted_wait:
            self._has_noted_wait = True
            needs = f"Each needs a free CPU and {WORKER_BYTES / 1e9:.1f} GB of memory."
            self._emit(Note(f"Waiting for the Ray cluster to start a worker. {needs}"))


def _describe_failure(error: BaseException) -> str:
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return "its worker was killed by Ray, as the node ran out of memory"
    if "Traceback" in str(error) or isinstance(error, ray.exceptions.RayTaskError):
        return f"its worker failed on Ray ({str(error).strip().splitlines()[-1]})"
    return "its worker died"
