"""`Pruner`, called directly and inside plain Optuna."""

import math

import optuna
import pytest
from optuna.trial import TrialState

from hpo.search.pruner import Pruner
from hpo.search.sampler import Sampler


def create_study(curves, direction="minimize"):
    study = optuna.create_study(direction=direction)
    for curve in curves:
        study.add_trial(optuna.create_trial(value=curve[max(curve)], intermediate_values=curve))
    return study


def find_pruned_step(study, curve, max_steps=None):
    """Report `curve` in a new trial, and return the step at which it is pruned, or None."""
    pruner, trial = Pruner(max_steps), study.ask()
    for step, value in curve.items():
        trial.report(value, step)
        if pruner.prune(study, study.get_trials(deepcopy=False)[-1]):
            return step
    return None


def create_constant_curve(value, steps=range(20)):
    return dict.fromkeys(steps, value)


@pytest.mark.parametrize(
    ("direction", "peer", "better", "worse"),
    [
        ("maximize", 200, 205, 195),
        ("minimize", 200, 195, 205),
        ("maximize", -200, -195, -205),
        ("minimize", 2e-30, 1e-30, 3e-30),
    ],
)
@pytest.mark.parametrize("max_steps", [None, 20])
def test_prunes_only_the_worse_trial(direction, peer, better, worse, max_steps):
    for value, expected in [(better, None), (peer, None), (worse, 0)]:
        study = create_study([create_constant_curve(peer)] * 5, direction)
        assert find_pruned_step(study, create_constant_curve(value), max_steps) == expected


def test_prunes_nothing_before_a_trial_is_complete():
    study = optuna.create_study()
    find_pruned_step(study, create_constant_curve(1))
    assert find_pruned_step(study, create_constant_curve(9), max_steps=20) is None


def test_never_prunes_a_trial_without_reports():
    study = create_study([create_constant_curve(1)] * 5)
    study.ask()
    assert not Pruner().prune(study, study.trials[-1])


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_prunes_a_diverged_trial_between_rungs(value):
    curve = create_constant_curve(1, range(9)) | create_constant_curve(value, range(9, 20))
    assert find_pruned_step(create_study([create_constant_curve(2)]), curve) == 11


def test_spares_a_metric_that_starts_as_nan_in_every_trial():
    curve = create_constant_curve(math.nan, range(6)) | create_constant_curve(1, range(6, 20))
    assert find_pruned_step(optuna.create_study(), curve) is None
    assert find_pruned_step(create_study([curve] * 3), curve) is None


def test_prunes_a_flat_curve_that_cannot_reach_the_leader_despite_its_rank():
    peers = [create_constant_curve(9)] * 20 + [{step: 1 + 4 / (step + 1) for step in range(20)}]
    assert find_pruned_step(create_study(peers), create_constant_curve(3)) == 3
    falling = {step: 5 - 1.4 * math.log2(step + 1) ** 0.8 for step in range(20)}
    assert find_pruned_step(create_study(peers), falling) is None


def test_a_diverged_peer_does_not_prune_a_good_trial():
    study = create_study([create_constant_curve(math.nan) | {20: 5}, create_constant_curve(2)])
    assert find_pruned_step(study, create_constant_curve(1)) is None


def test_compares_irregular_steps_by_interpolation():
    peer = {step: 1000 - step for step in range(0, 1000, 100)} | {1000: 5000}
    steps = [130, 270, 420, 777]
    for offset, expected in [(-20, None), (20, 130)]:
        curve = {step: 1000 - step + offset for step in steps}
        assert find_pruned_step(create_study([peer] * 3), curve) == expected


def test_ignores_the_first_of_a_thousand_rounds():
    peer = {step: 1 + 1 / (step + 1) for step in range(1000)}
    slow = {step: 0.5 + 4 / (step + 1) for step in range(1000)}
    assert find_pruned_step(create_study([peer] * 3), slow) is None
    assert find_pruned_step(create_study([peer]), create_constant_curve(3, range(1000))) == 15


@pytest.mark.parametrize("steps", [range(1), range(2), range(1, 3), range(4), range(1, 5)])
@pytest.mark.parametrize("is_length_known", [False, True])
def test_never_prunes_at_the_last_fold(steps, is_length_known):
    curve = create_constant_curve(1, steps)
    max_steps = len(steps) if is_length_known else None
    assert find_pruned_step(create_study([curve] * 3), curve | {steps[-1]: 9}, max_steps) is None


def test_an_infeasible_trial_prunes_no_other():
    study = create_study([create_constant_curve(5)])
    for _ in range(5):
        trial = study.ask()
        for step in range(20):
            trial.report(1, step)
        trial.set_constraint("size", 1)
        study.tell(trial, 1)
    assert find_pruned_step(study, create_constant_curve(4)) is None


@pytest.mark.parametrize("sampler_class", [Sampler, optuna.samplers.RandomSampler])
@pytest.mark.parametrize("max_steps", [None, 30])
def test_a_short_study_has_complete_and_pruned_trials(sampler_class, max_steps):
    def objective(trial):
        loss = (trial.suggest_float("x", 0, 1) - 0.8) ** 2
        for step in range(1, 31):
            trial.report(loss + 1 / step, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    study = optuna.create_study(sampler=sampler_class(seed=0), pruner=Pruner(max_steps))
    study.optimize(objective, n_trials=10)
    states = [trial.state for trial in study.trials]
    assert states[0] == TrialState.COMPLETE
    assert states.count(TrialState.PRUNED) >= 3
    assert study.best_value < 0.02


def test_rejects_bad_max_steps():
    with pytest.raises(ValueError, match=r"max_steps must be .* not 0"):
        Pruner(0)
