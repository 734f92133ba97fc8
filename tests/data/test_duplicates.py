import itertools

import numpy as np
import pytest

from hpo.data.memory import load_dataset_from_memory
from hpo.errors import UsageError
from hpo.settings.data import DataSource

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(300, 4)), RNG.integers(2, size=300)
ORIGINALS = RNG.permutation(np.tile(np.arange(300), 3))


def load_copies(columns=None, x=X, **settings):
    table = dict(enumerate(x[ORIGINALS].T)) | (columns or {})
    return load_dataset_from_memory((table, Y[ORIGINALS]), DataSource(**settings))


def assert_disjoint_sides(data, keys):
    for fold in data.folds:
        sides = [set(keys[rows]) for rows in (fold.train, fold.validation, data.test)]
        assert all(sides)
        assert not any(first & second for first, second in itertools.combinations(sides, 2))


@pytest.mark.parametrize("folds", [1, 5])
@pytest.mark.parametrize("x", [X, RNG.integers(2, size=(300, 30)), X + 1.7e9])
def test_copies_stay_on_one_side_despite_row_ids(folds, x):
    data = load_copies({"id": np.arange(900)}, x, folds=folds)
    assert_disjoint_sides(data, ORIGINALS)
    assert (len(data.test), len(data.refit_fold().train)) == (180, 720)
    assert data.y[data.test].mean() == pytest.approx(Y.mean(), abs=0.01)


def test_copies_in_other_groups_are_left_out():
    patients = np.random.default_rng(1).integers(30, size=900)
    data = load_copies({"patient": patients}, group="patient")
    assert_disjoint_sides(data, ORIGINALS)
    assert_disjoint_sides(data, patients)
    refit_rows = data.refit_fold().train
    assert set(ORIGINALS[refit_rows]) ^ set(ORIGINALS[data.test]) == set(range(300))
    excluded_count = 900 - len(refit_rows) - len(data.test)
    assert (
        f"Rows left out as copies of a row with another 'patient': {excluded_count}." in data.notes
    )


@pytest.mark.parametrize(("days", "row_count"), [(np.arange(900), 300), (ORIGINALS, 900)])
def test_time_order_holds_with_copies(days, row_count):
    data = load_copies({"day": days}, time_column="day")
    assert_disjoint_sides(data, ORIGINALS)
    [fold] = data.folds
    assert days[fold.train].max() < days[fold.validation].min()
    assert days[fold.validation].max() < days[data.test].min()
    assert len(fold.train) + len(fold.validation) + len(data.test) == row_count


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("settings", [{}, {"time_column": "day"}, {"group": "day"}])
def test_few_distinct_rows_occur_on_every_side(noise, settings):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(1000, 4))
    y = x[:, 0] ^ x[:, 1] ^ (rng.random(1000) < noise)
    table = dict(enumerate(x.T)) | ({"day": np.arange(1000)} if settings else {})
    data = load_dataset_from_memory((table, y), DataSource(**settings))
    assert (len(data.test), len(data.refit_fold().train)) == (200, 800)
    assert len(np.unique(x[data.test], axis=0)) == 16
    assert y[data.test].mean() == pytest.approx(y.mean(), abs=0.05)


def test_dominant_row_is_spread_over_the_sides():
    x = np.concatenate([X, np.zeros((200, 4))])
    data = load_dataset_from_memory((x, np.append(Y, [0] * 200)), DataSource())
    assert 30 <= (data.test >= 300).sum() <= 50


@pytest.mark.parametrize("role", ["validation", "test"])
@pytest.mark.parametrize("new_count", [0, 40])
def test_held_out_data_inside_duplicated_training_data_is_refused(role, new_count):
    x = X[:100].copy()
    x[:new_count] += 1
    with pytest.raises(UsageError, match=rf"same rows \({100 - new_count} of 100"):
        load_dataset_from_memory((X[ORIGINALS], Y[ORIGINALS]), DataSource(), **{role: (x, Y[:100])})


@pytest.mark.parametrize(("test_share", "test_count"), [(None, 0), (0.1, 20)])
def test_own_validation_data_draws_test_rows_only_on_request(test_share, test_count):
    source = DataSource(test_share=test_share)
    data = load_dataset_from_memory((X[:200], Y[:200]), source, validation=(X[200:], Y[200:]))
    assert (len(data.test), len(data.folds[0].train)) == (test_count, 200 - test_count)
