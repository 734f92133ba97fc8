import optuna
import pytest

from hpo.report.advice import format_winner_notes
from hpo.report.summary import summarize_winner
from hpo.store.database import Store
from hpo.study.winner import find_winner


@pytest.mark.parametrize(
    ("rate", "layers", "expected"),
    [
        (0.01, 3, "No range needs widening."),
        (0.1, 3, "at the high end of its range (0.001 to 0.1 (log)): try widening it to 0.2."),
        (0.01, 1, "low end of its range (1 to 5): widen it, if values beyond that end are valid."),
    ],
)
def test_an_objective_s_ranges_are_checked(tmp_path, rate, layers, expected):
    study = optuna.create_study(storage=f"sqlite:///{tmp_path}/o.db", study_name="o")
    study.enqueue_trial({"rate": rate, "layers": layers})
    study.optimize(
        lambda t: t.suggest_float("rate", 1e-3, 0.1, log=True) + t.suggest_int("layers", 1, 5), 1
    )
    with Store(str(tmp_path / "o.db")) as store:
        stored = store.open("o")
        trials = stored.read_trials()
        summary = summarize_winner(stored, trials, find_winner(stored, trials))
    [note] = format_winner_notes(summary)
    assert note.endswith(expected)
