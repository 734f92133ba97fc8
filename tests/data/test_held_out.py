import numpy as np
import pytest

from hpo.data.memory import load_dataset_from_memory
from hpo.errors import UsageError
from hpo.settings.data import DataSource

X, Y = np.random.default_rng(0).normal(size=(300, 3)), np.arange(300) % 2


def load_parts(train, test, x=X, y=Y):
    return load_dataset_from_memory((x[train], y[train]), DataSource(), test=(x[test], y[test]))


@pytest.mark.parametrize("order", [1, -1])
def test_part_contained_in_another_is_refused(order):
    with pytest.raises(UsageError, match="data and test_data have the same rows"):
        load_parts(*(slice(300), slice(240, 300))[::order])


def test_a_few_shared_rows_are_counted():
    assert (
        "Rows that occur in both data and test_data: 7."
        in load_parts(slice(207), slice(200, 300)).notes
    )
    assert not any("both" in note for note in load_parts(slice(200), slice(200, 300)).notes)


def test_discrete_rows_may_occur_in_both_parts():
    data = load_parts(slice(200), slice(200, 300), x=X > 0)
    assert len(data.test) == 100
    assert not any("both" in note for note in data.notes)


def test_test_data_without_training_classes_is_refused():
    y = np.array([["low", "high"][index % 2] + "." * (index >= 200) for index in range(300)])
    with pytest.raises(UsageError, match=r"none of the training classes: it has 'high\.', 'low\.'"):
        load_parts(slice(200), slice(200, 300), y=y)


def test_training_rows_need_two_classes_of_their_own():
    with pytest.raises(UsageError, match="only the class 0 to learn from"):
        load_parts(slice(0, 200, 2), slice(200, 300))
