"""A finished search's winner, its summary, and the models that it keeps."""

import math
from pathlib import Path

import pytest

from hpo.errors import HpoError, UsageError
from hpo.store.artifacts import get_model_name
from tests.support.search import list_configs, summarize_best
from tests.support.simulation import SimulatedPool


def test_a_new_limit_overrules_the_best_trial_and_rebuilds_the_winner(run):
    space = ["width: [10, 20, 30, 40, 50, 60]", "depth: 1", "epochs: 1"]
    run(space, trials=6, pruner="none")
    summary = summarize_best(run(space, trials=6, max_parameters=2500))
    assert summary["params"]["width"] == 10
    assert summary["model"] and summary["test"]
    assert f"Trial {summary['optuna_best_trial']} has the best single score" in summary["why"]


def test_a_new_limit_deletes_none_of_the_larger_models(run):
    directory = run(trials=6).study.artifacts.directory
    kept = set(directory.iterdir())
    run(trials=0, max_parameters=10)
    assert set(directory.iterdir()) == kept


def test_models_cannot_be_moved_into_their_own_directory(run):
    directory = run(trials=3).study.artifacts.directory
    kept = set(directory.rglob("*"))
    with pytest.raises(UsageError, match="inside the study's own directory"):
        run(trials=0, models=str(directory))
    assert set(directory.rglob("*")) == kept


def test_a_lost_refit_is_trained_again(run):
    model = Path(summarize_best(run(trials=3, refit=True))["model"])
    model.unlink()
    run(trials=3)
    assert model.exists()


def test_pareto_keeps_a_front_with_its_models_and_still_prunes(run):
    result = run(trials=40, pareto=True)
    front = summarize_best(result)["pareto"]
    assert len(front) >= 3
    for larger, smaller in zip(front, front[1:], strict=False):  # noqa: RUF007
        assert larger["validation"] > smaller["validation"]
        assert larger["parameters"] > smaller["parameters"]
    assert all(result.study.artifacts.find(get_model_name(member["trial"])) for member in front)
    assert any(trial.state == "PRUNED" for trial in result.study.read_trials())


def test_confirm_picks_by_the_mean_over_fresh_seeds(run):
    def accuracy(config, done):  # depth 1 scores well under the study's seed only
        return {1: 0.95 if config.seed == 0 else 0.90, 2: 0.94, 3: 0.8}[config.params["depth"]]

    result = run(["depth: [1, 2, 3]", "epochs: 1"], SimulatedPool(accuracy), trials=3, confirm=2)
    summary = summarize_best(result)
    assert (summary["params"]["depth"], summary["validation"]) == (2, 0.94)
    assert summary["optuna_best_trial"] == result.study.optuna.best_trial.number != summary["trial"]
    assert sorted(entry["mean"] for entry in summary["confirmed"]) == pytest.approx([0.90, 0.94])
    assert len(list_configs(result)) == 3


def test_a_refitted_model_has_a_test_score_only(run):
    pool = SimulatedPool()
    summary = summarize_best(run(pool=pool, trials=3, refit=True))
    assert [job.config.refit for job in pool.jobs] == [False, False, False, True]
    assert summary["validation"] is None
    assert summary["test"] and summary["model"].endswith("refit.keras")


def test_ties_and_edges_are_pointed_out(run):
    space = ["width: [500, 1000, 2000]", "keep_prob: 1", "epochs: 1"]
    summary = summarize_best(run(space, trials=3, pruner="none"))
    assert len(summary["ties"]) == 2
    rising = SimulatedPool(lambda config, done: config.params["width"] / 1e4)
    [advice] = summarize_best(run(space, rising, study="edge", trials=3, pruner="none"))["advice"]
    assert "width = 2000 is at the high end" in advice and "4000" in advice


def test_advice_at_the_low_end_stays_positive(run):
    falling = SimulatedPool(lambda config, done: 1 - config.params["width"] / 1e4)
    space = ["width: {low: 32, high: 232, step: 100}", "epochs: 1"]
    [advice] = summarize_best(run(space, falling, trials=3, pruner="none"))["advice"]
    assert "width = 32 is at the low end" in advice and "16" in advice


def test_only_the_best_few_models_stay_on_disk(run):
    study = run(trials=40).study
    assert len(list(study.artifacts.directory.glob("trial-*"))) == 3


def test_without_a_winner_the_first_cause_is_shown(run):
    with pytest.raises(HpoError, match="NaN"):
        run(pool=SimulatedPool(lambda config, done: math.nan), trials=50)
