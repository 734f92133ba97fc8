"""Large studies of made-up trials, written straight into Optuna's tables."""

import json
import random
from collections import defaultdict
from datetime import datetime, timedelta

import sqlalchemy
from optuna.distributions import FloatDistribution, distribution_to_json

from hpo.space.distributions import get_distributions
from hpo.store.database import Store
from hpo.store.records import Trial
from hpo.store.translation import build_attributes
from hpo.training.checkpoints import get_checkpoints, get_final_step
from hpo.training.config import Config
from hpo.training.kernels import Kernels
from tests.support.simulation import compute_synthetic_accuracy, simulate_study

WORKERS = 8


def generate_trials(space, count):
    rng, free = random.Random(0), [datetime(2026, 1, 1)] * WORKERS
    for number in range(count):
        params = space.build_config(lambda _, domain: domain.get_value(rng.random()))
        params.setdefault("epochs", rng.choice([4.0, 4.0, 12.0]))
        config = Config(model=space.model, params=params)
        end = get_final_step(config.training)
        marks = [*get_checkpoints(config.training, 55_000).values(), end]
        marks = marks if rng.random() < 0.3 else marks[: rng.randint(1, 4)]
        curve = {mark: compute_synthetic_accuracy(config, mark / end) for mark in marks}
        worker, seconds = free.index(min(free)), marks[-1] / 100 * rng.uniform(0.5, 2)
        started, free[worker] = free[worker], free[worker] + timedelta(seconds=seconds)
        yield Trial(
            number, params, "model", str(worker + 1), kernels=Kernels(onednn=False).model_dump(),
            cost=seconds,
            parameters=800 * params["width"] * params["depth"],
            ending="finished" if marks[-1] == end else "pruned",
            validation=curve[marks[-1]], curve=curve, epochs_trained=marks[-1] / 100,
            seconds=round(seconds, 3), started=started, ended=free[worker],
        )  # fmt: skip


def create_large_study(storage, count, study="large", **flags):
    """Adds a study on the space mlp to an SQLite file."""
    simulate_study(space="mlp", study=study, trials=0, storage=storage, **flags)
    rows = defaultdict(list)
    with Store(str(storage)) as store:
        space, study_id = store.open(study).space, store.storage.get_study_id_from_name(study)
        with store.get_engine().connect() as connection:
            last_id = connection.exec_driver_sql("SELECT max(trial_id) FROM trials").scalar() or 0
        known = {"epochs": FloatDistribution(1e-9, 1e5, log=True)} | get_distributions(space)
        described = {name: distribution_to_json(known[name]) for name in known}
        for trial in generate_trials(space, count):
            own = {"trial_id": last_id + trial.number + 1}
            times = {"datetime_start": trial.started, "datetime_complete": trial.ended}
            rows["trials"].append(
                dict(own, number=trial.number, study_id=study_id, state=trial.state, **times)
            )
            rows["trial_values"].append(
                dict(own, objective=0, value=trial.validation, value_type="FINITE")
            )
            for name, value in trial.params.items():
                stored = known[name].to_internal_repr(value)
                rows["trial_params"].append(
                    dict(
                        own, param_name=name, param_value=stored, distribution_json=described[name]
                    )
                )
            for step, score in trial.curve.items():
                rows["trial_intermediate_values"].append(
                    dict(own, step=step, intermediate_value=score, intermediate_value_type="FINITE")
                )
            for key, value in build_attributes(trial).items():
                rows["trial_user_attributes"].append(
                    dict(own, key=key, value_json=json.dumps(value))
                )
        with store.get_engine().begin() as connection:
            for name, content in rows.items():
                table = sqlalchemy.Table(name, sqlalchemy.MetaData(), autoload_with=connection)
                connection.execute(table.insert(), content)
