"""`Sampler` inside plain Optuna."""

import math
import pickle

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState

from hpo.search.pruner import Pruner
from hpo.search.sampler import Sampler

UNIT = FloatDistribution(0, 1)


def run_study(objective, trial_count, seed=0, **options):
    study = optuna.create_study(sampler=Sampler(seed), **options)
    study.optimize(objective, n_trials=trial_count, catch=ArithmeticError)
    return study


def evaluate_bowl(trial):
    return (trial.suggest_float("x", 0, 1) - 0.2) ** 2 + (trial.suggest_float("y", 0, 1) - 0.7) ** 2


def evaluate_mixed(trial):
    kind = trial.suggest_categorical("kind", ["linear", None, "tree"])
    loss = abs(math.log10(trial.suggest_float("rate", 1e-6, 1, log=True)) + 2)
    if kind == "tree":
        loss += abs(trial.suggest_int("depth", 1, 64, log=True) - 16) / 16
    else:
        loss += 1 + trial.suggest_float("penalty", 0, 1, step=0.25)
    for step in range(4):
        trial.report(loss + 1 / (step + 1), step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


def get_values(study, name, start=0):
    return np.array([trial.params[name] for trial in study.trials[start:]])


@pytest.mark.parametrize(
    ("direction", "scale", "offset"),
    [("minimize", 1, 0), ("maximize", -1e12, 5e12), ("minimize", 1e-200, -1e-200)],
)
def test_finds_the_optimum_at_any_sign_and_scale(direction, scale, offset):
    study = run_study(lambda trial: scale * evaluate_bowl(trial) + offset, 25, direction=direction)
    assert study.best_params == pytest.approx({"x": 0.2, "y": 0.7}, abs=0.02)


def test_finds_the_best_branch_of_a_conditional_space():
    study = run_study(evaluate_mixed, 45, pruner=Pruner())
    assert study.best_params["kind"] == "tree"
    assert study.best_value < 0.2


def test_a_resumed_study_equals_an_uninterrupted_one(tmp_path):
    expected = run_study(evaluate_mixed, 20, pruner=Pruner())
    options = {"storage": f"sqlite:///{tmp_path}/study.db", "study_name": "s"}
    for trial_count in (3, 14, 3):
        study = run_study(
            evaluate_mixed, trial_count, pruner=Pruner(), load_if_exists=True, **options
        )
    assert [(t.params, t.state) for t in study.trials] == [
        (t.params, t.state) for t in expected.trials
    ]
    assert run_study(evaluate_mixed, 2, seed=1).trials[1].params != expected.trials[1].params


def test_a_reused_or_pickled_sampler_equals_a_new_one():
    sampler = run_study(evaluate_mixed, 8).sampler
    for reused in (pickle.loads(pickle.dumps(sampler)), sampler):
        study = optuna.create_study(sampler=reused)
        study.optimize(evaluate_bowl, n_trials=10)
        assert study.trials[-1].params == run_study(evaluate_bowl, 10).trials[-1].params


@pytest.mark.parametrize("unit", ["attribute", "steps"])
@pytest.mark.parametrize("cheap_end", [0, 1])
def test_prefers_the_cheaper_of_equally_good_configs(unit, cheap_end):
    def objective(trial):
        loss = evaluate_bowl(trial)
        cost = 50 ** abs(trial.suggest_float("size", 0, 1) - cheap_end)
        if unit == "attribute":
            trial.set_user_attr("cost", cost * 1e-3)
        else:
            for step in range(round(cost)):
                trial.report(loss, step)
        return loss

    sizes = get_values(run_study(objective, 20), "size", start=8)
    # For a cost-blind sampler, the means of the two values of `cheap_end` add up to 1.
    assert np.abs(sizes - cheap_end).mean() < 0.3


def test_learns_from_pruned_trials_alone():
    def objective(trial):
        trial.report(evaluate_bowl(trial), 0)
        raise optuna.TrialPruned

    assert min(trial.value for trial in run_study(objective, 25).trials) < 0.002


@pytest.mark.filterwarnings("ignore:The value nan")
@pytest.mark.parametrize("failure", ["exception", "nan", "inf", "nan report", "late exception"])
def test_avoids_a_region_that_fails(failure):
    def objective(trial):
        loss = evaluate_bowl(trial)
        if trial.params["x"] < 0.6:
            return loss
        if failure == "late exception":
            trial.report(-1, 0)
        if failure.endswith("exception"):
            raise ArithmeticError
        if failure == "nan report":
            trial.report(math.nan, 0)
            raise optuna.TrialPruned
        return float(failure)

    study = run_study(objective, 30)
    assert (get_values(study, "x", start=10) >= 0.6).sum() <= 3
    assert study.best_value < 0.01


@pytest.mark.parametrize("mode", ["sequential", "pending"])
def test_exhausts_a_finite_conditional_space_before_any_repeat(mode):
    def objective(trial):
        layer_count = trial.suggest_int("layers", 1, 2)
        sizes = [trial.suggest_int(f"size{index}", 2, 6, step=2) for index in range(layer_count)]
        return sum(sizes) + trial.suggest_categorical("bias", [0, 1])

    study = optuna.create_study(sampler=Sampler(0))
    if mode == "pending":
        for _ in range(24):
            objective(study.ask())
    else:
        study.optimize(objective, n_trials=24)
    assert len({str(trial.params) for trial in study.trials}) == 24
    study.optimize(objective, n_trials=1)
    assert study.trials[-1].state == TrialState.COMPLETE


def test_threads_share_a_sampler_and_a_pruner():
    study = optuna.create_study(sampler=Sampler(0), pruner=Pruner())
    study.optimize(evaluate_mixed, n_trials=20, n_jobs=4)
    assert {trial.state for trial in study.trials} <= {TrialState.COMPLETE, TrialState.PRUNED}
    assert len(set(get_values(study, "rate")[:5])) == 5


def test_pending_trials_spread_out():
    study = run_study(evaluate_bowl, 6)
    points = np.array([[*study.ask({"x": UNIT, "y": UNIT}).params.values()] for _ in range(4)])
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert distances[np.triu_indices(4, 1)].min() > 0.03


def test_follows_a_range_that_changes():
    study = run_study(evaluate_bowl, 12)
    study.optimize(
        lambda trial: (
            (trial.suggest_float("x", 0.5, 2) - 0.2) ** 2
            + (trial.suggest_float("y", 0, trial.params["x"] + 1) - 0.7) ** 2
        ),
        n_trials=10,
    )
    assert get_values(study, "x", start=12).min() >= 0.5
    assert min(trial.value for trial in study.trials[12:]) < 0.1


def test_an_enqueued_trial_is_evidence():
    def objective(trial):
        x = np.array([trial.suggest_float(name, 0, 1) for name in "abcd"])
        return -math.exp(-30 * ((x - 0.15) ** 2).sum())

    study = optuna.create_study(sampler=Sampler(0))
    study.enqueue_trial(dict.fromkeys("abcd", 0.2))
    study.enqueue_trial({"b": 0.9})
    study.optimize(objective, n_trials=30)
    assert study.trials[1].params["b"] == 0.9
    assert study.best_value < study.trials[0].value - 0.1


def test_finds_the_optimum_under_a_constraint():
    def objective(trial):
        loss = evaluate_bowl(trial)
        trial.set_constraint("x at least 0.8", 0.8 - trial.params["x"])
        return loss

    study = run_study(objective, 30)
    assert study.best_params == pytest.approx({"x": 0.8, "y": 0.7}, abs=0.05)


def test_covers_the_pareto_front_of_two_objectives():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", -1, 3)
        return x + y**2, -100 * ((1 - x) ** 2 + y**2)

    study = run_study(objective, 35, directions=["minimize", "maximize"])
    front = [trial.params["x"] for trial in study.best_trials if abs(trial.params["y"]) < 0.15]
    assert np.histogram(front, bins=4, range=(0, 1))[0].min() >= 1


def test_tries_every_choice_in_30_trials():
    def objective(trial):
        return sum(trial.suggest_categorical(name, range(8)) for name in "abcd")

    study = run_study(objective, 30)
    assert [len(set(get_values(study, name))) for name in "abcd"] == [8] * 4


def test_learns_from_all_brackets_of_hyperband():
    options = {"pruner": optuna.pruners.HyperbandPruner(1, 27), "study_name": "s"}

    def objective(trial):
        loss = evaluate_bowl(trial)
        trial.report(loss, 0)
        trial.should_prune()
        return loss

    assert run_study(objective, 12, **options).best_params == run_study(objective, 12).best_params


def test_improves_on_a_history_too_long_for_the_model():
    study = optuna.create_study(sampler=Sampler(0))
    for x, y in np.random.default_rng(0).random((500, 2)):
        params = {"x": x, "y": y}
        value = evaluate_bowl(optuna.trial.FixedTrial(params))
        study.add_trial(
            optuna.create_trial(params=params, distributions={"x": UNIT, "y": UNIT}, value=value)
        )
    study.optimize(evaluate_bowl, n_trials=5)
    assert study.best_trial.number >= 500


def test_rejects_a_bad_seed():
    with pytest.raises(ValueError, match=r"seed must be .* not -1"):
        Sampler(-1)
