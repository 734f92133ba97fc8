"""SIGKILL at random moments, of workers and of the coordinator, on one study.

    python -m benchmarks.soak [--kills 100] [--workers 2] [--seed 0] [--objective FILE.py:NAME]

After each kill it checks that no finished trial has changed, that the database is sound, and that
the winner's model opens and scores what was recorded. At the end the study must reach its exact
budget. Exits with 1 at the first fault.
"""

import argparse
import contextlib
import os
import random
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from hpo.data.load import MNIST
from hpo.store.database import Store
from hpo.store.records import Trial
from hpo.study.winner import find_winner
from hpo.training.kernels import choose_kernels
from hpo.training.runtime import start_tensorflow

SPACE = """\
model: mlp
params:
  depth: 1
  width: {low: 8, high: 64}
  learning_rate: {low: 1e-3, high: 3e-2, log: true}
  batch_size: 64
  epochs: {low: 1, high: 6}
"""
TIMEOUT_SECONDS = 300


def require(condition: object, fault: str) -> None:
    if not condition:
        sys.exit(f"FAULT: {fault}")


def wait_until(condition: Callable[[], object], fault: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        require(time.monotonic() < deadline, fault)
        time.sleep(0.05)


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Soak:
    def __init__(self, directory: Path, workers: int, objective: str | None) -> None:
        self.objective = objective
        self.directory, self.workers = directory, workers
        self.database, self.log = directory / "hpo.db", directory / "log.txt"
        self.finished: dict[int, tuple[object, ...]] = {}
        self.scores: dict[bytes, float] = {}  # by the model file's content
        self.run: psutil.Popen | None = None
        with np.load(MNIST) as mnist:
            x, y = mnist["x_train"][:2500, ::2, ::2], mnist["y_train"][:2500]
        self.x, self.y = x[2000:], y[2000:]
        np.savez(
            directory / "digits.npz",
            x_train=x[:2000],
            y_train=y[:2000],
            x_test=self.x,
            y_test=self.y,
        )
        (directory / "space.yaml").write_text(SPACE)
        (directory / "temporary").mkdir()

    def start(self, trials: int) -> psutil.Popen:
        command = [sys.executable, "-m", "hpo", "run"]
        own_training = ["--space=space.yaml", "--data=digits.npz"]
        command += (
            [f"--objective={Path(self.objective).resolve()}"] if self.objective else own_training
        )
        command += [f"--trials={trials}", f"--workers={self.workers}", f"--storage={self.database}"]
        environment = os.environ | {"TMPDIR": str(self.directory / "temporary")}
        with self.log.open("a") as log:
            self.run = psutil.Popen(
                command, cwd=self.directory, env=environment, stdout=log, stderr=log
            )
        return self.run

    def read_reported_trials(self) -> set[int]:
        """The trials that a run has shown as finished."""
        lines = (line.split() for line in self.log.read_text().splitlines())
        return {int(words[1]) for words in lines if words[2:3] in (["COMPLETE"], ["PRUNED"])}

    def wait_for_trial(self, run: psutil.Popen) -> None:
        before = self.read_reported_trials()
        wait_until(
            lambda: self.read_reported_trials() != before or not is_alive(run), "no trial ends"
        )

    def check(self) -> list[Trial]:
        reported = self.read_reported_trials()
        if self.database.exists():
            with contextlib.closing(sqlite3.connect(self.database, timeout=60)) as connection:
                integrity = connection.execute("PRAGMA integrity_check").fetchall()
            require(integrity == [("ok",)], f"integrity_check says {integrity}")
        with Store(str(self.database)) as store:
            if not store.list_names():
                require(not reported, "the study is gone")
                return []
            study = store.open()
            trials = study.read_trials()
            now = {
                trial.number: (trial.state, trial.validation, trial.params)
                for trial in trials
                if trial.is_counted
            }
            require(reported <= now.keys(), "a trial that was shown as finished is not stored")
            require(
                all(now.get(number) == record for number, record in self.finished.items()),
                "a trial has changed",
            )
            self.finished = now
            winner = find_winner(study, trials)
            if winner and self.objective:
                best = study.optuna.best_trial
                require(best.value == winner.validation, "plain Optuna has another best value")
            elif winner:
                require(winner.model, "the winner's model is missing or damaged")
                score = self.compute_score(winner.model)
                recorded = winner.trial.test
                require(abs(score - recorded) < 1e-9, f"the model scores {score}, not {recorded}")
        return trials

    def compute_score(self, path: Path) -> float:
        import keras

        if (content := path.read_bytes()) not in self.scores:
            probabilities = np.asarray(keras.saving.load_model(path)(self.x))
            self.scores[content] = float(np.mean(probabilities.argmax(axis=1) == self.y))
        return self.scores[content]

    def kill(self, rng: random.Random) -> str:
        """Three times in four it waits for a trial to end; the other kills come during start-up."""
        run = self.run or self.start(10**6)
        if is_searching := rng.random() < 0.75:
            self.wait_for_trial(run)
        time.sleep(rng.uniform(0, 0.5 if is_searching else 2))
        require(is_alive(run), f"the run ended by itself:\n{self.log.read_text()[-1000:]}")
        workers = [child for child in run.children() if is_alive(child)]
        if workers and rng.random() < 0.5:
            rng.choice(workers).kill()
            return "a worker"
        run.kill()
        run.wait()
        self.run = None
        wait_until(lambda: not any(map(is_alive, workers)), "a worker outlives its coordinator")
        return "the coordinator"

    def finish(self) -> list[Trial]:
        if self.run:
            self.run.terminate()
            self.run.wait()
        budget = sum(trial.is_counted for trial in self.check()) + 10
        require(
            self.start(budget).wait() == 0, f"the last run failed:\n{self.log.read_text()[-1000:]}"
        )
        trials = self.check()
        require(len(self.finished) == budget, f"{len(self.finished)} trials, not {budget}")
        require(all(trial.ending for trial in trials), "a trial is still RUNNING")
        require("Traceback" not in self.log.read_text(), "a run showed a traceback")
        return trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--objective", help="FILE.py:FUNCTION to minimize, in place of a space")
    options = parser.parse_args()
    start_tensorflow(choose_kernels("mlp"))
    rng, targets = random.Random(options.seed), Counter[str]()
    with tempfile.TemporaryDirectory() as directory:
        soak = Soak(Path(directory), options.workers, options.objective)
        try:
            for number in range(1, options.kills + 1):
                targets[target := soak.kill(rng)] += 1
                soak.check()
                print(f"kill {number}: {target}; {len(soak.finished)} trials", file=sys.stderr)
            trials = soak.finish()
        finally:
            if soak.run and is_alive(soak.run):
                soak.run.terminate()
                soak.run.wait()
        rows = {f"SIGKILLs of {target}": count for target, count in sorted(targets.items())} | {
            "finished trials, none lost or changed": len(soak.finished),
            "trials cut off": sum(trial.ending in ("lost", "interrupted") for trial in trials),
            "winning models that scored as recorded": len(soak.scores),
            "scratch directories left": len(list((soak.directory / "temporary").iterdir())),
        }
    print("| | count |\n|---|---|", *(f"| {k} | {v} |" for k, v in rows.items()), sep="\n")


if __name__ == "__main__":
    main()
