import numpy as np
import pandas as pd
import pytest

from hpo.errors import UsageError
from hpo.store.database import Store
from tests.support.simulation import simulate_study


@pytest.fixture
def create_study(tmp_path, storage):
    """Creates or resumes a study of 4,000 rows without training, and returns it as stored."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 3)), columns=[*"aby"])
    frame.assign(part=rng.integers(3, size=4000)).to_csv(tmp_path / "t.csv", index=False)

    def run_study(name, **flags):
        flags = {"data": tmp_path / "t.csv", "label": "y", "trials": 0} | flags
        study = simulate_study(storage=storage, **flags).study
        assert study.name == name
        return study

    return run_study


def test_table_gets_tabular_and_folds_that_a_resume_keeps(create_study):
    for flags in ({}, {"study": "tabular-t", "time": 4}):
        study = create_study("tabular-t", **flags)
        assert (study.space.model, study.settings.space) == ("tabular", "tabular")
        assert study.record.data.folds == study.settings.folds == 5


def test_own_validation_rows_are_kept(create_study):
    assert create_study("tabular-t", split_column="part").record.data.folds == 1


def test_study_from_the_earlier_default_resumes_by_name(create_study, storage):
    create_study("mlp-t", space="mlp")
    with Store(str(storage)) as store, store.lock_study("mlp-t"):
        study = store.open("mlp-t")
        settings = {key: value for key, value in study.record.settings.items() if key != "space"}
        study.save_record(study.record.model_copy(update={"settings": settings}))
    study = create_study("mlp-t", study="mlp-t")
    assert (study.space.model, study.settings.space, study.record.data.folds) == ("mlp", "mlp", 1)


def test_images_are_refused(storage, tiny_data):
    with pytest.raises(UsageError, match="tabular needs a table"):
        simulate_study(space="tabular", data=tiny_data, storage=storage, trials=0)
