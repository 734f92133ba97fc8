"""Resuming a study, and starting one from another with --from."""

import shutil

import pytest

from hpo.errors import UsageError
from tests.support.search import RATE, list_configs, summarize_best
from tests.support.simulation import SimulatedPool, simulate_study


def test_resuming_by_name_restores_the_settings(run):
    run(study="s", trials=3, seed=5, max_parameters=50_000)
    result = run(None, study="s")
    assert (result.study.settings.seed, result.study.settings.max_parameters) == (5, 50_000)
    assert len(list_configs(result)) == 3


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"space": ["depth: [1, 2, 3]", RATE]}, "depth: was 1, 2; now 1, 2, 3"),
        ({"metric": "log_loss"}, "metric: was accuracy, now log_loss"),
        ({"data": "mnist"}, "data: its content"),
    ],
)
def test_resuming_with_another_problem_is_refused(run, change, difference):
    flags = {"space": ["depth: [1, 2]", RATE], "study": "s"}
    before = list_configs(run(**flags, trials=3))
    with pytest.raises(UsageError, match=f"(?s){difference}.*--study s-2 --from s"):
        run(**flags | change, trials=5)
    assert list_configs(run(None, study="s")) == before


def test_from_carries_the_leaders_into_an_edited_space(run):
    old = summarize_best(run([RATE, "width: {low: 32, high: 64}"], study="old", trials=25))[
        "params"
    ]
    result = run([RATE, "width: {low: 100, high: 400}"], study="new", from_study="old", trials=9)
    first = result.study.read_trials()[0]
    assert first.origin == "inherited"
    assert (first.params["learning_rate"], first.params["width"]) == (old["learning_rate"], 100)
    assert len(list_configs(result)) == 9


def test_from_keeps_the_metric_unless_the_data_is_another(run, tiny_data, tmp_path):
    run(study="old", data=tiny_data, metric="log_loss", folds=2, trials=1)
    same = run(study="same", from_study="old", task="classification", trials=1).study.record
    assert same.metric == "log_loss"
    assert "folds" not in same.settings  # --data begins the data flags afresh
    copy = shutil.copy(tiny_data, tmp_path / "other.npz")
    other = run(study="other", from_study="old", data=copy, trials=1).study.record
    assert other.metric == "accuracy"


def test_a_clusters_number_of_workers_is_not_taken_up_locally(run):
    given, stored = SimulatedPool(), SimulatedPool()
    run(pool=given, trials=1, workers=4000)
    assert run(pool=stored, trials=2).study.settings.workers == 4000
    assert (given.worker_count, stored.worker_count) == (4000, 1)


def test_from_does_not_name_a_study_after_data_that_it_lacks(run, tmp_path):
    run(study="old", trials=1)
    with pytest.raises(UsageError, match="give it a name of its own"):
        simulate_study(storage=tmp_path / "hpo.db", space="linear", from_study="old", trials=1)


def test_try_on_a_finished_study_is_run(run):
    run(study="s", trials=2)
    assert list_configs(run(None, study="s", tries="depth=4", patience=3))[2]["depth"] == 4


def test_from_needs_a_new_study(run):
    run(study="old", trials=1)
    run(study="other", trials=1)
    for target in ({}, {"study": "other"}):
        with pytest.raises(UsageError, match="--from starts a new study"):
            run(None, from_study="old", trials=2, **target)
    for total in (1, 2):
        assert len(list_configs(run(None, from_study="old", study="new", trials=total))) == total


def test_a_flag_at_odds_with_the_stored_settings_is_a_clear_error(run, tiny_data):
    run(study="s", trials=1, folds=3)
    with pytest.raises(UsageError, match="stored settings of 's'"):
        run(None, study="s", validation_data=str(tiny_data))


def test_a_study_keeps_its_space_when_a_release_changes_the_built_in_one(run):
    study = run(trials=0).study
    document = study.space.remove_parameters("adversarial").to_document()
    study.save_record(study.record.model_copy(update={"space": document}))
    resumed = list_configs(run(trials=8))
    assert len(resumed) == 8
    assert not any("adversarial" in params for params in resumed)
