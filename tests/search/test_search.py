"""The search's decisions, on synthetic learning curves."""

import math
from collections import Counter

import optuna
import pytest

from hpo.errors import UsageError
from hpo.search.history import get_config_key
from tests.support.search import RATE, list_configs, summarize_best
from tests.support.simulation import SimulatedPool, compute_synthetic_accuracy


def test_it_starts_at_the_starting_points_then_follows_the_model_and_trains_longer(run):
    trials = run(trials=40).study.read_trials()
    assert [trial.origin for trial in trials[:3]] == ["start"] * 3
    assert {trial.origin for trial in trials} == {"start", "model", "longer"}
    assert len({get_config_key(trial.params) for trial in trials}) == 40
    winner = max(trials, key=lambda trial: (trial.state == "COMPLETE", trial.validation))
    assert winner.length > 2 * trials[0].length


@pytest.mark.parametrize("seed", range(3))
def test_a_cold_search_varies_every_axis_and_finds_the_best_region(run, seed):
    result = run(trials=30, cold=True, seed=seed)
    assert "start" not in {trial.origin for trial in result.trials}
    assert 0.002 < summarize_best(result)["params"]["learning_rate"] < 0.012
    for name in ("depth", "activation", "loss", "optimizer", "lr_schedule", "keep_prob"):
        assert len({params[name] for params in list_configs(result)}) > 1


def test_evidence_overrules_a_poor_starting_point(run, tmp_path):
    space = tmp_path / "mine.yaml"
    space.write_text(
        f"model: mlp\nparams:\n  {RATE}\n  epochs: 1\nstart: [{{learning_rate: 1e-4}}]"
    )
    assert 0.003 < summarize_best(run(space, trials=20))["params"]["learning_rate"] < 0.008


@pytest.mark.parametrize(
    ("sampler", "pruner"),
    [("auto", "auto"), ("tpe", "hyperband"), ("random", "halving"), ("grid", "median")],
)
def test_a_seed_gives_the_same_trials_under_any_name_and_in_two_calls(run, sampler, pruner):
    flags = {"sampler": sampler, "pruner": pruner, "seed": 7}
    whole = run(study="whole", trials=24, **flags).study.read_trials()
    run(study="halves", trials=13, **flags)
    halves = run(None, study="halves", trials=24).study.read_trials()
    assert [(trial.params, trial.curve) for trial in whole] == [
        (trial.params, trial.curve) for trial in halves
    ]
    assert {trial.state for trial in whole} == {"COMPLETE", "PRUNED"}


def test_another_seed_gives_other_trials(run):
    assert list_configs(run(study="a", trials=8, seed=1)) != list_configs(
        run(study="b", trials=8, seed=2)
    )


def test_pruner_none_trains_every_trial_to_its_end(run):
    assert {trial.state for trial in run(trials=15, pruner="none").study.read_trials()} == {
        "COMPLETE"
    }


@pytest.mark.parametrize("sampler", ["auto", "tpe", "random", "grid"])
def test_a_small_space_is_used_up_without_repeats(run, sampler):
    space = ["depth: [1, 2, 3]", "activation: [relu, tanh]", "epochs: 1"]
    result = run(space, trials=20, sampler=sampler, workers=2)
    assert len(list_configs(result)) == len(set(map(get_config_key, list_configs(result)))) == 6
    assert result.reason == "the space is used up"


def test_a_schedule_that_improves_late_is_not_pruned_for_it(run):
    def accuracy(config, done):
        late = config.params["lr_schedule"] == "one_cycle"
        return compute_synthetic_accuracy(config, done) + late * (0.01 - 0.12 * (1 - done))

    space = [RATE, "lr_schedule: [constant, one_cycle]", "epochs: 4"]
    result = run(space, SimulatedPool(accuracy), trials=40, tries="lr_schedule=constant")
    assert summarize_best(result)["params"]["lr_schedule"] == "one_cycle"


def test_configs_that_diverge_never_win_and_grow_rarer(run):
    def accuracy(config, done):
        return (
            math.nan
            if config.params["learning_rate"] > 0.01
            else compute_synthetic_accuracy(config, done)
        )

    for sampler in ("auto", "tpe"):
        flags = {"study": sampler, "sampler": sampler, "trials": 60}
        result = run([RATE, "epochs: 1"], SimulatedPool(accuracy), **flags)
        late = Counter(trial.ending for trial in result.study.read_trials()[20:])
        assert late["diverged"] < 40 / 3 * 0.75  # a third of the range diverges
        assert summarize_best(result)["params"]["learning_rate"] <= 0.01


