"""Running a fixed list of jobs to their end, without pruning."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from hpo.outcome import Outcome
from hpo.workers.dispatcher import Task, TaskDispatcher, get_heartbeat_timeout
from hpo.workers.protocol import Call, TrialRequest


@dataclass(frozen=True, eq=False)
class BatchJob:
    job: Any
    label: str
    step_cost: float | None
    save_model: bool


class Batch:
    """A `TaskListener`."""

    def __init__(self, dispatcher: TaskDispatcher, jobs: Iterable[BatchJob]) -> None:
        self._dispatcher = dispatcher
        self._waiting = deque(jobs)
        self._running: dict[Task, BatchJob] = {}
        self._lost: set[BatchJob] = set()
        self._results: deque[tuple[BatchJob, Outcome]] = deque()

    def run(self, should_continue: Callable[[], bool]) -> Iterator[tuple[BatchJob, Outcome]]:
        """Each job's outcome as it arrives."""
        while (self._waiting or self._running) and should_continue():
            while self._waiting and self._dispatcher.idle_workers:
                job = self._waiting.popleft()
                timeout = get_heartbeat_timeout(job.step_cost, job in self._lost)
                task = Task(TrialRequest(-1, job.job), self, job.label, None, timeout)
                self._running[task] = job
                self._dispatcher.assign(task)
            self._dispatcher.process_events(0.1)
            while self._results:
                yield self._results.popleft()

    def on_trial_call(self, task: Task, call: Call) -> None:
        """`should_prune` gets None, and so is false."""
        if call.name == "report":
            task.score = call.args[0]

    def on_trial_progress(self, task: Task) -> None:
        return None

    def should_save_model(self, task: Task, validation: float | None) -> bool:
        return self._running[task].save_model

    def on_trial_end(self, task: Task, outcome: Outcome) -> None:
        job = self._running.pop(task)
        if outcome.ending == "interrupted":
            self._waiting.append(job)
        elif outcome.ending == "lost" and job not in self._lost:
            self._lost.add(job)
            self._waiting.append(job)
        else:
            self._results.append((job, outcome))
