import runpy

import numpy as np
import pytest

import hpo
from tests.api.test_python import read_example


def test_example_with_several_inputs_labels_and_a_metric_function(tmp_path, monkeypatch):
    import keras

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HPO_STORAGE", raising=False)
    source = read_example("tagged.py").replace("trials=4", "trials=2, workers=1")
    (tmp_path / "tagged.py").write_text(source)
    names = runpy.run_path("tagged.py")
    x, y, result = names["x"], names["y"], hpo.load()
    assert result.study.direction.name == "MAXIMIZE"
    assert result.test > 0.95

    result.export("best.keras")
    probabilities = keras.saving.load_model("best.keras").predict(x, batch_size=4000, verbose=0)
    assert names["micro_f1"](y, probabilities) == pytest.approx(result.test, abs=0.02)
    np.savez("rows.npz", **x)
    assert result.predict("rows.npz").labels == (probabilities > 0.5).astype(int).tolist()

    for trial in result.trials:
        assert trial.log.training_loss.keys() == trial.curve.keys()
    losses = list(result.trials[result.trial].log.training_loss.values())
    assert losses[-1] < losses[0] / 2
