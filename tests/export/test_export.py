import csv
import io
import json

import pytest

from hpo.errors import HpoError, UsageError
from hpo.export.files import export_study
from hpo.export.spreadsheet import to_csv
from hpo.search.ranking import rank_trials
from hpo.training.config import load_config


def test_a_config_names_the_default_data(simulated, tmp_path):
    study = simulated(trials=1)
    study.record.settings.pop("data")
    export_study(study, tmp_path / "best.json")
    assert json.loads((tmp_path / "best.json").read_text())["data"] == {"data": "mnist"}


def test_top_writes_the_leaders_or_nothing(simulated, tmp_path):
    study, out = simulated(pruner="none"), tmp_path / "top" / "best.yaml"
    files = export_study(study, out, top=3).paths
    assert [file.name for file in files] == ["best-1.yaml", "best-2.yaml", "best-3.yaml"]
    leaders = rank_trials(["maximize"], study.read_trials())[:3]
    assert [load_config(str(file)).params for file in files] == [trial.params for trial in leaders]

    files[0].unlink()
    files[2].write_text("mine")
    with pytest.raises(UsageError, match="--force"):
        export_study(study, out, top=3)
    assert (files[0].exists(), files[2].read_text()) == (False, "mine")


def test_the_csv_has_every_trial(hpo, simulated):
    trials = simulated().read_trials()
    hpo("export", "--out", "trials.csv")
    rows = list(csv.DictReader(io.StringIO((hpo.directory / "trials.csv").read_text())))
    found = [
        (int(row["trial"]), row["state"], float(row["validation"]), row["width"]) for row in rows
    ]
    assert found == [
        (trial.number, trial.state, trial.validation, str(trial.params["width"]))
        for trial in trials
    ]


def test_text_in_a_cell_is_never_a_formula():
    written = to_csv([["=1+1", " @a", "-1+2", "\t=1", "+a", -1.5, "a,\nb", None]]).decode()
    [cells] = csv.reader(io.StringIO(written))
    assert cells == ["'=1+1", "' @a", "'-1+2", "'\t=1", "'+a", "-1.5", "a,\nb", ""]


def test_a_model_that_was_not_kept_comes_with_its_commands(simulated, tmp_path):
    study = simulated(pruner="none")
    last = rank_trials(["maximize"], study.read_trials())[-1].number
    with pytest.raises(HpoError, match=f"--study s --storage 'a b.db' --trial {last} "):
        export_study(study, tmp_path / "m.keras", last, storage="a b.db")
    for url in ("postgresql://a:secret@localhost/b", "postgresql://localhost/b?password=secret"):
        with pytest.raises(HpoError, match="--storage URL "):
            export_study(study, tmp_path / "m.keras", last, storage=url)
    with pytest.raises(HpoError, match="--storage postgresql://a@localhost:5432/b "):
        export_study(study, tmp_path / "m.keras", last, storage="postgresql://a@localhost:5432/b")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.pickle", {}, "unknown format"),
        ("a.keras", {"top": 2}, "--top writes configs"),
        ("a.yaml", {"top": 2, "number": 0}, "not both"),
        ("a.py", {"number": 7}, "no trial 7"),
        ("studies", {"output_format": "savedmodel", "force": True}, "is not a SavedModel"),
    ],
)
def test_invalid_options_are_refused(simulated, tmp_path, name, options, message):
    with pytest.raises(UsageError, match=message):
        export_study(simulated(trials=1), tmp_path / name, **options)
