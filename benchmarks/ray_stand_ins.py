"""The real Ray driver with stand-ins for its actors, for `benchmarks.ray_scale`."""

import functools
import itertools
import pickle
import queue
import sys
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

from hpo.outcome import ModelArtifact, Outcome
from hpo.workers.protocol import Finished, Lost
from hpo.workers.proxy import HEARTBEAT_SECONDS
from hpo.workers.ray.mailbox import Mailbox
from hpo.workers.worker import create_runtime, serve_trials

TRIAL_SECONDS = 10.0
MODEL_BYTES = 1_000_000
HOST_COUNT = 2
MAX_WORKERS_PER_HOST = 256


class SleepingRuntime:
    """Sends the messages of `KerasRuntime`, and sleeps instead of training."""

    gpu_count = 0

    def load(self, payload):
        self._row_count = payload.data.metadata.train_rows

    def run_trial(self, trial, job):
        from hpo.training.checkpoints import get_checkpoints, get_final_step
        from tests.support.simulation import compute_synthetic_accuracy

        params, done = job.config.training, 0.0
        final_step, heartbeat_share = get_final_step(params), HEARTBEAT_SECONDS / TRIAL_SECONDS
        for step in [*get_checkpoints(params, self._row_count).values(), final_step]:
            while step / final_step - done > heartbeat_share:
                time.sleep(HEARTBEAT_SECONDS)
                done += heartbeat_share
                trial.send_heartbeat(done, 100_000, force=True)
            time.sleep((step / final_step - done) * TRIAL_SECONDS)
            done = step / final_step
            score = compute_synthetic_accuracy(job.config, done)
            if step < final_step:
                trial.send_heartbeat(done, 100_000, force=True)
                trial.report(score, step)
                if trial.should_prune():
                    return Outcome("pruned")
        is_saved = trial.should_save_model(score, 100_000)
        model = ModelArtifact(bytes(MODEL_BYTES), b"", score, (score, score)) if is_saved else None
        return Outcome("finished", "", score, final_step, model)

    def release_memory(self):
        pass


class ThreadChannel:
    def __init__(self):
        self.inbox = queue.SimpleQueue()
        self.mailbox = Mailbox(lambda command: self.inbox.put(pickle.loads(command)))

    def send(self, event):
        if isinstance(event, Finished):  # the host's memory is not this worker's
            event = replace(event, memory=0)
        self.mailbox.events.put(event)


class Host:
    """An actor with the methods of `WorkerActor`, for many workers that are threads."""

    def __init__(self, spec):
        self._spec = spec
        self._channels = {}
        self._lock = threading.Lock()
        self._runtime = None

    def get_node(self, worker):
        self._channels[worker] = ThreadChannel()
        return SimpleNamespace(id="", host="stand-in")

    def share(self, worker, references):
        import ray

        with self._lock:  # loading is not thread-safe, so it is done once
            if self._runtime is None:
                is_keras = self._spec.options is not None
                runtime = SleepingRuntime() if is_keras else create_runtime(self._spec)
                runtime.load(ray.get(references[0]))
                runtime.load, self._runtime = lambda _: None, runtime
        arguments = (self._channels[worker], self._runtime, None)
        threading.Thread(target=serve_trials, args=arguments, daemon=True).start()

    def deliver(self, worker, index, command):
        self._channels[worker].mailbox.deliver(index, command)

    def exchange(self, worker, index, command):
        return self._channels[worker].mailbox.exchange(index, command)

    def stop(self, worker):
        return Lost("its worker was stopped")


def run_driver(address):
    import ray

    from hpo.workers.ray import driver
    from hpo.workers.ray.actor_group import ActorGroup

    @functools.cache
    def get_host(index, spec):
        options = {"max_concurrency": 2 * MAX_WORKERS_PER_HOST, "enable_task_events": False}
        return ray.remote(Host).options(**options).remote(spec)

    workers = itertools.count()

    class StandInGroup(ActorGroup):
        def create_actor(self, gpu_share):
            worker, actor = next(workers), SimpleNamespace()
            host = get_host(worker % HOST_COUNT, self._spec)
            for name in ("get_node", "share", "deliver", "exchange", "stop"):
                remote = functools.partial(getattr(host, name).remote, worker)
                setattr(actor, name, SimpleNamespace(remote=remote))
            return actor

        def kill_actor(self, actor):
            pass

    driver.main(address, StandInGroup)


if __name__ == "__main__":
    # By its module's name, so that Ray's actors import `Host` and do not unpickle its code.
    from benchmarks import ray_stand_ins

    ray_stand_ins.run_driver(sys.argv[1])
