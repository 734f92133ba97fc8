"""The scheduler of a declared space under a time budget, on a simulated clock."""

import math
from pathlib import Path
from types import SimpleNamespace

import pytest

from hpo.search.declared.pruning import should_prune
from hpo.search.declared.scheduler import Scheduler
from hpo.search.history import History
from hpo.search.interface import SearchOptions, SpaceProblem
from hpo.space.reader import parse_space
from hpo.store.records import Trial

PARAMS = {"learning_rate": {"low": 1e-4, "high": 0.1, "log": True}, "batch_norm": [False, True]}
PROBLEM = SpaceProblem(
    space=parse_space({"model": "mlp", "params": PARAMS}, "test", Path()),
    fidelity="epochs",
    base_length=4,
    estimate_cost=lambda params: SimpleNamespace(total=0.2 + params["epochs"], parameters=1),
    setup_cost=0.2,
    curve_shape="schedule",
    step_range=(10, 400),
)


def search_for(seconds, seed, is_cold=True):
    """One worker. Batch normalization scores better, and takes thrice its estimated cost."""
    history = History(["minimize"], None, [])
    scheduler = Scheduler(PROBLEM, SearchOptions(seed, is_cold=is_cold, is_timed=True), history)
    left = seconds
    while proposal := scheduler.propose(left / 1.15, left / seconds):
        params, length = proposal.params, proposal.length
        trial = Trial(len(history.trials), params, proposal.origin, rung=proposal.rung)
        trial.length, trial.cost = length, proposal.total_cost
        scheduler.on_trial_start(trial)
        history.start(trial)
        trial.seconds = trial.cost * (3 if params["batch_norm"] else 1)
        trial.ending, trial.epochs_trained = "finished", length
        loss = 1 + math.log10(params["learning_rate"] / 0.01) ** 2 + (not params["batch_norm"])
        trial.validation = loss / length**0.3
        history.finish(trial)
        scheduler.on_trial_end(trial)
        left -= trial.seconds
    return history, left


@pytest.mark.parametrize("seed", range(3))
def test_short_trials_lead_to_a_long_one_that_fits_the_measured_time(seed):
    history, left = search_for(120, seed)
    winner = history.leaders[0]
    assert 0 <= left < 5
    assert history.trials[0].length < 1
    assert winner.seconds > 30
    assert winner.params["batch_norm"]
    assert 0.004 < winner.params["learning_rate"] < 0.025


def test_from_a_starting_point_the_leader_gets_the_final_trial():
    history, _ = search_for(120, 0, is_cold=False)
    final = max(history.trials, key=lambda trial: trial.seconds)
    leader = min(history.trials[: final.number], key=lambda trial: trial.validation)
    assert final.params == leader.params | {"epochs": final.length}
    assert final.length > 1.3 * leader.length


@pytest.mark.parametrize(
    ("fields", "score", "expected"),
    [
        ({}, 0.895, False),
        ({}, 0.7, True),
        ({"origin": "start"}, 0.1, False),
        ({"length": 12}, 0.1, False),
        ({"params": {"schedule": "late"}}, 0.1, False),
    ],
)
def test_a_trial_is_pruned_only_against_trials_of_its_length_and_shape(fields, score, expected):
    common = {"params": {"schedule": "early"}, "length": 4}
    peers = [
        Trial(number, ending="finished", validation=last, curve={10: first, 400: last}, **common)
        for number, (first, last) in enumerate([(0.9, 0.99), (0.92, 0.98), (0.8, 0.9)])
    ]
    trial = Trial(9, curve={10: score}, **common | fields)
    assert should_prune(trial, History(["maximize"], None, peers), PROBLEM, False) == expected
