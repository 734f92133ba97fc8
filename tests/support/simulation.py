"""Studies on synthetic learning curves: the real search and store, without TensorFlow."""

import math
import random

from hpo.outcome import ModelArtifact, Outcome
from hpo.runner import RunRequest, run_study
from hpo.settings.study import read_settings
from hpo.training.checkpoints import get_checkpoints, get_final_step
from hpo.training.cost import estimate_cost
from hpo.workers.protocol import Call, Finished, Progress, Ready, Reply, Scored, TrialRequest


def compute_synthetic_accuracy(config, done):
    """Best at a rate of 0.005, wide and long; NaN would mean that it diverged."""
    params = config.training
    error = 0.02 + 0.03 * math.log10(params.peak_rate / 0.005) ** 2
    error += 1 / int(getattr(params, "width", 100)) + 0.02 / math.sqrt(params.epochs)
    noise = random.Random(f"{config.seed}{sorted(config.params.items())}").uniform(0, 0.002)
    return max(0.1, 1 - error - noise - 0.05 * (1 - done))


class SimulatedPool:
    """A `Pool` whose workers answer at once."""

    def __init__(self, accuracy=compute_synthetic_accuracy):
        self.accuracy = accuracy
        self.jobs = []
        self._events = []
        self._runs = {}
        self._replaced = set()

    def start(self, worker_count, spec, max_workers=None):
        self.worker_count = worker_count or 1

    def share(self, payload):
        self._data = payload.data.metadata
        self._events = [(str(number), Ready()) for number in range(1, self.worker_count + 1)]

    def poll(self, timeout):
        events, self._events = self._events, []
        return events

    def send(self, worker, message):
        if worker in self._replaced:
            return
        if isinstance(message, TrialRequest):
            self.jobs.append(message.job)
            self._runs[worker] = self._train(message.job.config)
            self._events += [(worker, event) for event in next(self._runs[worker])]
        elif isinstance(message, Reply):
            self._events += [(worker, event) for event in self._runs[worker].send(message.value)]

    def replace(self, worker):
        if worker in self._replaced:
            return ""
        self._replaced.add(worker)
        self._events = [(name, event) for name, event in self._events if name != worker]
        self._events.append((worker + "'", Ready()))
        return ""

    def close(self):
        pass

    def _train(self, config):
        """Yields the events up to each one that needs a reply."""
        final_step = get_final_step(config.training)
        size = estimate_cost(config.training, self._data).parameters or 1000
        for step in get_checkpoints(config.training, self._data.train_rows).values():
            score = self.accuracy(config, step / final_step)
            if math.isnan(score):
                yield [Finished(Outcome("diverged", "the loss became NaN or infinite"))]
            report = Call("report", (score, step), is_blocking=False)
            if (yield [Progress(step / final_step, size), report, Call("should_prune")]):
                yield [Finished(Outcome("pruned", "it was behind the leaders"))]
        score = self.accuracy(config, 1)
        validation = None if config.refit else score
        interval = (score - 0.003, score + 0.003)
        artifact = ModelArtifact(repr(config).encode(), b"", score - 0.001, interval)
        artifact = artifact if (yield [Scored(validation, size)]) else None
        yield [Finished(Outcome("finished", "", validation, final_step, artifact))]


def simulate_study(pool=None, **flags):
    """Runs or resumes a study with these flags, and returns its `RunResult`."""
    flags |= {
        key: str(flags[key]) for key in flags.keys() & {"space", "data", "storage"} if flags[key]
    }
    components = {
        key: flags.pop(key)
        for key in ("sampler", "pruner")
        if not isinstance(flags.get(key, ""), str)
    }
    return run_study(RunRequest(read_settings(flags), **components), pool or SimulatedPool())
