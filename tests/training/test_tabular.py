import math

import numpy as np
import pandas as pd
import pytest

from hpo.data import columns
from hpo.data.memory import load_dataset_from_memory
from hpo.settings.data import DataSource
from hpo.space.parameters import Tabular
from hpo.training.cost import estimate_tabular_cost
from hpo.training.tabular import layout
from hpo.training.tabular.preprocessing import fit_preprocessing

ROW_COUNT = 1200
SMALL = {"width": 32, "epochs": 8, "batch_size": 64, "learning_rate": 0.01}


def load_frame(frame, **settings):
    return load_dataset_from_memory(frame, DataSource(label="y", **{"folds": 2} | settings))


@pytest.fixture(scope="module")
def sales():
    """A log-normal target that depends on a step, a missing value, a weekday and 70 categories."""
    rng = np.random.default_rng(0)
    size, shop = rng.lognormal(size=ROW_COUNT), rng.integers(70, size=ROW_COUNT)
    days = pd.to_datetime(rng.integers(18000, 18400, ROW_COUNT), unit="D")
    has_age = rng.random(ROW_COUNT) < 0.7
    signal = 1.0 * (size > 1) + has_age + shop % 2 + (days.day_of_week > 4)
    return pd.DataFrame({
        "size": size,
        "age": np.where(has_age, rng.normal(size=ROW_COUNT), np.nan),
        "shop": [f"shop {index}" for index in shop],
        "day": days.strftime("%Y-%m-%d"),
        "y": np.exp(signal + 0.3 * rng.normal(size=ROW_COUNT)),
    })  # fmt: skip


def test_features_are_scaled_numbers_bins_indicators_and_categories():
    rows = {"a": [0, 1, 2, 3, 4] * 8 + [None] * 10, "c": [*"uuuuv"] * 10, "y": np.arange(50) / 7}
    data = load_frame(pd.DataFrame(rows), test_share=0)
    encoder = fit_preprocessing(Tabular(bins=2), data).encoder
    x = np.float32([[1, 0, 1, 0], [1e30, 0, 0, 1], [np.nan, 1, 0, 0]])
    # The quartiles of `a` are 1, 2 and 3; its bins are 0 to 2 and 2 to 4, with means 0.7 and 0.3.
    expected = [
        [-0.5 / math.sqrt(1 + 0.25 / 9), -0.2, -0.3, -0.2, 0, 0.2, -0.2],
        [3, 0.3, 0.7, -0.2, 0, -0.8, 0.8],
        [0, 0, 0, 0.8, 1, -0.8, -0.2],
    ]
    np.testing.assert_allclose(encoder.encode_rows(np, x), expected, atol=1e-6)


@pytest.mark.parametrize("frequency", ["D", "12h", "h"])
def test_encoding_does_not_amplify_rounding_errors_of_date_phases(frequency):
    days = pd.date_range("2024-01-01", periods=ROW_COUNT, freq=frequency)
    frame = pd.DataFrame({"day": days[np.random.default_rng(0).integers(400, size=ROW_COUNT)]})
    data = load_frame(frame.assign(y=np.arange(ROW_COUNT) / 7))
    encoder = fit_preprocessing(Tabular(), data).encoder
    perturbed = data.x.copy()
    perturbed[:, 1:] += 2e-7
    expected = encoder.encode_rows(np, data.x)
    np.testing.assert_allclose(encoder.encode_rows(np, perturbed), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("params", "one_hot_count"),
    [
        ({"target_transform": "log", "keep_prob": 0.9, "l1_penalty": 0.01}, 5),
        ({"numeric_embedding": "periodic", "members": 4, "best_epoch": False, "epochs": 25}, 70),
    ],
)
def test_saved_model_learns_every_kind_of_column_and_stays_positive(
    sales, params, one_hot_count, run_trial, predict_saved, monkeypatch
):
    monkeypatch.setattr(columns, "_MAX_ONE_HOT_COUNT", one_hot_count)
    data = load_frame(sales)
    assert data.schema.columns[2].indexed_count == 70 - one_hot_count
    outcome = run_trial(data, SMALL | params, "tabular", metric="rmse")
    test = sales.iloc[data.test]
    predictions = np.array(predict_saved(test).labels)
    assert np.sqrt(np.mean((predictions - test.y) ** 2)) == pytest.approx(
        outcome.artifact.test, rel=1e-4
    )
    assert outcome.artifact.test < 0.6 * test.y.std()
    unusual = np.array(predict_saved(test.assign(size=-1e9, age=1e20, shop="new")).labels)
    assert (unusual > 0).all() and np.isfinite(unusual).all()


@pytest.mark.parametrize(("quantile", "expected"), [(None, math.exp(0.5)), (0.5, 1)])
def test_log_transform_predicts_the_mean_or_the_median(
    quantile, expected, run_trial, predict_saved
):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=4000), "y": rng.lognormal(size=4000)})
    params = SMALL | {"depth": 0, "target_transform": "log", "epochs": 4}
    run_trial(load_frame(frame), params, "tabular", metric="mae" if quantile else "rmse")
    assert np.mean(predict_saved(frame).labels) == pytest.approx(expected, rel=0.07)


def test_best_epoch_precedes_overfitting_in_a_refit_too(run_trial):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 10))).add_prefix("x").assign(y=rng.normal(size=300))
    data, params = load_frame(frame), SMALL | {"epochs": 30, "learning_rate": 0.003}
    last = run_trial(data, params | {"best_epoch": False}, "tabular", metric="rmse")
    best = run_trial(data, params, "tabular", metric="rmse", refit=True)
    assert last.validation > 1.15 * frame.y.std()
    assert best.artifact.test < 1.1 * frame.y[data.test].std()


def test_linear_init_matches_least_squares_on_correlated_columns(run_trial):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 1)) + 0.05 * rng.normal(size=(600, 20))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x @ rng.normal(size=20))
    frame["y"] += 0.01 * rng.normal(size=600)
    params = SMALL | {"numeric_scaling": "standard", "numeric_embedding": "none"}
    outcome = run_trial(load_frame(frame), params | {"linear_init": True}, "tabular", metric="rmse")
    assert outcome.artifact.test == pytest.approx(0.01, rel=0.2)


def test_encoding_inside_the_graph_trains_the_same_model(sales, run_trial, monkeypatch):
    data = load_frame(sales.assign(y=sales.y > 5), folds=1)
    params = SMALL | {"epochs": 1}
    expected = run_trial(data, params, "tabular", metric="log_loss").validation
    monkeypatch.setattr(layout, "_MAX_ENCODED_VALUES", 0)
    actual = run_trial(data, params, "tabular", metric="log_loss").validation
    assert actual == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "params", [{"depth": 0}, {"numeric_embedding": "periodic", "members": 4, "depth": 3}]
)
def test_estimated_size_is_the_networks(sales, params):
    from hpo.training.tabular.network import build_tabular_network

    data, training = load_frame(sales), Tabular(**params)
    network = build_tabular_network(training, data)
    assert estimate_tabular_cost(training, data).parameters == network.count_params()
