import numpy as np
import pytest

from hpo.data.memory import load_dataset_from_memory
from hpo.documents import validate_document
from hpo.errors import UsageError
from hpo.settings.data import DataSource
from tests.support.samples import load_data


def load_labels(y, columns=None, **settings):
    x = np.random.default_rng(0).normal(size=(len(y), 2))
    data = (x, y) if columns is None else {"a": x[:, 0], "y": y, **columns}
    label = None if columns is None else "y"
    return load_dataset_from_memory(
        data, validate_document(DataSource, {"label": label, **settings})
    )


def test_mnist_keeps_its_split():
    data = load_data("mnist")
    rows = np.random.default_rng(0).permutation(60_000)
    [fold] = data.folds
    np.testing.assert_array_equal(fold.validation, np.sort(rows[:5000]))
    np.testing.assert_array_equal(fold.train, np.sort(rows[5000:]))
    np.testing.assert_array_equal(data.test, np.arange(60_000, 70_000))
    assert (data.x.dtype, data.schema.raw_shape, data.notes) == (np.uint8, (28, 28), ())


def test_sorted_rows_and_rare_class_are_stratified():
    data = load_labels(np.repeat([0, 1, 2], [3000, 1000, 4]))
    [fold] = data.folds
    sides = [fold.train, fold.validation, data.test]
    assert sorted(np.concatenate(sides)) == list(range(4004))
    counts = [np.bincount(data.y[rows]).tolist() for rows in sides]
    assert counts == [[1920, 640, 2], [480, 160, 1], [600, 200, 1]]


def test_small_data_is_cross_validated_without_its_test_rows():
    data = load_labels(np.repeat([0, 1], [100, 25]))
    assert [np.bincount(data.y[fold.validation]).tolist() for fold in data.folds] == [[16, 4]] * 5
    validated = np.concatenate([fold.validation for fold in data.folds])
    assert sorted([*validated, *data.test]) == list(range(125))
    for fold in data.folds:
        assert sorted([*fold.train, *fold.validation]) == sorted(validated)
    assert len(load_labels(data.y, test_share=0).test) == 0


@pytest.mark.parametrize("folds", [1, 4])
def test_a_group_stays_on_one_side(folds):
    patient = np.random.default_rng(1).integers(40, size=300)
    data = load_labels(patient % 2, {"patient": patient}, group="patient", folds=folds)
    assert [column.name for column in data.schema.columns] == ["a"]
    for fold in data.folds:
        sides = [set(patient[rows]) for rows in (fold.train, fold.validation, data.test)]
        assert sum(map(len, sides)) == 40
        assert all({group % 2 for group in side} == {0, 1} for side in sides)


def test_a_group_in_two_given_sets_is_refused():
    table = {"a": np.arange(30.0) ** 2, "y": np.arange(30) % 2, "patient": np.arange(30) // 3}
    with pytest.raises(UsageError, match="the group '0', which is on another side"):
        load_dataset_from_memory(table, DataSource(label="y", group="patient"), test=table)


@pytest.mark.parametrize("dtype", [str, "datetime64[ns]", int])
def test_the_latest_rows_validate_and_test(dtype):
    days = np.datetime64("2023-12-01") + np.random.default_rng(0).integers(60, size=300)
    data = load_labels(np.arange(300) % 2, {"day": days.astype(dtype)}, time_column="day")
    [fold] = data.folds
    assert days[fold.train].max() < days[fold.validation].min()
    assert days[fold.validation].max() < days[data.test].min()
    assert 45 <= len(data.test) <= 60


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["01/02/2024"] * 30, {"time_column": "c"}, "'01/02/2024'.*--date-format"),
        ([7] * 30, {"time_column": "c"}, "too few different times"),
        (["a", "b"] * 15, {"group": "c", "folds": 5}, "too few different groups"),
        (["a", ""] * 15, {"group": "c"}, "every row needs its group"),
        ([7] * 30, {"time_column": "c", "folds": 3}, "--folds cannot go with"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(cells, settings, message):
    with pytest.raises(UsageError, match=message):
        load_labels(np.arange(30) % 2, {"c": cells}, **settings)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([1, 2, 3], (1, 2, 3)),
        ([10.0, -1.0, 7.0], (-1, 7, 10)),
        (["dog", "cat"], ("cat", "dog")),
        ([b"dog", b"cat"], ("cat", "dog")),
        (["10", "9"], (9, 10)),
        (["007", "7"], ("007", "7")),
        ([True, False], (False, True)),
        ([[1], [2]], (1, 2)),
        (np.eye(3), (0, 1, 2)),
    ],
)
def test_classes_keep_label_values(labels, classes):
    actual = load_labels(np.concatenate([labels] * 20)).schema.classes
    assert repr(actual) == repr(classes)


def test_task_is_inferred_only_if_unambiguous():
    rng = np.random.default_rng(0)
    for amounts in (rng.normal(size=300), rng.integers(20, 350, size=300)):
        data = load_labels(amounts)
        assert data.schema.task == "regression"
        np.testing.assert_allclose(data.y, amounts, rtol=1e-6)
    ages = rng.integers(20, 60, size=1000)
    with pytest.raises(UsageError, match="--task classification or --task regression"):
        load_labels(ages)
    assert load_labels(ages, task="Classification").schema.outputs == 40
    assert load_labels(ages, task="regression").schema.outputs == 1


@pytest.mark.parametrize(("class_count", "validation_count"), [(10, 5000), (4, 10_000)])
def test_fixed_split_depends_on_class_counts(class_count, validation_count):
    x, y = np.arange(70_000.0), np.arange(70_000) % class_count
    train, test = (x[:60_000], y[:60_000]), (x[60_000:], y[60_000:])
    [fold] = load_dataset_from_memory(train, DataSource(), test=test).folds
    assert len(fold.validation) == validation_count
