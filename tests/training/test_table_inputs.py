import keras
import numpy as np
import pandas as pd
import pytest

from hpo.data.memory import load_dataset_from_memory
from hpo.settings.data import DataSource


@pytest.mark.parametrize("has_categories", [False, True])
def test_stock_keras_takes_dates_vectors_and_flags(
    has_categories, run_trial, predict_saved, tmp_path
):
    rng = np.random.default_rng(0)
    times = pd.to_datetime(rng.integers(1.6e9, 1.7e9, 400), unit="s")
    vectors, flags = rng.normal(size=(400, 3)), rng.choice([1, np.nan], 400)
    frame = pd.DataFrame({"v": list(vectors), "at": times.strftime("%d/%m/%Y %H:%M:%S")})
    frame = frame.assign(flag=flags, **{"town": ["Oslo", "Bern"] * 200} if has_categories else {})
    y = np.sin((times.hour + times.minute / 60) / 24 * 2 * np.pi) + vectors[:, 1] + (flags == 1)
    data = load_dataset_from_memory((frame, y), DataSource(folds=1))
    outcome = run_trial(data, {"epochs": 40, "learning_rate": 0.05}, metric="rmse")
    assert outcome.artifact.test < 0.1  # each of the three terms has a deviation of 0.5 or more

    predicted = np.array(predict_saved(frame).labels)
    errors = (predicted - y.to_numpy())[data.test]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(outcome.artifact.test, abs=1e-4)
    columns = {name: frame[name].to_numpy() for name in frame}
    columns |= {"v": vectors, "at": times.to_numpy("datetime64[s]").astype(np.float64)}
    model = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(model.predict(columns, verbose=0)[:, 0], predicted, atol=1e-4)
