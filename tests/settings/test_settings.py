import pytest

from hpo.documents import list_built_in_files
from hpo.errors import UsageError
from hpo.settings.study import read_settings


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("90s", 90), ("10m", 600), ("1h30m", 5400), ("1.5 H", 5400)]
)
def test_durations(text, seconds):
    assert read_settings({"time": text}).time == seconds


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"time": "soon"}, "--time: should be a duration such as 90s"),
        ({"time": "1h30"}, "--time: should be a duration such as 90s"),
        ({"time": "0s"}, "--time: should be greater than 0"),
        ({"trials": "-1"}, "--trials: should be greater than or equal to 0"),
        ({"max_parameters": "few"}, "--max-parameters: should be a valid integer"),
        ({"sampler": "best"}, "tpe, random, grid.* or FILE.py:NAME, not 'best'"),
        ({"study": "a\nb"}, "--study: should be printable"),
    ],
)
def test_a_wrong_flag_is_named(flags, message):
    with pytest.raises(UsageError, match=message):
        read_settings(flags)


def test_flags_override_a_study_file_whose_paths_are_its_own(tmp_path):
    file = tmp_path / "study.yaml"
    file.write_text("space: mine.yaml\ntrials: 5\nseed: 1\ntrial-time: 1m\ntry: depth=3")
    settings = read_settings({"trials": "9"}, file)
    assert (settings.trials, settings.seed, settings.trial_time) == (9, 1, 60)
    assert (settings.space, settings.tries) == (str(tmp_path / "mine.yaml"), ("depth=3",))
    assert settings.study_name == "mine-mnist"


def test_the_example_study_files_are_valid():
    names = {read_settings({}, path).study_name for path in list_built_in_files("studies").values()}
    assert names == {"mlp-mnist", "small-and-sure"}


@pytest.mark.parametrize("key", ["data", "space", "storage", "models"])
def test_a_files_name_may_begin_with_a_tilde(key):
    assert getattr(read_settings({key: "~sales.csv"}), key).endswith("~sales.csv")
