import math
import random
from dataclasses import replace

import numpy as np
import pytest

from hpo.report.importance.estimate import estimate_importance
from hpo.report.importance.ranks import estimate_final_ranks
from hpo.store.database import Store
from hpo.store.records import Trial
from tests.support.planted import PROBLEMS, estimate_planted_importances, run_planted_study
from tests.support.report_page import read_cells, show_studies

SCALES = dict.fromkeys(("x", "y", "z"), "linear")


def create_trials(count, compute_loss):
    rng = random.Random(0)
    configs = ({name: rng.random() for name in SCALES} for _ in range(count))
    return [
        Trial(number, params, ending="finished", validation=compute_loss(**params))
        for number, params in enumerate(configs)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_noise_under_an_adaptive_search_has_no_importances(seed):
    for importance in estimate_planted_importances("noise", [22, 23, 24, 50], seed):
        assert importance.summarize()["params"] == {}
        assert importance.format_message().startswith("Cannot tell yet")


@pytest.mark.parametrize("problem", ["two effects", "interaction", "conditional"])
def test_planted_effects_are_found_and_one_more_trial_changes_little(problem):
    planted = PROBLEMS[problem].names
    before, after = estimate_planted_importances(problem, [69, 70], seed=0)
    assert {planted[0]} <= set(after.list_detected()) <= set(planted)
    assert sum(after.shares[name].mean for name in planted) > 0.85
    for name, share in after.shares.items():
        assert share.mean == pytest.approx(before.shares[name].mean, abs=0.08)


def test_the_shares_are_those_of_the_variance_and_their_intervals_narrow():
    trials = create_trials(400, lambda x, y, z: 1.5 * x + y)
    few, many = (estimate_importance(trials[:n], SCALES, "maximize").shares for n in (30, 400))
    assert many["x"].mean == pytest.approx(2.25 / 3.25, abs=0.04)
    assert [share.verdict for share in many.values()] == ["matters", "matters", "little effect"]
    assert few["x"].low < 2.25 / 3.25 < few["x"].high
    assert many["x"].high - many["x"].low < (few["x"].high - few["x"].low) / 2


def test_longer_training_is_not_credited_to_the_parameter_that_it_went_with():
    rng, trials = random.Random(1), create_trials(120, lambda x, y, z: 0)
    for trial in trials:
        trial.length = 27 if trial.params["x"] + rng.gauss(0, 0.2) > 0.5 else 3
        trial.validation = trial.params["y"] - math.log(trial.length) + rng.gauss(0, 0.1)
    assert estimate_importance(trials, SCALES, "minimize").list_detected() == ["y"]


def test_a_repeat_at_another_length_is_not_more_evidence():
    trials = create_trials(10, lambda x, y, z: x)
    repeats = [replace(trial, length=length) for length in (1, 3, 9) for trial in trials]
    assert estimate_importance(repeats, SCALES, "minimize").trial_count == 10


def test_a_pruned_trial_is_ranked_among_the_trials_at_its_step():
    trials = [
        Trial(0, {}, ending="finished", validation=0.99, curve={1: 0.6, 9: 0.99}),
        Trial(1, {}, ending="finished", validation=0.80, curve={1: 0.4, 9: 0.80}),
        Trial(2, {}, ending="pruned", validation=0.5, curve={1: 0.5}),
        Trial(3, {}, ending="pruned", validation=0.3, curve={1: 0.3}),
        Trial(4, {}, ending="diverged", validation=0.7, curve={1: 0.7}),
    ]
    ranks = estimate_final_ranks(trials, 0, "maximize", np.zeros(5))
    assert ranks.argsort().tolist() == [0, 2, 1, 3, 4]


@pytest.mark.parametrize("changes", [{"validation": math.inf}, {"ending": "pruned"}])
def test_trials_that_cannot_be_ordered_have_no_importances(changes):
    trials = [replace(trial, **changes) for trial in create_trials(12, lambda x, y, z: x)]
    assert estimate_importance(trials, SCALES, "minimize").shares == {}


def test_the_command_and_the_page_show_the_same_figures(hpo, page, tmp_path):
    database = tmp_path / "planted.db"
    run_planted_study("no noise", 30, seed=0, storage=f"sqlite:///{database}")
    printed = hpo("importance", "--storage", database).stdout.splitlines()
    shares = hpo.json("importance", "--storage", database)["params"]
    with Store(str(database)) as store:
        show_studies(page, tmp_path, store.open("planted"))
    rows = read_cells(page, "importances")
    assert [line.split() for line in printed[1:]] == [" ".join(row).split() for row in rows]
    assert [row[:2] for row in rows[1:]] == [[name, f"{shares[name]:.0%}"] for name in shares]
    assert (rows[1][0], rows[1][3]) == ("x", "matters")
    assert sum(shares.values()) == pytest.approx(1, abs=1e-3)
    bar, scale = (page.locator(name).first.bounding_box() for name in (".bar i", ".bar div"))
    assert bar["width"] / scale["width"] == pytest.approx(shares["x"], abs=0.01)