def test_cheap_configs_are_preferred_when_size_gains_nothing(run):
    space = ["width: {low: 16, high: 4096, log: true}", RATE, "epochs: 20"]
    pool = SimulatedPool(lambda config, done: 0.9 - abs(config.params["learning_rate"] - 0.01))
    studies = [run(space, pool, trials=30, seed=seed, study=str(seed)) for seed in range(3)]
    widths = [params["width"] for study in studies for params in list_configs(study)]
    # A sampler that ignores cost would put a quarter of them, about 22, above this.
    assert sum(width > 1024 for width in widths) <= 10


def test_too_much_pooling_ends_that_trial_and_the_study_goes_on(run, tmp_path):
    space = tmp_path / "deep.yaml"
    space.write_text(f"model: cnn\nparams:\n  depth: [1, 5]\n  filters: 2\n  {RATE}")
    trials = run(space, trials=8, tries="depth=5").study.read_trials()
    assert (trials[0].state, trials[0].ending) == ("FAIL", "unfit")
    assert "more pooling than the image has pixels" in trials[0].reason
    assert sum(trial.is_counted for trial in trials) == 8


def test_more_noise_than_keras_allows_ends_that_trial_only(run):
    trials = run(["input_noise: [0.5, 2]", "epochs: 1"], trials=2).study.read_trials()
    assert {trial.params["input_noise"]: trial.ending for trial in trials} == {
        0.5: "finished",
        2: "unfit",
    }


def test_try_queues_a_config_once(run):
    queued = ["depth=3, keep_prob=0.8", "optimizer=sgd,epochs=0.5"]
    run(trials=4, tries=queued)
    trials = run(trials=6, tries=queued).study.read_trials()
    assert [trial.origin for trial in trials].count("user") == 2
    assert trials[0].params.items() >= {"depth": 3, "keep_prob": 0.8, "width": 256}.items()
    assert trials[1].length == 0.5
    assert trials[1].params["learning_rate"] >= 0.02  # SGD's range, not the starting point's rate


@pytest.mark.parametrize(
    "config", ["depth=9", "dept=2", "depth", "lr_decay=0.9", "depth=1,depth=2"]
)
def test_a_wrong_try_is_refused(run, config):
    with pytest.raises(UsageError, match="--try"):
        run(trials=1, tries=config)


def test_target_and_patience_stop_early(run):
    assert len(list_configs(run(study="a", trials=50, target=0.9))) == 1
    flat = SimulatedPool(lambda config, done: 0.5)
    assert len(list_configs(run(pool=flat, study="b", trials=50, patience=4))) == 5
    with pytest.raises(UsageError, match="such as 0"):
        run(target=98.4)


def test_max_parameters_is_checked_before_any_training(run):
    pool = SimulatedPool()
    trials = run(pool=pool, trials=12, max_parameters=12_000).study.read_trials()
    assert len(trials) == len(pool.jobs) == 12
    assert max(trial.parameters for trial in trials) <= 12_000
    with pytest.raises(UsageError, match="at most 100 parameters; the smallest had"):
        run(study="none", trials=1, max_parameters=100)


def test_every_config_lies_on_its_ranges_steps(run):
    result = run(["width: {low: 100, high: 300, step: 100}", "epochs: 1"], trials=9)
    assert sorted(params["width"] for params in list_configs(result)) == [100, 200, 300]


def test_starting_points_keep_their_own_epochs(run, tmp_path):
    space = tmp_path / "starts.yaml"
    space.write_text(f"model: mlp\nparams:\n  {RATE}\nstart: [{{epochs: 2}}, {{epochs: 51}}]")
    tried = list_configs(run(space, trials=25))
    assert [params["epochs"] for params in tried[:2]] == [2, 51]
    assert len(set(map(get_config_key, tried))) == 25


def test_a_space_takes_any_optuna_sampler_and_pruner(run):
    sampler = optuna.samplers.GridSampler({"depth": [1, 3], "width": [16, 32, 64]}, seed=0)
    pruner = optuna.pruners.ThresholdPruner(lower=0.5)
    pool = SimulatedPool(lambda config, done: config.params["width"] / 100)
    space = ["depth: {low: 1, high: 4}", "width: {low: 16, high: 64}", "epochs: 1"]
    trials = run(space, pool, trials=20, sampler=sampler, pruner=pruner).trials
    assert sorted(
        (trial.params["width"], trial.params["depth"], trial.state) for trial in trials
    ) == [
        (width, depth, "COMPLETE" if width == 64 else "PRUNED")
        for width in (16, 32, 64)
        for depth in (1, 3)
    ]


def test_a_costly_starting_point_does_not_keep_the_leader_from_training_longer(run, tmp_path):
    starts = "start: [{width: 32}, {width: 1024, depth: 4, batch_size: 32, epochs: 3x}]"
    (tmp_path / "mine.yaml").write_text(f"extends: mlp\n{starts}")
    origins = [trial.origin for trial in run(tmp_path / "mine.yaml", trials=15).study.read_trials()]
    assert origins.count("start") == 1
    assert "longer" in origins
