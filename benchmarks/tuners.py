"""One interface to the tuners that are compared on stored curves. All of them minimize."""

from datetime import datetime

import optuna
from optuna.distributions import FloatDistribution, IntDistribution

from benchmarks.search_comparison import create_study

type Space = dict[str, FloatDistribution | IntDistribution]


class OptunaTuner:
    def __init__(self, method: str, space: Space, seed: int, max_steps: int) -> None:
        self._study = create_study(method, seed, max_steps)
        self._space, self._max_steps = space, max_steps

    def start_trial(self) -> dict[str, float]:
        self._trial = self._study.ask(self._space)
        return self._trial.params

    def report_step(self, step: int, error: float, cost: float) -> bool:
        """Return whether the trial has ended."""
        self._trial.set_user_attr("cost", cost)
        self._trial.report(error, step)
        if step == self._max_steps:
            self._study.tell(self._trial, error)
        elif self._trial.should_prune():
            self._study.tell(self._trial, state=optuna.trial.TrialState.PRUNED)
        else:
            return False
        return True


class SyneTuner:
    """Syne Tune's ASHA with conformal quantile regression, at its defaults."""

    def __init__(self, space: Space, seed: int, max_steps: int) -> None:
        from syne_tune import config_space
        from syne_tune.optimizer.baselines import ASHACQR

        domains = {}
        for name, domain in space.items():
            kind = "randint" if isinstance(domain, IntDistribution) else "uniform"
            create_domain = getattr(config_space, f"log{kind}" if domain.log else kind)
            domains[name] = create_domain(domain.low, domain.high)
        self._scheduler = ASHACQR(domains, "error", "step", max_steps, random_seed=seed)
        self._space, self._trial_count = space, 0

    def start_trial(self) -> dict[str, float]:
        from syne_tune.backend.trial_status import Trial

        self._trial = Trial(self._trial_count, self._scheduler.suggest().config, datetime.now())
        self._trial_count += 1
        self._scheduler.on_trial_add(self._trial)
        return {name: self._trial.config[name] for name in self._space}

    def report_step(self, step: int, error: float, cost: float) -> bool:
        return (
            self._scheduler.on_trial_result(self._trial, {"step": step, "error": error}) == "STOP"
        )


def create_tuner(method: str, space: Space, seed: int, max_steps: int) -> OptunaTuner | SyneTuner:
    if method == "syne-tune":
        return SyneTuner(space, seed, max_steps)
    return OptunaTuner(method, space, seed, max_steps)
