"""Reads the results of a simulated study."""

from hpo.report.summary import summarize_winner
from hpo.study.winner import find_winner

RATE = "learning_rate: {low: 1e-4, high: 1e-1, log: true}"


def list_configs(result):
    return [trial.params for trial in result.study.read_trials()]


def summarize_best(result):
    trials = result.study.read_trials()
    return summarize_winner(result.study, trials, find_winner(result.study, trials))
